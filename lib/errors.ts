/** The package's error class, and the functions that build its messages. */

/**
 * Why a call failed. Codes are stable across releases; messages are not.
 *
 * - `INVALID_OPTION`: the plugin's options, or the settings of a scope, are wrong.
 * - `INVALID_ARGUMENT`: a call was given something that it can't use.
 * - `EXHAUSTED`: the counter has no numbers left.
 * - `EXPLICIT_VALUE`: a write gave a numbered field a value that is not allowed.
 * - `SCOPE_CHANGED`: a write would put a numbered document into another series.
 * - `TRANSACTION_REQUIRED`: the call must run in a transaction.
 * - `TIMEOUT`: the call could not finish within its time limit.
 * - `UNSUPPORTED`: the plugin can't do this correctly, so it refuses.
 */
export type SequenceErrorCode =
  | 'INVALID_OPTION'
  | 'INVALID_ARGUMENT'
  | 'EXHAUSTED'
  | 'EXPLICIT_VALUE'
  | 'SCOPE_CHANGED'
  | 'TRANSACTION_REQUIRED'
  | 'TIMEOUT'
  | 'UNSUPPORTED';

/**
 * Identifies a `SequenceError` for `instanceof`. It is the same symbol in every copy of the
 * package.
 */
const BRAND = Symbol.for('mongoose-nextval.SequenceError');

/**
 * The error that the plugin throws. Errors of the MongoDB driver are never wrapped in it, so code
 * that retries a transaction still sees their labels.
 *
 * @example
 * if (error instanceof SequenceError && error.code === 'EXHAUSTED') {
 *   console.log('No numbers are left.');
 * }
 */
export class SequenceError extends Error {
  /**
   * It is 'ValidationError' for the codes `EXPLICIT_VALUE` and `SCOPE_CHANGED`, because those
   * errors are Mongoose validation errors too.
   */
  override readonly name: 'SequenceError' | 'ValidationError' = 'SequenceError';

  /** The stable reason, for a program to switch on. */
  readonly code: SequenceErrorCode;

  /** Creates an error whose message ends with a link to the manual's section on `code`. */
  constructor(code: SequenceErrorCode, message: string, options?: { cause?: unknown }) {
    super(withHelpLink(message, code), options);
    this.code = code;
  }

  /**
   * Makes `instanceof` work for an error from another copy of this package too, as when a bundler
   * gives each route its own copy.
   */
  static override [Symbol.hasInstance](value: unknown): boolean {
    if (this !== SequenceError) return super[Symbol.hasInstance](value);
    return typeof value === 'object' && value !== null && BRAND in value;
  }
}

Object.defineProperty(SequenceError.prototype, BRAND, { value: true });

/** Changes an error of another class so that it is also `instanceof SequenceError`. */
export function asSequenceError(error: Error, code: SequenceErrorCode): SequenceError {
  error.message = withHelpLink(error.message, code);
  Object.defineProperty(error, BRAND, { value: true });
  return Object.assign(error, { code }) as SequenceError;
}

/** An error about one sequence. `problem` gives the cause and then the fix. */
export function sequenceError(
  code: SequenceErrorCode,
  sequenceName: string,
  problem: string,
  cause?: unknown,
): SequenceError {
  const options = cause === undefined ? undefined : { cause };
  return new SequenceError(code, `Sequence "${sequenceName}": ${problem}`, options);
}

/** The error's message without the sequence's name and the link, for use inside another message. */
export function problemIn({ message }: SequenceError): string {
  return message.replace(/^Sequence ".*?": /, '').replace(HELP_LINK, '');
}

const HELP_LINK = / See docs\/errors\.md#\w+ in the mongoose-nextval package\./;

/**
 * Ends the message with a link to the manual's section on this code. A link that it has already is
 * removed, so a message that is built from another has only one.
 */
export function withHelpLink(message: string, code: string): string {
  const link = `See docs/errors.md#${code.toLowerCase()} in the mongoose-nextval package.`;
  return `${message.replace(HELP_LINK, '')} ${link}`;
}

/** Adds a sentence to any error's message, once. A link to the manual stays at the end. */
export function addToMessage(error: Error, sentence: string): void {
  if (error.message.includes(sentence)) return;
  const [link = ''] = HELP_LINK.exec(error.message) ?? [];
  error.message = `${error.message.replace(HELP_LINK, '')} ${sentence}${link}`;
}
