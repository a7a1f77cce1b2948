/**
 * The errors for a write that would choose or change a number, or change its scope.
 *
 * Such a write usually comes from a request body, so it is the client's mistake. Applications
 * answer a Mongoose `ValidationError` with HTTP 400, and so these errors are of that class. Many
 * applications also send the message to the client, so it shows no stored value.
 */
import { asSequenceError, type SequenceError } from '../errors';
import type { ReadPath, WrittenPath, Sequence } from '../model/sequence';

const ADVICE_FOR_BODIES =
  "If it comes from a request body, leave it out, or pass { explicit: 'overwrite' } to ignore it.";

/** The error for a value that the caller sets in a document that has no number yet. */
export function bringsOwnValue(sequence: Sequence): SequenceError {
  const { path, model } = sequence;
  return numberRefused(
    sequence,
    path,
    `a document brings its own "${path}", and only the plugin writes a number. ${ADVICE_FOR_BODIES} ` +
      "To keep a copy of another model's document, as a history does, use a schema without the plugin. " +
      `To import numbers, use ${model.modelName}.create([data], { explicit: 'keep' }).`,
  );
}

/** The error for a write that would change a stored number. */
export function givesAnotherNumber(sequence: Sequence): SequenceError {
  const { path, model } = sequence;
  return numberRefused(
    sequence,
    path,
    `this write gives "${path}" another value, and only the plugin writes a number. Nothing was written. ${ADVICE_FOR_BODIES} ` +
      `To correct a number, use doc.save({ explicit: 'keep' }) or ${model.modelName}.updateOne(filter, update, { explicit: 'keep' }).`,
  );
}

/** The error for a write that would change `numberField` or `periodField`, and not the number. */
export function changesCompanion(sequence: Sequence, companion: WrittenPath): SequenceError {
  const { path } = sequence;
  return numberRefused(
    sequence,
    companion.path,
    `this write gives "${companion.path}" another value, and that path changes only with "${path}". Nothing was written. ${ADVICE_FOR_BODIES} ` +
      `To correct a number, change both, as in doc.set({ '${path}': …, '${companion.path}': … }).save({ explicit: 'keep' }).`,
  );
}

/** The error for a write that would change the scope of a numbered document. */
export function scopeChanged(sequence: Sequence, { path }: ReadPath): SequenceError {
  return validationError(sequence, {
    code: 'SCOPE_CHANGED',
    path,
    forClient: `Path \`${path}\` can't change once \`${sequence.path}\` is set.`,
    forDeveloper:
      `this write changes "${path}", and "${sequence.path}" is counted separately for each value of it. Nothing was written. ` +
      `Leave "${path}" as it is. To move the document on purpose, pass { renumber: true } for a new number, ` +
      'or { renumber: false } to take the old number along.',
  });
}

function numberRefused(sequence: Sequence, path: string, forDeveloper: string): SequenceError {
  const forClient = `Path \`${path}\` is set automatically, and can't be chosen or changed.`;
  return validationError(sequence, { code: 'EXPLICIT_VALUE', path, forClient, forDeveloper });
}

interface Refusal {
  readonly code: 'EXPLICIT_VALUE' | 'SCOPE_CHANGED';
  /** The key in the error's `errors`. */
  readonly path: string;
  readonly forClient: string;
  readonly forDeveloper: string;
}

function validationError({ model, name }: Sequence, refusal: Refusal): SequenceError {
  const { code, path, forClient, forDeveloper } = refusal;
  const { ValidationError, ValidatorError } = model.base.Error;
  const error = new ValidationError();
  error.errors[path] = new ValidatorError({ path, type: code, message: forClient });
  error.message = `Sequence "${name}": ${forDeveloper}`;
  const sequenceError = asSequenceError(error, code);
  // The stack begins with the message, which was still Mongoose's when the error was made.
  Error.captureStackTrace(sequenceError, validationError);
  return sequenceError;
}
