/** `sequenceOf()`, which finds one of a model's sequences and returns its handle. */
import type { Model } from 'mongoose';
import { SequenceError } from '../errors';
import { type Sequence } from '../model/sequence';
import { sequencesOf } from '../model/sequences';
import type { SequenceValue } from '../options/options';
import type { AnyModel } from '../seams/types';
import { getOrCreate } from '../support/maps';
import { show } from '../support/rules';
import type { SequenceHandle } from './handle';

/**
 * The handles that were made, by model and path. `sequenceOf` returns the same one each time, so
 * that a method which a test stubs on it is also stubbed for the application.
 */
const handles = new WeakMap<AnyModel, Map<string, SequenceHandle>>();

/** The type of an array's items, or the type itself if it is not an array. */
type Element<T> =
  NonNullable<T> extends { readonly length: number; readonly [index: number]: infer Item }
    ? Item
    : NonNullable<T>;

/** The type at a dotted path, which may lead through arrays. */
type TypeAt<Document, Path extends string> = Path extends keyof Document
  ? Document[Path]
  : Path extends `${infer Head extends keyof Document & string}.${infer Rest}`
    ? TypeAt<Element<Document[Head]>, Rest>
    : unknown;

/** The type of a document's path, or any sequence value where the type doesn't declare one. */
export type ValueAt<Document, Path extends string> = [
  Extract<TypeAt<Document, Path>, SequenceValue>,
] extends [never]
  ? SequenceValue
  : Extract<TypeAt<Document, Path>, SequenceValue>;

/**
 * Returns the handle of one of a model's sequences. Use it to take a number without saving a
 * document, to manage the counters, or to check and number documents that are already stored.
 *
 * @param model A model whose schema has the `autoIncrement` plugin.
 * @param field The numbered path. For a subdocument, give the full path, such as 'lines.number'.
 * You can leave it out if the model has only one sequence.
 *
 * @example
 * await sequenceOf(Invoice).seed();
 * await sequenceOf(Invoice, 'number').next({ scope: { tenant: 'north' } });
 */
export function sequenceOf<Document, Field extends string = string>(
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- any helpers, methods and virtuals
  model: Model<Document, any, any, any, any, any>,
  field?: Field,
): SequenceHandle<string extends Field ? SequenceValue : ValueAt<Document, Field>>;
export function sequenceOf(model: AnyModel, field?: string): SequenceHandle {
  const { path } = findSequence(model, field);
  // Most applications only save documents, so the routines are not loaded until they are needed.
  // This uses require(), because import() would throw under Jest's default setup.
  const { createHandle }: typeof import('./create-handle') = require('./create-handle');
  const byPath = getOrCreate(handles, model, () => new Map());
  return getOrCreate(byPath, path, () => createHandle(() => findSequence(model, path)));
}

/** The model's sequence on this field, or its only sequence if no field is given. */
export function findSequence(model: AnyModel, field: string | undefined): Sequence {
  if (typeof model !== 'function' || !model.schema) {
    refuse(`sequenceOf() takes a model, not ${show(model)}. Pass what mongoose.model() returned.`);
  }
  const sequences = sequencesOf(model);
  const subject = `Model "${model.modelName}"`;
  if (sequences.length === 0) {
    refuse(`${subject} has no sequence. Call schema.plugin(autoIncrement, …) before compiling it.`);
  }

  const fix = `Name one of its fields: ${sequences.map(({ path }) => path).join(', ')}.`;
  if (field === undefined) {
    if (sequences.length > 1) refuse(`${subject} has several sequences. ${fix}`);
    return sequences[0];
  }
  const sequence = sequences.find(({ path }) => path === field);
  if (!sequence) refuse(`${subject} has no sequence on ${show(field)}. ${fix}`);
  return sequence;
}

function refuse(problem: string): never {
  throw new SequenceError('INVALID_ARGUMENT', problem);
}
