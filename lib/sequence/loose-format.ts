/** Reading a value as a person would. The client and the server run the same pattern. */
import {
  digitsPattern,
  escapeRegex,
  partsOf,
  readingOf,
  type Part,
  type Reading,
  type Template,
} from './format';
import { DATE_TOKENS, type Reset } from './period';

/** `- / . _`, spaces, and Unicode's dashes and minus signs. */
const SEPARATOR = '[-/._ \t\u00a0\u2000-\u200a\u202f\u3000\u2010-\u2015\u2212\ufe58\ufe63\uff0d]';

/** A longer value is read exactly, or not at all. This bounds the time that a pattern can take. */
export const MAX_LOOSE_LENGTH = 256;

export const LOOSE_FLAGS = 'is';

export interface LoosePattern {
  /** Regex source. Each number is the index of a scope path, whose pattern goes there. */
  readonly pieces: readonly (string | number)[];
  /** What each group holds. */
  readonly groups: readonly (Part | { readonly kind: 'seq' })[];
}

export function loosePattern(template: Template): LoosePattern {
  const parts = [...template.before, { kind: 'seq' } as const, ...template.after];
  const pieces = parts.flatMap((part, index): (string | number)[] => {
    if (part.kind === 'seq') return [`(${digitsPattern(template)})`];
    if (part.kind === 'any') return ['(.*?)'];
    if (part.kind === 'scope') return ['(', part.index, ')'];
    // A run is lazy, so that it leaves a minus sign to the number.
    if (part.kind === 'text')
      return [
        part.text
          .split(new RegExp(`${SEPARATOR}+`))
          .map(escapeRegex)
          .join(`${SEPARATOR}+?`),
      ];
    const unpadded = mayLackZero(template, index < template.before.length ? index : index - 1)
      ? '|[1-9]'
      : '';
    return [`(${DATE_TOKENS[part.token].pattern}${unpadded})`];
  });
  return { pieces: ['^', ...pieces, '$'], groups: parts.filter(({ kind }) => kind !== 'text') };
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
export function integerWidth(template: Template): number | 'any' | undefined {
  const parts = partsOf(template);
  if (parts.length === 0) return 'any';
  const widths = parts.map((part) => {
    if (part.kind === 'date') return DATE_TOKENS[part.token].width;
    return part.kind === 'text' && /^[0-9]+$/.test(part.text) ? part.text.length : NaN;
  });
  return widths.reduce((sum, width) => sum + width, Math.max(template.padding, 1)) || undefined;
}

/** `value` is trimmed text, or a whole number. */
export function parseLoosely(
  template: Template,
  reset: Reset | undefined,
  value: string | bigint,
  scope: readonly string[],
): Reading | undefined {
  const text = String(value);
  if (typeof value === 'bigint' && !['any', text.length].includes(integerWidth(template) ?? 0))
    return undefined;
  if (text.length > 2 * MAX_LOOSE_LENGTH || [...text].length > MAX_LOOSE_LENGTH) return undefined;
  const { pieces, groups } = loosePattern(template);
  const source = pieces
    .map((piece) => (typeof piece === 'number' ? escapeRegex(scope[piece]) : piece))
    .join('');
  const captures = new RegExp(source, `${LOOSE_FLAGS}u`).exec(text)?.slice(1);
  const captured = (kind: string): string[] =>
    captures?.filter((_, index) => groups[index].kind === kind) ?? [];
  return captures && readingOf(template, reset, captured('seq')[0], captured('date'));
}
