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

/** What `parse` read. */
export interface ParsedValue<Value = SequenceValue> {
  /** The value as the sequence writes it. For an `alsoRead` format, the text as it was given. */
  value: Value;
  /** The plain number. */
  number: number | bigint;
  /** `'2026'`, `'2026-03'` or `'2026-03-31'`; null without `reset`. */
  period: string | null;
}

export function parse({ sequence, id }: Target, given: string): ParsedValue | null {
  const { definition } = sequence;
  const { template, formatter, reset, range } = definition;
  if (formatter && definition.alsoRead.every(isTemplate)) {
    throw sequenceError(
      'UNSUPPORTED',
      sequence.name,
      'the values of a "format" function can\'t be parsed. Add a function that reads them to "alsoRead", or search by the value as it is, or by "numberField".',
    );
  }
  const text = trim(given);
  if (text.length > MAX_LOOSE_LENGTH) return null;
  const scope = scopeTexts(id.scope);
  const result = ({ number, period }: Reading, value: SequenceValue): ParsedValue | null =>
    within(range, number)
      ? { value, number: reportedNumber(definition, number), period: period ?? id.period }
      : null;
  if (formatter) {
    const reading = readValue(definition, text, scope);
    return reading ? result(reading, text) : null;
  }

  // Digits are a whole value only if they are as long as the format makes it.
  const first = template && partsOf(template).length > 0 ? render(template, 0n, scope, id.day) : '';
  const isBare = /^[0-9]+$/.test(text) && !(/^[0-9]+$/.test(first) && text.length >= first.length);
  const own =
    template &&
    !isBare &&
    (parseExactly(template, reset, text, scope) ?? parseLoosely(template, reset, text, scope));
  if (own) return result(own, render(template, own.number, scope, undefined, own.dates));
  const number = /^[0-9]+$/.test(text)
    ? int64From(text)
    : template
      ? undefined
      : readValue({ ...definition, alsoRead: [] }, text, scope)?.number;
  if (number !== undefined)
    return result({ number, period: null }, toValue(definition, number, id));
  const other = readValue(definition, text, scope);
  return other ? result(other, text) : null;
}
