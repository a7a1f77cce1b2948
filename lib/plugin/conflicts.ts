/** Refuses sequences that are each valid alone, but would give wrong numbers together. */
import { sequenceError } from '../errors';
import { type Sequence } from '../model/sequence';
import { sequencesOf } from '../model/sequences';
import { sequencesNamed } from '../model/series';
import type { AnyModel } from '../seams/types';
import { areSamePaths } from '../support/paths';
import { show } from '../support/rules';

/** Throws if one of the model's sequences conflicts with another on the same connection. */
export function refuseConflicts(model: AnyModel): void {
  const sequences = sequencesOf(model);
  for (const sequence of sequences) {
    const problem =
      problemWithSharedPath(sequence, sequences) ?? problemWithSharedName(sequence, sequences);
    if (problem) throw sequenceError('INVALID_OPTION', sequence.name, problem);
  }
}

/**
 * Two sequences that write the same path would each overwrite the other's value, and seed from it.
 * They may share a `periodField` if they always write the same period to it.
 */
function problemWithSharedPath(
  sequence: Sequence,
  sequences: readonly Sequence[],
): string | undefined {
  // The first written path is the field itself. The rest are `numberField` and `periodField`.
  const companionPaths = sequence.writtenPaths.slice(1);
  for (const { path } of companionPaths) {
    const conflicting = sequences.find(
      (other) =>
        other !== sequence &&
        other.writtenPaths.some((writtenPath) => writtenPath.path === path) &&
        !writeSamePeriod(sequence, other, path),
    );
    if (conflicting) {
      return `the sequence on "${conflicting.path}" writes "${path}" too, so each would overwrite the other's value. Give each a path of its own, as in numberField: '${path}2'.`;
    }
  }
  return undefined;
}

/**
 * Sequences that are given the same `name` are meant to share their counters. With different scope
 * paths they would have different counters, and both would issue 1.
 */
function problemWithSharedName(
  sequence: Sequence,
  ofSameModel: readonly Sequence[],
): string | undefined {
  const { connection, name, model, definition } = sequence;
  // A model of the same name is the one that this model replaces, as after a hot reload.
  const ofOtherModels = sequencesNamed(connection, name, definition.counterCollection).filter(
    (other) => other.model.modelName !== model.modelName,
  );
  const conflicting = [...ofSameModel, ...ofOtherModels].find((other) => {
    // Two sequences that both have their default name are not compared.
    const hasNameOption = (other.definition.name ?? definition.name) !== undefined;
    return (
      hasNameOption &&
      other.name === name &&
      other.definition.counterCollection === definition.counterCollection &&
      !areSamePaths(other.definition.scope, definition.scope)
    );
  });
  if (!conflicting) return undefined;
  return `"${conflicting.model.modelName}" has this "name" with another "scope", so the two would issue the same numbers. Give both scope: ${show(conflicting.definition.scope)}, or give each its own name.`;
}

/** Whether `path` is the `periodField` of both sequences, and both compute the period alike. */
function writeSamePeriod(sequence: Sequence, other: Sequence, path: string): boolean {
  if (sequence.periodPath?.path !== path || other.periodPath?.path !== path) return false;
  const { reset, yearStart, timeZone, settings } = sequence.definition;
  return (
    other.date?.path === sequence.date?.path &&
    other.definition.reset === reset &&
    (reset !== 'year' || other.definition.yearStart === yearStart) &&
    other.definition.timeZone === timeZone &&
    other.definition.settings === settings
  );
}
