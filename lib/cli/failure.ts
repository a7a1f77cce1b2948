/**
 * Prints errors and warnings, and ends the process. The exit code is 2 for wrong usage, and 1 for
 * any other failure.
 */
import { CommanderError } from 'commander';
import { printable } from './escape';
import { wrap } from './wrap';

/** The command line is wrong in itself, whatever the database holds. */
export class UsageError extends Error {}

/** Puts a message on one line, and hides the password of any URI that it quotes. */
export function oneLine(message: string): string {
  const line = message
    .replace(/\s*\n\s*/g, ' ')
    .replace(/(mongodb[\w+]*:\/*[^:]*:).*@/gi, '$1***@')
    .replace(/(password=)[^&\s']*/gi, '$1***')
    .trim();
  return printable(line);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function firstLineOf(error: unknown): string {
  return messageOf(error).split('\n')[0];
}

/** Runs `work`, and turns any error that it throws into a `UsageError`. */
export function asUsage<T>(work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw new UsageError(messageOf(error));
  }
}

/** Prints advice to stderr, wrapped to the width of a terminal. */
export function advise(message: string): void {
  process.stderr.write(`${wrap(printable(message))}\n`);
}

/** Prints one line to stderr. */
export function warn(message: string): void {
  process.stderr.write(`${oneLine(message)}\n`);
}

/** Prints the error, and ends the process with the exit code that fits it. */
export function fail(error: unknown): void {
  if (error instanceof CommanderError) {
    // Commander has printed its own message, or the help that was asked for.
    process.exitCode = error.exitCode === 0 ? 0 : 2;
  } else {
    warn(`error: ${messageOf(error)}`);
    process.exitCode = error instanceof UsageError ? 2 : 1;
  }
  exit();
}

let hasAskedToExit = false;

/**
 * Whether the command itself is ending the process, as opposed to the application's models file.
 */
export function isExiting(): boolean {
  return hasAskedToExit;
}

/**
 * Ends the process once its output is flushed. It might never end by itself, because a models file
 * may have left connections and timers open.
 */
export function exit(): void {
  hasAskedToExit = true;
  process.stdout.write('', () => process.stderr.write('', () => process.exit()));
}
