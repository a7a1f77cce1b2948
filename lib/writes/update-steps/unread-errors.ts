/**
 * The errors for an update that could be right only if the plugin knew which documents it will
 * change.
 */
import { sequenceError, type SequenceError } from '../../errors';
import type { Sequence } from '../../model/sequence';

/** Asks for one update for each document. `does` completes the sentence "this write …". */
export function needsSingleUpdates(sequence: Sequence, does: string): SequenceError {
  return sequenceError(
    'UNSUPPORTED',
    sequence.name,
    `this write ${does}, and the plugin can't tell which documents or subdocuments it will change. Nothing was written. ` +
      `Send ${sequence.model.modelName}.updateOne({ _id }, update) for each, or load each and save() it.`,
  );
}

export function needsOwnNumbers(sequence: Sequence): SequenceError {
  return needsSingleUpdates(sequence, `must give each subdocument its own "${sequence.path}"`);
}

export function lacksCompanions(sequence: Sequence): SequenceError {
  const companions = sequence.writtenPaths.slice(1).map(({ path }) => `"${path}"`);
  return needsSingleUpdates(
    sequence,
    `changes "${sequence.path}" without ${companions.join(' and ')}`,
  );
}

export function computesAround({ name, path }: Sequence): SequenceError {
  return sequenceError(
    'UNSUPPORTED',
    name,
    `only the server knows what this update makes of the object around "${path}", so the number could be lost. ` +
      'Nothing was written. Set the paths inside that object one by one, or load the document and save() it.',
  );
}

export function addsWithoutId({ name }: Sequence): SequenceError {
  return sequenceError(
    'UNSUPPORTED',
    name,
    "$addToSet can't tell whether a subdocument without an _id is there already, once that has a number. Use { $push: … }.",
  );
}

export function takesOtherPlace({ name, path }: Sequence, element: string): SequenceError {
  return sequenceError(
    'UNSUPPORTED',
    name,
    `this update sets "${element}" to a subdocument that has another element's _id, so both would have one "${path}". Nothing was written. ` +
      'Select the element by that _id, or leave the _id out to store a new subdocument.',
  );
}
