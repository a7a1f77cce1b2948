import type { Sequence } from '../model/sequence';
import { redefine } from '../options/resolve-options';
import { readValue, trim, wholeNumberIn } from '../values/values';

/**
 * For each value, an `alsoRead` format that reads it, or undefined. One format serves as many as it
 * can. Under a format function there is none, because the digits in its text need not be the number.
 */
export function suggestFormats(
  sequence: Sequence,
  values: readonly unknown[],
): (string | undefined)[] {
  if (sequence.definition.formatter) return values.map(() => undefined);
  const formats: (string | undefined)[] = [];
  for (const value of values) {
    formats.push(
      [...formats, guessFormat(sequence, value)].find(
        (format) => format && reads(sequence, format, value),
      ),
    );
  }
  return formats;
}

function reads({ definition }: Sequence, format: string, value: unknown): boolean {
  try {
    return (
      readValue(
        redefine(definition, { alsoRead: [format] }),
        value,
        definition.scope.map(() => ''),
      ) !== undefined
    );
  } catch {
    // It is no valid format for this sequence, as where it shows no period.
    return false;
  }
}

/** The longest run of digits is taken for the number. The user must check that. */
function guessFormat({ definition }: Sequence, value: unknown): string | undefined {
  const text = typeof value === 'string' ? trim(value) : String(wholeNumberIn(value) ?? '');
  const { reset, dateField, template } = definition;
  const hasYear = reset !== undefined || template?.dateTokens.length;
  // Odd pieces are runs of digits. A format can't spell braces, and a flag can't hold a NUL.
  const pieces = text.split(/([0-9]+)/).map((piece) => piece.replace(/\{.*\}|\0+/g, '{*}'));
  const runs = [...pieces.keys()].filter((index) => index % 2 === 1);
  const fiscal = definition.yearStart !== '01-01';
  const isYear = (index: number): boolean =>
    /^(19|20)\d\d$/.test(pieces[index]) ||
    (Boolean(hasYear) && index === runs[0] && pieces[index].length === 2);
  const year = runs.length > 1 ? runs.find(isYear) : undefined;
  const [seq] = runs
    .filter((index) => index !== year)
    .sort((a, b) => pieces[b].length - pieces[a].length);
  if (seq === undefined) return undefined;

  const yearToken = (width: number): string =>
    (fiscal ? ['{FY:2}', '{FY}'] : ['{YY}', '{YYYY}'])[width === 2 ? 0 : 1];
  // With `reset`, one long run of digits usually begins with its year.
  const length = pieces[seq].length;
  const yearWidth =
    reset && year === undefined && (length >= 6 || !dateField)
      ? length >= 7 && /^(19|20)/.test(pieces[seq])
        ? 4
        : 2
      : 0;
  const number =
    yearWidth > 0 && length > yearWidth + 2
      ? `${yearToken(yearWidth)}{seq:${length - yearWidth}}`
      : '{seq}';
  return pieces
    .map((piece, index) =>
      index === seq
        ? number
        : index === year
          ? yearToken(piece.length)
          : index % 2 === 1
            ? '{*}'
            : piece,
    )
    .join('');
}
