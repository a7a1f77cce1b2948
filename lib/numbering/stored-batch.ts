/** Gives values to documents that are already stored, a batch at a time. */
import type { ClientSession } from 'mongoose';
import { SequenceError } from '../errors';
import { constantDefaultOf } from '../schema/inputs';
import { collectionOf, inputsOf, outputsOf, type Sequence } from '../schema/sequences';
import type { SettingsOfWrite } from '../schema/settings';
import { scopeJson } from '../sequence/scope';
import { isBlank } from '../sequence/values';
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
import { sendNumbered } from './recovery';

export interface BatchOptions {
  readonly session?: ClientSession;
  readonly settings?: SettingsOfWrite;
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
  const paths = [
    '_id',
    ...[...outputsOf(sequence), ...inputsOf(sequence)].map(({ path }) => path.split('.')[0]),
  ];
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
  const { session, settings, inOrder = (draw) => draw(), dateOf, keepOldIn } = options;
  const fields = documents.map(copyTree).map((data): NumberedField => {
    const date = dateOf?.(data);
    for (const { leaf } of outputsOf(sequence)) deleteValueAt(data, leaf);
    return { ...fieldIn(sequence, data, options.lackingScopeOf?.(data)), date, action: 'generate' };
  });
  const assignments = await inOrder(() =>
    numberFields(fields, { session, settings, inSeries: true }),
  ).catch((error) => {
    if (error?.code === 'INVALID_ARGUMENT') fields.forEach(requirePlannable);
    throw error;
  });
  const also = keepOldIn ? { [keepOldIn]: `$${sequence.path}` } : {};
  return sendNumbered(assignments, () => writeOutputs(sequence, documents, fields, also, options));
}

/** Advances the counters past these documents' values, and fills their `numberField` and `periodField`. Gives how many changed. */
export async function fillStored(
  sequence: Sequence,
  documents: readonly Data[],
  options: BatchOptions,
): Promise<number> {
  const fields = documents.map((data): NumberedField => ({
    ...fieldIn(sequence, copyTree(data)),
    state: 'stored',
  }));
  await numberFields(fields, { ...options, inSeries: true });
  const spell = (data: object): string =>
    scopeJson(outputsOf(sequence).map(({ leaf }) => valueAt(data, leaf)));
  const changed = [...documents.keys()].filter(
    (index) => spell(documents[index]) !== spell(fields[index].container),
  );
  if (changed.length === 0) return 0;
  return writeOutputs(
    sequence,
    changed.map((index) => documents[index]),
    changed.map((index) => fields[index]),
    {},
    options,
  );
}

/**
 * One pipeline update for the batch, which the server runs about twice as fast as an update for
 * each document. It leaves out a document whose scope, date or value is no longer what was read.
 */
async function writeOutputs(
  sequence: Sequence,
  documents: readonly Data[],
  fields: readonly NumberedField[],
  also: Data,
  { filter, session, writeOptions }: BatchOptions,
): Promise<number> {
  const columns = outputsOf(sequence).map(
    ({ path, leaf }) =>
      [path, fields.map(({ container }) => valueAt(container, leaf) ?? null)] as const,
  );
  const hasValues = !isBlank(valueAt(documents[0], sequence.leaf));
  const unchanged = [...inputsOf(sequence), ...(hasValues ? [sequence] : [])].map(
    ({ path }) => path,
  );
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
