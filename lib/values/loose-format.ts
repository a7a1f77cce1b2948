/**
 * Reads a stored value as a person would, when it doesn't have the exact format.
 *
 * Old data is often typed by hand. With the format `'INV-{YYYY}-{MM}-{seq:5}'`, a person takes 'inv
 * 2026/3/42' for number 42 of March 2026. If seeding didn't, the counter would give 42 again. So a
 * template also becomes a regular expression that ignores case, takes any separators in place of
 * the format's own, and lets a month or day lack its leading zero.
 */
import { getOrCreate, RecentMap } from '../support/maps';
import { escapeRegex, partsOf, readingOf, type Part, type Reading, type Template } from './format';
import { DATE_TOKENS, type Reset } from './period';

/**
 * This matches one of `- / . _`, a space of any kind, or one of Unicode's dashes and minus signs.
 */
const SEPARATOR = '[-/._ \t\u00a0\u2000-\u200a\u202f\u3000\u2010-\u2015\u2212\ufe58\ufe63\uff0d]';

/** A longer value is read exactly, or not at all. This bounds the time that a pattern can take. */
export const MAX_LOOSE_LENGTH = 256;

/** This caches expressions by template, and then by the patterns of the scope paths in it. */
const compiled = new WeakMap<Template, RecentMap<string, RegExp>>();

/**
 * Returns the template's regular expression. It has one group for the number, and one for each part
 * that is not fixed text. `scopePatterns` has a pattern for each scope path.
 */
function looseRegex(template: Template, scopePatterns: readonly string[]): RegExp {
  const patternOf = (part: Part, index: number): string => {
    if (part.kind === 'any') return '(.*?)';
    if (part.kind === 'scope') return `(${scopePatterns[part.index]})`;
    if (part.kind === 'date') {
      const orOneDigit = mayLackZero(template, index) ? '|[1-9]' : '';
      return `(${DATE_TOKENS[part.token].pattern}${orOneDigit})`;
    }
    // A run of separators matches as few as it can, so that it leaves a minus sign to the number.
    const words = part.text.split(new RegExp(`${SEPARATOR}+`));
    return words.map(escapeRegex).join(`${SEPARATOR}+?`);
  };
  const parts = partsOf(template);
  const key = parts
    .map((part) => (part.kind === 'scope' ? scopePatterns[part.index] : ''))
    .join('\0');
  const regexes = getOrCreate(compiled, template, () => new RecentMap(1000));
  return getOrCreate(regexes, key, () => {
    const digits = template.isSigned ? '(-?[0-9]+)' : '([0-9]+)';
    const pieces = parts.map(patternOf).toSpliced(template.before.length, 0, digits);
    return new RegExp(`^${pieces.join('')}$`, 'isu');
  });
}

/**
 * Whether the part at this index of `partsOf(template)` may be written as '3' in place of '03'. It
 * must be a month or a day, with a separator or the value's edge on both sides. Otherwise nobody
 * could tell where its digits end.
 */
export function mayLackZero(template: Template, index: number): boolean {
  const parts = partsOf(template);
  const part = parts[index];
  if (part.kind !== 'date' || DATE_TOKENS[part.token].part === 'year') return false;
  const touchesNumber = index === template.before.length - 1 || index === template.before.length;
  if (touchesNumber) return false;
  const separates = (neighbour: Part | undefined, edge: string): boolean =>
    !neighbour || (neighbour.kind === 'text' && new RegExp(edge).test(neighbour.text));
  return (
    separates(parts[index - 1], `${SEPARATOR}$`) && separates(parts[index + 1], `^${SEPARATOR}`)
  );
}

/**
 * Whether a value that is stored as a number, and not as text, can have this format. A bare `{seq}`
 * takes any number. Otherwise the format must be all digits, and the number must have exactly its
 * width: `'{YYYY}{seq:3}'` takes 2026042, but not 202642.
 */
function fitsAsInteger(template: Template, digitCount: number): boolean {
  const parts = partsOf(template);
  if (parts.length === 0) return true;
  let width = Math.max(template.padding, 1);
  for (const part of parts) {
    if (part.kind === 'date') width += DATE_TOKENS[part.token].width;
    else if (part.kind === 'text' && /^[0-9]+$/.test(part.text)) width += part.text.length;
    else return false;
  }
  return digitCount === width;
}

/**
 * Reads trimmed text, or a whole number, loosely. `scope` has the text of each scope path.
 *
 * `lacking` is for a document that lacks a scope path, so that the text to expect is unknown. It
 * has a regular expression at that path's index, which is used in place of the text in `scope`.
 * With `'{org}-{seq}'` and the pattern '.*?', 'north-7' gives the number 7 and `shown: ['north']`.
 */
export function parseLoosely(
  template: Template,
  reset: Reset | undefined,
  value: string | bigint,
  scope: readonly string[],
  lacking: readonly (string | undefined)[] = [],
): Reading | undefined {
  const text = String(value);
  if (typeof value === 'bigint' && !fitsAsInteger(template, text.length)) return undefined;
  // The limit counts characters, which take one or two UTF-16 units. The first test is cheaper.
  if (text.length > 2 * MAX_LOOSE_LENGTH || [...text].length > MAX_LOOSE_LENGTH) return undefined;
  const scopePatterns = scope.map(
    (scopeText, index) => lacking[index] ?? scopeValuePattern(scopeText),
  );
  const captures = looseRegex(template, scopePatterns).exec(text)?.slice(1);
  if (!captures) return undefined;

  // Once the number is taken out, each capture belongs to the part at the same index in `groups`.
  const numberIndex = template.before.filter(({ kind }) => kind !== 'text').length;
  const [digits] = captures.splice(numberIndex, 1);
  const groups = partsOf(template).filter(({ kind }) => kind !== 'text');
  const captured = (kind: Part['kind']): string[] =>
    captures.filter((_, index) => groups[index].kind === kind);
  const shown = scope.map((_, scopeIndex) => {
    const group = groups.findIndex((part) => part.kind === 'scope' && part.index === scopeIndex);
    return captures[group];
  });

  const reading = readingOf(template, reset, digits, captured('date'));
  if (!reading) return undefined;
  return { ...reading, isLoose: true, isPartial: captured('any').some(Boolean), shown };
}

/**
 * Returns the pattern that matches one scope value. Very long text is cut off: it could not match a
 * value within `MAX_LOOSE_LENGTH` anyway, and would make the pattern too large.
 */
export function scopeValuePattern(text: string): string {
  return escapeRegex(text.slice(0, 2 * MAX_LOOSE_LENGTH + 1));
}
