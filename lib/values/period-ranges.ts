/**
 * Works out which stored values the seeding of a period can skip.
 *
 * Each new period has a new counter, which is seeded from the stored values. Reading all earlier
 * periods for that would get slower every year. But a query for the period's own prefix would miss
 * values that are only read loosely, such as 'inv/2026/7'. So this file skips only text that is
 * certain to show another period. For `'INV-{YYYY}-{seq}'` and the period '2026':
 *
 *     read   everything before 'INV-0'
 *     skip   from 'INV-0' to 'INV-2026'      earlier years
 *     read   from 'INV-2026' to 'INV-2027'
 *     skip   from 'INV-2027' to 'INV-:'      later years; ':' is the character after '9'
 *     read   everything from 'INV-:' on
 */
import type { Definition } from '../options/options';
import { fixedText, isTemplate, type Template } from './format';
import { mayLackZero } from './loose-format';
import { periodRule, tokenTextIn, type Reset } from './period';
import { repeatsBetweenPeriods } from './values';

/** The text from `from`, up to but not including `to`. A missing bound leaves that end open. */
export interface TextRange {
  readonly from?: string;
  readonly to?: string;
}

/**
 * Returns sorted ranges that hold every text which can be read as a value of this period. The
 * result is undefined if nothing can be skipped.
 */
export function rangesOfPeriod(
  definition: Definition,
  scope: readonly string[],
  period: string,
): TextRange[] | undefined {
  const { template, reset, alsoRead } = definition;
  if (!template || !reset || repeatsBetweenPeriods(definition)) return undefined;
  // An `alsoRead` function may read any text, and a similar template may read the skipped text.
  const mayReadSkippedText = alsoRead.some(
    (other) => !isTemplate(other) || mayBeginAlike(template, other, scope),
  );
  if (mayReadSkippedText) return undefined;
  const skipped = rangesOfOtherPeriods(template, reset, scope, period);
  return skipped.length === 0 ? undefined : rangesAround(skipped);
}

/**
 * Returns the sorted ranges of text that begins exactly as the format does, and then shows another
 * period. It follows the format from the left, for as long as the period's own text is known.
 */
function rangesOfOtherPeriods(
  template: Template,
  reset: Reset,
  scope: readonly string[],
  period: string,
): TextRange[] {
  const rule = periodRule(template.dateTokens, reset, template.yearStart);
  if (!rule) return [];
  // Only these tokens decide a value's period, and each does so only where it first appears.
  const decidingTokens = new Set([rule.yearToken, ...rule.rest]);
  const below: TextRange[] = [];
  const above: TextRange[] = [];
  let prefix = '';
  for (const [index, part] of template.before.entries()) {
    if (part.kind !== 'date') {
      prefix += fixedText(part, scope);
      continue;
    }
    const digits = tokenTextIn(period, part.token, reset, template.yearStart);
    if (digits === undefined || !decidingTokens.has(part.token)) break;
    decidingTokens.delete(part.token);

    const hasShortForm = mayLackZero(template, index) && digits[0] === '0';
    const ownDigits = hasShortForm ? [digits, digits[1]] : [digits];
    const [lower, ...higher] = rangesOfOtherDigits(prefix, ownDigits);
    // Each token's ranges lie between those of the token before it, so this keeps them sorted.
    below.push(lower);
    above.unshift(...higher);
    prefix += digits;
  }
  return [...below, ...above];
}

/**
 * Returns the ranges of text in which a digit follows `prefix`, but none of `ownDigits` does. Those
 * are the ways to write the period's own year, month or day, sorted as text. For March they are
 * '03' and '3', and the ranges are '0' to '03', '04' to '3', and '4' to ':', each after `prefix`.
 */
function rangesOfOtherDigits(prefix: string, ownDigits: readonly string[]): TextRange[] {
  const ranges: TextRange[] = [];
  let from = '0';
  for (const digits of ownDigits) {
    ranges.push({ from: prefix + from, to: prefix + digits });
    from = successorOf(digits);
  }
  ranges.push({ from: prefix + from, to: `${prefix}:` });
  return ranges;
}

/** Returns the ranges before, between and after these sorted ones, without any that is empty. */
function rangesAround(skipped: readonly TextRange[]): TextRange[] {
  const ranges: TextRange[] = [];
  let from: string | undefined;
  for (const range of skipped) {
    ranges.push({ from, to: range.from });
    from = range.to;
  }
  ranges.push({ from, to: undefined });
  return ranges.filter((range) => range.from !== range.to);
}

/** Returns the first text after all that begin with these digits: '2029' gives '202:'. */
function successorOf(digits: string): string {
  return digits.slice(0, -1) + String.fromCharCode(digits.charCodeAt(digits.length - 1) + 1);
}

/** Whether a value of one template may begin as a value of the other does, when read loosely. */
function mayBeginAlike(template: Template, other: Template, scope: readonly string[]): boolean {
  const opening = openingOf(template, scope);
  const otherOpening = openingOf(other, scope);
  return opening.startsWith(otherOpening) || otherOpening.startsWith(opening);
}

/**
 * Returns the letters with which every value of the format begins, in lower case, and then '0' for
 * its first digit. `'INV-{YYYY}-{seq}'` gives 'inv0', and `'INV{*}{seq}'` gives 'inv'.
 */
function openingOf({ before }: Template, scope: readonly string[]): string {
  const end = before.findIndex(({ kind }) => kind === 'date' || kind === 'any');
  const fixed = before.slice(0, end < 0 ? undefined : end).map((part) => fixedText(part, scope));
  const text = fixed.join('') + (before[end]?.kind === 'any' ? '' : '0');
  return text
    .toLowerCase()
    .replace(/[^a-z0-9]/g, '')
    .replace(/[0-9].*/, '0');
}
