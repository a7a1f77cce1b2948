/** Gives values to documents that are already stored, a batch at a time. */
import type { ClientSession } from 'mongoose';
import { SequenceError } from '../errors';
import { constantDefaultOf } from '../schema/inputs';
import { collectionOf, inputsOf, outputsOf, type Sequence } from '../schema/sequences';
import { scopeJson } from '../sequence/scope';
import { literal, withVariables } from '../stored/expressions';
import { freshRead } from '../stored/fresh-read';
import { copyTree, type Data } from '../support/data';
import { deleteValueAt, valueAt } from '../support/paths';
import { show } from '../support/rules';
import { isDue } from './actions';
import { fieldsOf } from './collect';
import type { NumberedField } from './fields';
import { numberFields } from './number-fields';
import { planField } from './plan';

export interface BatchOptions {
  readonly session?: ClientSession;
  /** What each document must still match when it is written. */
  readonly filter: Data;
  /** Keeps concurrent batches' numbers in order. */
  readonly inOrder?: <T>(draw: () => Promise<T>) => Promise<T>;
  /** Replace the value, and move the old one to this path. */
  readonly keepOldIn?: string;
  /** The date that a document's new value is for, where that is not its own. */
  readonly dateOf?: (data: Data) => Date | undefined;
  /** The scope that a document counts for, where it lacks a path. */
  readonly lackingScopeOf?: (data: Data) => readonly unknown[];
  /** More options for the write. */
  readonly writeOptions?: Data;
}

/** What numbering reads of a document. Only `when` needs all of it. */
export function projectionFor(sequence: Sequence): Data | undefined {
  if (sequence.definition.when) return undefined;
  const paths = ['_id', ...[sequence, ...inputsOf(sequence)].map(({ path }) => path.split('.')[0])];
  return Object.fromEntries(paths.map((path) => [path, 1]));
}

export function dueAmong(sequence: Sequence, documents: readonly Data[]): Data[] {
  if (!sequence.definition.when) return [...documents];
  return documents.filter((data) =>
    isDue({ ...fieldIn(sequence, data), document: sequence.model.hydrate(copyTree(data)) }),
  );
}

/** Those of these documents that match, in the order of `ids`. */
export async function readByIds(
  sequence: Sequence,
  ids: readonly unknown[],
  { filter, session }: BatchOptions,
): Promise<Data[]> {
  const options = {
    projection: projectionFor(sequence),
    ...freshRead(session),
    batchSize: ids.length + 1,
  };
  const found = await (
    await collectionOf(sequence).find({ $and: [{ _id: { $in: ids } }, filter] }, options)
  ).toArray();
  const byId = new Map(found.map((data) => [scopeJson(data._id), data]));
  return ids.flatMap((id) => byId.get(scopeJson(id)) ?? []);
}

/** Numbers the documents in this order, and gives how many were written. */
export async function numberStored(
  sequence: Sequence,
  documents: readonly Data[],
  options: BatchOptions,
): Promise<number> {
  if (documents.length === 0) return 0;
  const { session, inOrder = (draw) => draw(), dateOf, keepOldIn } = options;
  // They are known to be due.
  const due = { ...sequence, definition: { ...sequence.definition, when: undefined } };
  const numbered = documents.map(copyTree);
  const fields = numbered.map((data) => {
    const date = dateOf?.(data);
    for (const { leaf } of outputsOf(sequence)) deleteValueAt(data, leaf);
    return { ...fieldIn(due, data, options.lackingScopeOf?.(data)), date };
  });
  await inOrder(() => numberFields(fields, { session, inSeries: true })).catch((error) => {
    if (error?.code === 'INVALID_ARGUMENT') fields.forEach(requirePlannable);
    throw error;
  });
  const old = keepOldIn ? { [keepOldIn]: `$${sequence.path}` } : {};
  const columns = outputsOf(sequence).map(
    ({ path, leaf }) => [path, numbered.map((data) => valueAt(data, leaf))] as const,
  );
  const read = [
    ...inputsOf(sequence).map(({ path }) => path),
    ...(keepOldIn ? [sequence.path] : []),
  ];
  return writeColumns(sequence, documents, { columns, unchanged: read, also: old }, options);
}

/**
 * One pipeline update for the batch, which the server runs about twice as fast as an update for
 * each document. It leaves out a document whose `unchanged` paths are no longer what was read.
 */
export async function writeColumns(
  sequence: Sequence,
  documents: readonly Data[],
  {
    columns,
    unchanged,
    also,
  }: { columns: (readonly [path: string, values: unknown[]])[]; unchanged: string[]; also?: Data },
  { filter, session, writeOptions }: BatchOptions,
): Promise<number> {
  const ids = documents.map(({ _id }) => _id);
  const forEach = (body: unknown): Data =>
    withVariables({ index: { $indexOfArray: [literal(ids), '$_id'] } }, body);
  const itsOwn = (list: readonly unknown[]): Data => ({ $arrayElemAt: [literal(list), '$$index'] });
  const checks = unchanged.map((path) => ({
    $eq: [
      { $ifNull: [`$${path}`, null] },
      itsOwn(documents.map((data) => valueAt(data, path.split('.')) ?? null)),
    ],
  }));
  const values = columns.map(([path, list]) => [
    path,
    forEach({ $ifNull: [itsOwn(list), '$$REMOVE'] }),
  ]);
  // With the connection's `w: 0`, the server wouldn't say how many documents it wrote.
  const isUnacknowledged =
    !session?.inTransaction() && sequence.connection.getClient().writeConcern?.w === 0;
  const { modifiedCount } = await collectionOf(sequence).updateMany(
    {
      $and: [
        { _id: { $in: ids } },
        filter,
        ...(checks.length > 0 ? [{ $expr: forEach({ $and: checks }) }] : []),
      ],
    },
    [{ $set: { ...also, ...Object.fromEntries(values) } }],
    { session, ...(isUnacknowledged && { writeConcern: { w: 1 } }), ...writeOptions },
  );
  return modifiedCount;
}

/** A document that lacks a scope path is loaded with its constant default, so it is numbered there. */
function fieldIn(sequence: Sequence, data: Data, scope?: readonly unknown[]): NumberedField {
  return {
    ...fieldsOf({ model: sequence.model, data }, [sequence])[0],
    readInput(input) {
      const value = valueAt(data, input.segments);
      if (input === sequence.date) return value;
      return (
        value ??
        scope?.[sequence.scope.indexOf(input)] ??
        (value === undefined ? constantDefaultOf(input) : null)
      );
    },
  };
}

/** Says which document it is that can't be numbered. */
function requirePlannable(field: NumberedField): void {
  try {
    planField(field, 'generate', new Date());
  } catch (error) {
    if (!(error instanceof SequenceError)) throw error;
    const id = show(valueAt(field.container, ['_id']));
    throw new SequenceError(
      error.code,
      `${error.message} The document has _id ${id}. Mend it, or leave it out with a filter.`,
    );
  }
}
