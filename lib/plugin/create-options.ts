/**
 * Catches a common mistake: `Model.create(data, { explicit: 'keep' })`.
 *
 * Mongoose accepts options only after an array of documents. Here it would take the options for a
 * second document, and store that document with a number of its own.
 */
import { sequenceError } from '../errors';
import { sequenceNameOf } from '../model/sequences';
import { untyped, type AnyModel } from '../seams/types';
import { isPlainObject } from '../support/data';

const CALL_OPTIONS = ['explicit', 'renumber'];

/** Wraps `Model.create` so that it rejects such a call before anything is written. */
export function refuseOptionsWithoutArray(model: AnyModel): void {
  const { create } = untyped(model);
  untyped(model).create = function (this: AnyModel, ...args: unknown[]): Promise<unknown> {
    if (!hasOptionsWithoutArray(this, args)) return create.apply(this, args);
    return Promise.reject(
      sequenceError(
        'INVALID_ARGUMENT',
        sequenceNameOf(this),
        `create() takes options only after an array of documents. Nothing was written. Use ${this.modelName}.create([data], options).`,
      ),
    );
  };
}

function hasOptionsWithoutArray({ schema }: AnyModel, args: readonly unknown[]): boolean {
  const last = args.at(-1);
  if (args.length < 2 || Array.isArray(args[0]) || !isPlainObject(last)) return false;
  // If the schema has a path of that name, the last argument may really be a document.
  return CALL_OPTIONS.some((name) => name in last && schema.pathType(name) === 'adhocOrUndefined');
}
