import type { Model } from 'mongoose';
import { SequenceError } from '../errors';
import { type Sequence } from '../model/sequence';
import { sequencesOf } from '../model/sequences';
import type { SequenceValue } from '../options/options';
import type { AnyModel } from '../seams/types';
import { getOrCreate } from '../support/maps';
import { show } from '../support/rules';
import type { SequenceHandle } from './handle';

/** Each call gives the same handle, so that a test's stub reaches the application. */
const handles = new WeakMap<AnyModel, Map<string, SequenceHandle>>();

type Element<T> =
  NonNullable<T> extends { readonly length: number; readonly [index: number]: infer Item }
    ? Item
    : NonNullable<T>;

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
 * The handle of one of a model's sequences. `field` may be left out where it has only one; a
 * subdocument's is its full path.
 *
 * @example
 * await sequenceOf(Report).seed();
 * await sequenceOf(Invoice, 'number').next({ scope: { tenant } });
 */
export function sequenceOf<Document, Field extends string = string>(
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- any helpers, methods and virtuals
  model: Model<Document, any, any, any, any, any>,
  field?: Field,
): SequenceHandle<string extends Field ? SequenceValue : ValueAt<Document, Field>>;
export function sequenceOf(model: AnyModel, field?: string): SequenceHandle {
  const { path } = findSequence(model, field);
  // Most applications only save, so the routines load here. A native import() would throw under plain Jest.
  const { createHandle }: typeof import('./create-handle') = require('./create-handle');
  const byPath = getOrCreate(handles, model, () => new Map());
  return getOrCreate(byPath, path, () => createHandle(() => findSequence(model, path)));
}

export function findSequence(model: AnyModel, field: string | undefined): Sequence {
  const refuse = (problem: string): never => {
    throw new SequenceError('INVALID_ARGUMENT', problem);
  };
  if (typeof model !== 'function' || !model.schema)
    refuse(`sequenceOf() takes a model, not ${show(model)}. Pass what mongoose.model() returned.`);
  const sequences = sequencesOf(model);
  const subject = `Model "${model.modelName}"`;
  if (sequences.length === 0)
    refuse(`${subject} has no sequence. Call schema.plugin(autoIncrement, …) before compiling it.`);
  const fix = `Name one of its fields: ${sequences.map(({ path }) => path).join(', ')}.`;
  if (field === undefined)
    return sequences.length === 1
      ? sequences[0]
      : refuse(`${subject} has several sequences. ${fix}`);
  return (
    sequences.find(({ path }) => path === field) ??
    refuse(`${subject} has no sequence on ${show(field)}. ${fix}`)
  );
}
