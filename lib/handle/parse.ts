/**
 * Implements `parse()`, which reads a value as a person might type it.
 *
 * With the format 'INV-{YYYY}-{seq:5}', it tries these in order:
 * 1. The sequence's own format, exactly ('INV-2026-00042') and then loosely ('inv-2026-42').
 * 2. A number alone ('42'), which belongs to the period that the caller chose.
 * 3. The formats in `alsoRead`.
 */
import { sequenceError } from '../errors';
import type { Target } from '../numbering/target';
import type { SequenceValue } from '../options/options';
import {
  int64From,
  isTemplate,
  parse as parseExactly,
  partsOf,
  render,
  type Reading,
} from '../values/format';
import { MAX_LOOSE_LENGTH, parseLoosely } from '../values/loose-format';
import { within } from '../values/steps';
import { readValue, reportedNumber, scopeTexts, toValue, trim } from '../values/values';

/** The result of `parse`. */
export interface ParsedValue<Value = SequenceValue> {
  /**
   * The value as the sequence stores it, ready for a query. For text in an `alsoRead` format, it is
   * the text as it was given.
   */
  value: Value;
  /** The number alone, without the format around it. */
  number: number | bigint;
  /** The period, such as '2026', '2026-03' or '2026-03-31'. It is null without `reset`. */
  period: string | null;
}

/** Returns null if the text is not a value of the target's sequence. */
export function parse(target: Target, given: string): ParsedValue | null {
  const { sequence, id } = target;
  const { definition } = sequence;
  // `formatter` is a `format` that is a function. Only a function in `alsoRead` can read its values.
  if (definition.formatter && definition.alsoRead.every(isTemplate)) {
    throw sequenceError(
      'UNSUPPORTED',
      sequence.name,
      'the values of a "format" function can\'t be parsed. Add a function that reads them to "alsoRead", or search by the value as it is, or by "numberField".',
    );
  }
  const text = trim(given);
  if (text.length > MAX_LOOSE_LENGTH) return null;

  const scope = scopeTexts(id.scope);
  const match = definition.formatter
    ? readAsStored(target, text, scope)
    : (readInOwnFormat(target, text, scope) ??
      readNumberAlone(target, text, scope) ??
      readAsStored(target, text, scope));
  if (!match) return null;

  const { number, period } = match.reading;
  if (!within(definition.range, number)) return null;
  return {
    value: match.value,
    number: reportedNumber(definition, number),
    // Text that shows no period, such as '42', belongs to the one that the caller chose.
    period: period ?? id.period,
  };
}

/** What was read from the text, and the value to search for. */
interface Match {
  readonly reading: Reading;
  readonly value: SequenceValue;
}

type ScopeTexts = ReturnType<typeof scopeTexts>;

const ONLY_DIGITS = /^[0-9]+$/;

/**
 * Reads text in the sequence's own format, and writes it again as it would be stored. For example,
 * 'inv-2026-42' gives 'INV-2026-00042'. It returns undefined if the text doesn't fit the format, or
 * is only the number.
 */
function readInOwnFormat(
  { sequence, id }: Target,
  text: string,
  scope: ScopeTexts,
): Match | undefined {
  const { template, reset } = sequence.definition;
  if (!template) return undefined;

  // A format such as '{YY}{seq:4}' gives digits alone. Then '260042' is a whole value, but '42'
  // is too short to be one, and is only the number. The value for 0 tells the two apart, because
  // no value is shorter. A format with no parts around the number, such as '{seq:4}', needs no test.
  const shortest = partsOf(template).length > 0 ? render(template, 0n, scope, id.day) : '';
  const mayBeWholeValue = ONLY_DIGITS.test(shortest) && text.length >= shortest.length;
  if (ONLY_DIGITS.test(text) && !mayBeWholeValue) return undefined;

  const reading =
    parseExactly(template, reset, text, scope) ?? parseLoosely(template, reset, text, scope);
  if (!reading) return undefined;
  return { reading, value: render(template, reading.number, scope, undefined, reading.dates) };
}

/**
 * Reads a number without its format. The caller's scope and date supply the rest, so '42' may give
 * 'INV-2026-00042'.
 */
function readNumberAlone(
  { sequence, id }: Target,
  text: string,
  scope: ScopeTexts,
): Match | undefined {
  const { definition } = sequence;
  let number: bigint | undefined;
  if (ONLY_DIGITS.test(text)) {
    number = int64From(text);
  } else if (!definition.template) {
    // Without a format, other text may still be a number, such as '-5'. `alsoRead` is left out
    // here, because `readAsStored` must return text in those formats as it was given.
    number = readValue({ ...definition, alsoRead: [] }, text, scope)?.number;
  }
  if (number === undefined) return undefined;
  return { reading: { number, period: null }, value: toValue(definition, number, id) };
}

/** Reads the text as a stored value would be read, which includes the `alsoRead` formats. */
function readAsStored({ sequence }: Target, text: string, scope: ScopeTexts): Match | undefined {
  const reading = readValue(sequence.definition, text, scope);
  return reading ? { reading, value: text } : undefined;
}
