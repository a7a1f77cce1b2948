import type { Sequence } from '../schema/sequences';
import { warnOnce } from '../warnings';

/** Warns where two sequences write different things to one path, so that each would seed from the other's numbers. */
export function warnOfSharedPaths(sequences: readonly Sequence[]): void {
  for (const sequence of sequences) {
    for (const { path } of sequence.outputs.slice(1)) {
      const other = sequences.find(
        (one) =>
          one !== sequence &&
          one.outputs.some((output) => output.path === path) &&
          !writeSamePeriod(sequence, one, path),
      );
      if (!other) continue;
      const problem = `the sequence on "${other.path}" writes "${path}" too, so each overwrites the other's value. Give each its own "numberField" and "periodField".`;
      return warnOnce('NEXTVAL_SHARED_PATH', sequence, problem);
    }
  }
}

function writeSamePeriod(one: Sequence, other: Sequence, path: string): boolean {
  const calendarOf = ({
    periodPath,
    date,
    definition: { reset, yearStart, timeZone, settings },
  }: Sequence): unknown[] => [
    periodPath?.path === path,
    date?.path,
    reset,
    reset === 'year' && yearStart,
    timeZone,
    settings,
  ];
  const [own, its] = [one, other].map(calendarOf);
  return own[0] === true && own.every((value, index) => value === its[index]);
}
