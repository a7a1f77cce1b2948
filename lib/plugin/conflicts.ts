/** Sequences that are each valid, and wrong together. */
import { sequenceError } from '../errors';
import { type Sequence } from '../model/sequence';
import { sequencesOf } from '../model/sequences';
import { sequencesNamed } from '../model/series';
import type { AnyModel } from '../seams/types';
import { areSamePaths } from '../support/paths';
import { show } from '../support/rules';

export function refuseConflicts(model: AnyModel): void {
  const sequences = sequencesOf(model);
  for (const sequence of sequences) {
    const problem = sharedPathOf(sequence, sequences) ?? otherScopeOf(sequence, sequences);
    if (problem) throw sequenceError('INVALID_OPTION', sequence.name, problem);
  }
}

/** Each would overwrite the other's value, and seed from it. */
function sharedPathOf(sequence: Sequence, sequences: readonly Sequence[]): string | undefined {
  for (const { path } of sequence.writtenPaths.slice(1)) {
    const other = sequences.find(
      (one) =>
        one !== sequence &&
        one.writtenPaths.some((writtenPath) => writtenPath.path === path) &&
        !writeSamePeriod(sequence, one, path),
    );
    if (other)
      return `the sequence on "${other.path}" writes "${path}" too, so each would overwrite the other's value. Give each a path of its own, as in numberField: '${path}2'.`;
  }
  return undefined;
}

/** Other scope paths give other counters, so both would issue 1. */
function otherScopeOf(sequence: Sequence, own: readonly Sequence[]): string | undefined {
  const { connection, name, model, definition } = sequence;
  // A model of the same name is the one that this replaces, as after a hot reload.
  const elsewhere = sequencesNamed(connection, name, definition.counterCollection).filter(
    (one) => one.model.modelName !== model.modelName,
  );
  const other = [...own, ...elsewhere].find(
    ({ name: its, definition: { name: given, scope, counterCollection } }) =>
      its === name &&
      counterCollection === definition.counterCollection &&
      (given ?? definition.name) !== undefined &&
      !areSamePaths(scope, definition.scope),
  );
  return (
    other &&
    `"${other.model.modelName}" has this "name" with another "scope", so the two would issue the same numbers. Give both scope: ${show(other.definition.scope)}, or give each its own name.`
  );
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
