import { sequenceError } from '../errors';
import { sequenceNameOf } from '../model/sequences';
import { untyped, type AnyModel } from '../seams/types';
import { isPlainObject } from '../support/data';

const CALL_OPTIONS = ['explicit', 'renumber'];

/** `create(data, options)` takes the options for a second document, and would store that with a number. */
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
  return CALL_OPTIONS.some((name) => name in last && schema.pathType(name) === 'adhocOrUndefined');
}
