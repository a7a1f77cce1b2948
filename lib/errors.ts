/** Why a call failed. Codes are stable across releases; messages are not. */
export type SequenceErrorCode =
  | 'INVALID_OPTION'
  | 'INVALID_ARGUMENT'
  | 'EXHAUSTED'
  | 'EXPLICIT_VALUE'
  | 'SCOPE_CHANGED'
  | 'TRANSACTION_REQUIRED'
  | 'TIMEOUT'
  | 'UNSUPPORTED';

const BRAND = Symbol.for('mongoose-nextval.SequenceError');

/**
 * A failure of a sequence. Driver errors are never wrapped in it, so transaction retries still see
 * their labels.
 *
 * @example
 * if (error instanceof SequenceError && error.code === 'EXHAUSTED') closeTheDraw();
 */
export class SequenceError extends Error {
  /** `EXPLICIT_VALUE` and `SCOPE_CHANGED` are Mongoose validation errors too, and have that name. */
  override readonly name: 'SequenceError' | 'ValidationError' = 'SequenceError';

  /** The stable reason, for a program to switch on. */
  readonly code: SequenceErrorCode;

  constructor(code: SequenceErrorCode, message: string, options?: { cause?: unknown }) {
    super(withHelpLink(message, code), options);
    this.code = code;
  }

  /** Also true for an error of another copy of this package, as in two route bundles. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    if (this !== SequenceError) return super[Symbol.hasInstance](value);
    return typeof value === 'object' && value !== null && BRAND in value;
  }
}

Object.defineProperty(SequenceError.prototype, BRAND, { value: true });

/** Makes an error of another class pass for a `SequenceError` too. */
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

/** The message without the sequence's name and the link, to put into another. */
export function problemIn({ message }: SequenceError): string {
  return message.replace(/^Sequence ".*?": /, '').replace(HELP_LINK, '');
}

const HELP_LINK = / See docs\/errors\.md#\w+ in the mongoose-nextval package\./;

/** Ends the message with the manual's section on this code. A message that is built from another gets only one link. */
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
