/**
 * Reads JSON without rounding its numbers.
 *
 * `JSON.parse` reads 1234567890123456789 as 1234567890123456768, which as a scope names another
 * counter. mongoexport writes a 64-bit integer in just that way, so here it becomes
 * `{ $numberLong: '1234567890123456789' }`. Any other number that would lose digits is refused.
 */
import { Tokenizer, TokenParser, type ParsedElementInfo } from '@streamparser/json';
import { INT64, SAFE_INTEGERS, within } from '../values/steps';

/** The JSON is well formed, but one of its numbers can't be read exactly. */
export class InexactNumber extends Error {}

export interface JsonStream {
  write(text: string): void;
  /** Throws if the last value is not complete. */
  end(): void;
}

const INTEGER = /^[+-]?\d+$/;

/** No program needs more digits than these to print a double. */
const DOUBLE_DIGITS = 17;

/** Calls `onValue` for each value that is complete, inner values first. */
export function exactJsonStream(onValue: (element: ParsedElementInfo) => void): JsonStream {
  const tokenizer = new ExactTokenizer({ separator: '' });
  const parser = new TokenParser({ separator: '' });
  tokenizer.onToken = (token) => parser.write(token);
  tokenizer.onEnd = () => parser.end();
  parser.onValue = (element) => {
    checkWrappedInteger(element);
    onValue(element);
  };
  return tokenizer;
}

/** Parses text that holds one JSON value. */
export function parseExactly(text: string): unknown {
  let outermost: unknown;
  const stream = exactJsonStream(({ value }) => {
    outermost = value;
  });
  stream.write(text);
  stream.end();
  return outermost;
}

class ExactTokenizer extends Tokenizer {
  protected override parseNumber(text: string): number {
    // The tokenizer passes on whatever this returns, although its type says number.
    return exactValueOf(text) as number;
  }
}

function exactValueOf(text: string): number | { $numberLong: string } {
  const number = Number(text);
  if (Math.abs(number) <= Number.MAX_SAFE_INTEGER && significantDigitsIn(text) <= DOUBLE_DIGITS)
    return number;
  if (INTEGER.test(text) && within(INT64, BigInt(text))) return { $numberLong: text };
  throw new InexactNumber(
    `the number ${text} can't be read exactly. Give all its digits and its type: {"$numberLong":"…"} for a 64-bit integer, or else $numberDecimal or $numberDouble.`,
  );
}

function significantDigitsIn(text: string): number {
  const digits = text.replace(/e.*|\D/gi, '');
  return digits.replace(/^0+|0+$/g, '').length;
}

/**
 * Refuses an integer that BSON would silently change. A `$numberLong` beyond 64 bits would overflow,
 * and a `$numberInt` beyond 2^53 would be rounded.
 */
function checkWrappedInteger({ key, value }: ParsedElementInfo): void {
  if (key !== '$numberLong' && key !== '$numberInt') return;
  if (typeof value !== 'string') return;
  const range = key === '$numberLong' ? INT64 : SAFE_INTEGERS;
  if (INTEGER.test(value) && within(range, BigInt(value))) return;
  throw new InexactNumber(
    `"${value}" doesn't fit ${key}. Use $numberLong for a 64-bit integer, or else $numberDecimal.`,
  );
}
