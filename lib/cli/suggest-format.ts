/**
 * Guesses an `alsoRead` format for stored values that the sequence can't read, so that audit can
 * suggest it. For 'OLD/2019/00417' it guesses 'OLD/{YYYY}/{seq}'.
 *
 * The text is split into runs of digits and the pieces between them. One run may look like a year,
 * and the longest of the others is taken for the number. This is only a guess, and the user is told
 * to check it.
 */
import type { Sequence } from '../model/sequence';
import type { Definition } from '../options/options';
import { redefine } from '../options/resolve-options';
import { readValue, trim, wholeNumberIn } from '../values/values';

/**
 * Returns, for each value, an `alsoRead` format that reads it, or undefined. An earlier format is
 * reused where it fits. Nothing is suggested if `format` is a function, because the digits in its
 * text need not be the number.
 */
export function suggestFormats(
  sequence: Sequence,
  values: readonly unknown[],
): (string | undefined)[] {
  if (sequence.definition.formatter) return values.map(() => undefined);
  const formats: (string | undefined)[] = [];
  for (const value of values) {
    const candidates = [...formats, guessFormat(sequence, value)];
    formats.push(candidates.find((format) => format && reads(sequence, format, value)));
  }
  return formats;
}

function reads({ definition }: Sequence, format: string, value: unknown): boolean {
  try {
    const withFormat = redefine(definition, { alsoRead: [format] });
    const blankScope = definition.scope.map(() => '');
    return readValue(withFormat, value, blankScope) !== undefined;
  } catch {
    // The format is not valid for this sequence, for example because it shows no period.
    return false;
  }
}

/** Returns undefined if the value has no digits. */
function guessFormat({ definition }: Sequence, value: unknown): string | undefined {
  const text = typeof value === 'string' ? trim(value) : String(wholeNumberIn(value) ?? '');
  // A format can't spell braces, and a flag can't hold a NUL, so those become the wildcard {*}.
  const pieces = text.split(/([0-9]+)/).map((piece) => piece.replace(/\{.*\}|\0+/g, '{*}'));
  // The split puts the runs of digits at the odd indexes.
  const runIndexes = [...pieces.keys()].filter((index) => index % 2 === 1);

  const yearIndex = findYear(definition, pieces, runIndexes);
  const [numberIndex] = runIndexes
    .filter((index) => index !== yearIndex)
    .sort((a, b) => pieces[b].length - pieces[a].length);
  if (numberIndex === undefined) return undefined;

  const tokens = pieces.map((piece, index) => {
    if (index === numberIndex)
      return yearIndex === undefined ? tokensWithoutSeparateYear(definition, piece) : '{seq}';
    if (index === yearIndex) return yearToken(definition, piece.length);
    return runIndexes.includes(index) ? '{*}' : piece;
  });
  return tokens.join('');
}

/**
 * The index of the first run that looks like a year. Two digits count only in the first run, and
 * only if the sequence has something to do with dates.
 */
function findYear(
  { reset, template }: Definition,
  pieces: readonly string[],
  runIndexes: readonly number[],
): number | undefined {
  // A single run must be the number.
  if (runIndexes.length < 2) return undefined;
  const usesDates = reset !== undefined || Boolean(template?.dateTokens.length);
  return runIndexes.find((index) => {
    if (/^(19|20)\d\d$/.test(pieces[index])) return true;
    return usesDates && index === runIndexes[0] && pieces[index].length === 2;
  });
}

/**
 * Returns the tokens for the run of digits that holds the number, when no other run is the year.
 * With `reset`, such a run usually begins with the year, so '20190417' gives '{YYYY}{seq:4}'. The
 * whole run is '{seq}' if it has fewer than five digits, or fewer than six when `dateField` can
 * give the period instead.
 */
function tokensWithoutSeparateYear(definition: Definition, digits: string): string {
  const { reset, dateField } = definition;
  if (!reset || (dateField && digits.length < 6)) return '{seq}';
  const yearWidth = digits.length >= 7 && /^(19|20)/.test(digits) ? 4 : 2;
  const numberWidth = digits.length - yearWidth;
  if (numberWidth < 3) return '{seq}';
  return `${yearToken(definition, yearWidth)}{seq:${numberWidth}}`;
}

function yearToken({ yearStart }: Definition, width: number): string {
  const isFiscal = yearStart !== '01-01';
  if (width === 2) return isFiscal ? '{FY:2}' : '{YY}';
  return isFiscal ? '{FY}' : '{YYYY}';
}
