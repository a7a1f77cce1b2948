/** Which stored values a new period's seeding can pass over, so that it doesn't read the periods before it. */
import type { Definition } from '../options/options';
import { fixedText, isTemplate, type Template } from './format';
import { mayLackZero } from './loose-format';
import { periodRule, tokenTextIn } from './period';
import { repeatsBetweenPeriods } from './values';

/** Text from `from`, up to but not including `to`. */
export interface TextRange {
  readonly from?: string;
  readonly to?: string;
}

/**
 * Ranges that hold every text which can be read as a value of this period. They leave out text
 * that begins exactly as the format does, and then shows another period. Undefined if that is nothing.
 */
export function rangesOfPeriod(
  definition: Definition,
  scope: readonly string[],
  period: string,
): TextRange[] | undefined {
  const { template, reset, alsoRead } = definition;
  if (!template || !reset || repeatsBetweenPeriods(definition)) return undefined;
  // A function may read any text.
  if (alsoRead.some((other) => !isTemplate(other) || mayBeginAlike(template, other, scope)))
    return undefined;
  const below: TextRange[] = [];
  const above: TextRange[] = [];
  const { yearToken, rest } = periodRule(template.dateTokens, reset, template.yearStart)!;
  // Only these decide a value's period, and only where each stands first.
  const deciding = new Set([yearToken, ...rest]);
  let prefix = '';
  for (const [index, part] of template.before.entries()) {
    const text =
      part.kind === 'date'
        ? tokenTextIn(period, part.token, reset, template.yearStart)
        : fixedText(part, scope);
    if (text === undefined || (part.kind === 'date' && !deciding.delete(part.token))) break;
    if (part.kind === 'date') {
      // ':' is the character after '9'.
      const own = [text, ...(mayLackZero(template, index) && text[0] === '0' ? [text[1]] : [])];
      const edges = ['0', ...own.flatMap((digits) => [digits, successorOf(digits)]), ':'].map(
        (edge) => prefix + edge,
      );
      const others = [0, ...own.map((_, at) => 2 * at + 2)].map((at) => ({
        from: edges[at],
        to: edges[at + 1],
      }));
      below.push(others[0]);
      above.unshift(...others.slice(1));
    }
    prefix += text;
  }
  const skipped = [...below, ...above];
  if (skipped.length === 0) return undefined;
  return [...skipped, {}]
    .map(({ from }: TextRange, index) => ({ from: skipped[index - 1]?.to, to: from }))
    .filter(({ from, to }) => from !== to);
}

function successorOf(digits: string): string {
  return digits.slice(0, -1) + String.fromCharCode(digits.charCodeAt(digits.length - 1) + 1);
}

function mayBeginAlike(template: Template, other: Template, scope: readonly string[]): boolean {
  const [own, its] = [template, other].map((one) => openingOf(one, scope));
  return own.startsWith(its) || its.startsWith(own);
}

/** The letters with which every value of the format begins, and then '0' for a digit. */
function openingOf({ before }: Template, scope: readonly string[]): string {
  const end = before.findIndex(({ kind }) => kind === 'date' || kind === 'any');
  const fixed = before.slice(0, end < 0 ? undefined : end).map((part) => fixedText(part, scope));
  const text = fixed.join('') + (before[end]?.kind === 'any' ? '' : '0');
  return text
    .toLowerCase()
    .replace(/[^a-z0-9]/g, '')
    .replace(/[0-9].*/, '0');
}
