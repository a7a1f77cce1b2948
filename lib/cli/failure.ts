import { CommanderError } from 'commander';
import { printable } from './escape';
import { wrap } from './wrap';

/** The command line is wrong in itself, whatever the database holds. */
export class UsageError extends Error {}

/** One line, without the password of any URI that it quotes. */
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

/** Reports an error of `work` as wrong usage. */
export function asUsage<T>(work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw new UsageError(messageOf(error));
  }
}

/** For advice that may take several lines. */
export function advise(message: string): void {
  process.stderr.write(`${wrap(printable(message))}\n`);
}

export function warn(message: string): void {
  process.stderr.write(`${oneLine(message)}\n`);
}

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

/** Whether it is the command that is ending the process. */
export function isExiting(): boolean {
  return hasAskedToExit;
}

/** A models file may have left connections and timers open. */
export function exit(): void {
  hasAskedToExit = true;
  process.stdout.write('', () => process.stderr.write('', () => process.exit()));
}
