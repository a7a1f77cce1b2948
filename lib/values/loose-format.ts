/** Reading a value as a person would. */
import { getOrCreate, RecentMap } from '../support/maps';
import { escapeRegex, partsOf, readingOf, type Part, type Reading, type Template } from './format';
import { DATE_TOKENS, type Reset } from './period';

/** `- / . _`, spaces, and Unicode's dashes and minus signs. */
const SEPARATOR = '[-/._ \t\u00a0\u2000-\u200a\u202f\u3000\u2010-\u2015\u2212\ufe58\ufe63\uff0d]';

/** A longer value is read exactly, or not at all. This bounds the time that a pattern can take. */
export const MAX_LOOSE_LENGTH = 256;

/** By template, and then by the patterns of the scope paths that it shows. */
const compiled = new WeakMap<Template, RecentMap<string, RegExp>>();

/** It has a group for each part that is not text. `scope` has a pattern for each path. */
function looseRegex(template: Template, scope: readonly string[]): RegExp {
  const patternOf = (part: Part, index: number): string => {
    if (part.kind === 'any') return '(.*?)';
    if (part.kind === 'scope') return `(${scope[part.index]})`;
    if (part.kind === 'date')
      return `(${DATE_TOKENS[part.token].pattern}${mayLackZero(template, index) ? '|[1-9]' : ''})`;
    // A run is lazy, so that it leaves a minus sign to the number.
    return part.text
      .split(new RegExp(`${SEPARATOR}+`))
      .map(escapeRegex)
      .join(`${SEPARATOR}+?`);
  };
  const parts = partsOf(template);
  const key = parts.map((part) => (part.kind === 'scope' ? scope[part.index] : '')).join('\0');
  return getOrCreate(
    getOrCreate(compiled, template, () => new RecentMap(1000)),
    key,
    () => {
      const digits = template.isSigned ? '(-?[0-9]+)' : '([0-9]+)';
      const pieces = parts.map(patternOf).toSpliced(template.before.length, 0, digits);
      return new RegExp(`^${pieces.join('')}$`, 'isu');
    },
  );
}

/** Whether this one of `partsOf(template)` is a month or a day that separators mark off. */
export function mayLackZero(template: Template, index: number): boolean {
  const parts = partsOf(template);
  const [part, seq] = [parts[index], template.before.length];
  const marksOff = (other: Part | undefined, edge: string): boolean =>
    !other || (other.kind === 'text' && new RegExp(edge).test(other.text));
  if (
    part.kind !== 'date' ||
    DATE_TOKENS[part.token].part === 'year' ||
    index === seq - 1 ||
    index === seq
  )
    return false;
  return marksOff(parts[index - 1], `${SEPARATOR}$`) && marksOff(parts[index + 1], `^${SEPARATOR}`);
}

/** How many digits a stored whole number must have to be a value of this format. */
function integerWidth(template: Template): number | 'any' | undefined {
  const parts = partsOf(template);
  if (parts.length === 0) return 'any';
  const widths = parts.map((part) => {
    if (part.kind === 'date') return DATE_TOKENS[part.token].width;
    return part.kind === 'text' && /^[0-9]+$/.test(part.text) ? part.text.length : NaN;
  });
  return widths.reduce((sum, width) => sum + width, Math.max(template.padding, 1)) || undefined;
}

/** `value` is trimmed text, or a whole number. `lacking` has a pattern for each scope path that the document lacks. */
export function parseLoosely(
  template: Template,
  reset: Reset | undefined,
  value: string | bigint,
  scope: readonly string[],
  lacking: readonly (string | undefined)[] = [],
): Reading | undefined {
  const text = String(value);
  if (typeof value === 'bigint' && !['any', text.length].includes(integerWidth(template) ?? 0))
    return undefined;
  if (text.length > 2 * MAX_LOOSE_LENGTH || [...text].length > MAX_LOOSE_LENGTH) return undefined;
  const patterns = scope.map((own, index) => lacking[index] ?? exactly(own));
  const captures = looseRegex(template, patterns).exec(text)?.slice(1);
  if (!captures) return undefined;
  const [digits] = captures.splice(template.before.filter(({ kind }) => kind !== 'text').length, 1);
  const groups = partsOf(template).filter(({ kind }) => kind !== 'text');
  const captured = (kind: string): string[] =>
    captures.filter((_, index) => groups[index].kind === kind);
  const shown = scope.map(
    (_, index) => captures[groups.findIndex((one) => one.kind === 'scope' && one.index === index)],
  );
  const reading = readingOf(template, reset, digits, captured('date'));
  return reading && { ...reading, isLoose: true, isPartial: captured('any').some(Boolean), shown };
}

/** The pattern of one scope value. What is cut off could not match anyway, and would make the pattern too large. */
export function exactly(text: string): string {
  return escapeRegex(text.slice(0, 2 * MAX_LOOSE_LENGTH + 1));
}
