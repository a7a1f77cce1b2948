/**
 * The unique index that stops a number from being stored twice, even by code that bypasses the
 * plugin.
 *
 * Its keys are the scope paths, then `periodField` if values repeat between periods, and then the
 * field. It is a partial index, so that any number of documents can be unnumbered. With
 * `{ field: 'number', scope: 'tenant' }` it is named nextval_tenant_number, and has the keys
 * `{ tenant: 1, number: 1 }`. If the application declares a unique index on the same keys, the
 * plugin adds none.
 */
import { baseModelOf, discriminatorFilterOf } from '../seams/schemas';
import { type AnyModel } from '../seams/types';
import type { Data } from '../support/data';
import { codeOf, DUPLICATE_KEY, errorFieldsOf } from '../support/driver';
import { ancestorsOf } from '../support/paths';
import { BLANK, repeatsBetweenPeriods } from '../values/values';
import { warnOnce } from '../warnings';
import { declaredOf, type Sequence } from './sequence';
import { sequencesOf } from './sequences';

type Index = [keys: Data, options: Data];

/**
 * The driver's errors for a client that was closed, for example at the end of a short script. They
 * don't mean that the index failed: the server finishes a build that it has begun, and otherwise
 * the application's next start begins one.
 */
const CLOSED_BY_APPLICATION = [
  'MongoClientClosedError',
  'MongoExpiredSessionError',
  'MongoNotConnectedError',
  'MongoPoolClosedError',
  'MongoServerClosedError',
  'MongoTopologyClosedError',
];

/**
 * The two conditions in the index's filter. A numbered document meets one of them.
 *
 * Simpler filters don't work: `$exists` would let nulls collide, and the server never uses an index
 * with a `$type` filter for look-ups. A query uses this index only if each of its branches repeats
 * one of these conditions.
 */
export function numberedBounds(): { number: Data; text: Data } {
  return { number: { $gte: -Infinity }, text: { $gt: '' } };
}

/**
 * Adds the unique indexes to the list that `schema.indexes()` returns. If they were declared with
 * `schema.index()`, Mongoose would copy them into each parent that embeds the schema, with a filter
 * that doesn't work there.
 */
export function declareIndexes(model: AnyModel): void {
  const { schema } = model;
  const sequences = sequencesToIndex(model);
  function indexes(): Index[] {
    const own: Index[] = Object.getPrototypeOf(schema).indexes.call(schema);
    return [...own, ...sequences.flatMap((sequence) => indexesFor(sequence, own))];
  }
  Object.defineProperty(schema, 'indexes', { value: indexes, configurable: true, writable: true });
  warnIfBuildFails(model, sequences);
}

function sequencesToIndex(model: AnyModel): Sequence[] {
  // The server allows no unique index on a time-series collection.
  if (model.schema.get('timeseries')) return [];
  // A sequence that a discriminator inherits has its index on the base model.
  const ownFilter = JSON.stringify(discriminatorFilterOf(model.schema));
  return sequencesOf(model).filter(({ filter }) => JSON.stringify(filter) === ownFilter);
}

/** Mongoose reports a failed build only to an application that awaits `Model.init()`. */
function warnIfBuildFails(model: AnyModel, sequences: readonly Sequence[]): void {
  model.on('index-single-done', (error: Error | null, keys: Data, options: Data) => {
    if (!error || CLOSED_BY_APPLICATION.includes(error.name)) return;
    const sequence = sequences.find((candidate) => isUniqueIndexFor([keys, options], candidate));
    if (!sequence) return;
    warnOnce(
      'NEXTVAL_NO_INDEX',
      sequence,
      `its unique index could not be built, so nothing refuses a duplicate that other code writes. ${error.message}. ` +
        'Run "npx mongoose-nextval audit --models <file>", mend what it shows, and then run "npx mongoose-nextval index --models <file>".',
    );
  });
}

/**
 * Whether `periodField` is a key of the unique index. It must be if two periods may hold the same
 * value, as with `reset: 'year'` and the format `A-{seq}`. With `settings`, any scope may choose
 * such a format.
 */
export function indexesPeriod({ definition, periodPath }: Sequence): boolean {
  return (
    periodPath !== undefined &&
    (definition.settings !== undefined || repeatsBetweenPeriods(definition))
  );
}

/**
 * The sequence's unique index as the schema declares it, whether the application or the plugin
 * added it.
 */
export function uniqueIndexOf(sequence: Sequence): Index | undefined {
  const { model, filter } = sequence;
  const owner = Object.keys(filter).length > 0 ? model : (baseModelOf(model) ?? model);
  const indexes: Index[] = owner.schema.indexes();
  return indexes.find((index) => isUniqueIndexFor(index, sequence));
}

/** The paths that are the keys of the sequence's unique index, in order. */
export function uniqueIndexKeysOf(sequence: Sequence): string[] {
  const { scope, periodPath } = sequence;
  const keys = scope.map(({ path }) => path);
  if (periodPath && indexesPeriod(sequence)) keys.push(periodPath.path);
  keys.push(sequence.path);
  return keys;
}

/** Whether the index is unique and has exactly the sequence's keys, in any order. */
export function isUniqueIndexFor([keys, { unique }]: Index, sequence: Sequence): boolean {
  const paths = uniqueIndexKeysOf(sequence);
  return (
    Boolean(unique) &&
    Object.keys(keys).length === paths.length &&
    paths.every((key) => key in keys)
  );
}

/** Whether the error reports a duplicate key in an index that has exactly the sequence's keys. */
export function isRefusedByOwnIndex(sequence: Sequence, error: unknown): boolean {
  const { keyPattern = {} } = errorFieldsOf(error);
  return (
    codeOf(error) === DUPLICATE_KEY && isUniqueIndexFor([keyPattern, { unique: true }], sequence)
  );
}

/** The index to add for the sequence, as a list that is empty if none is needed. */
function indexesFor(sequence: Sequence, applicationIndexes: Index[]): Index[] {
  const { definition, path, containers, filter } = sequence;
  if (!definition.index || path === '_id' || containers.length > 0) return [];
  if (applicationIndexes.some((index) => isUniqueIndexFor(index, sequence))) return [];
  const paths = uniqueIndexKeysOf(sequence);
  const $or = Object.values(numberedBounds()).map((bound) => ({ [path]: bound }));
  const options = {
    // The default name would clash with a plain index on these keys, or another discriminator's.
    name: ['nextval', ...Object.values(filter), ...paths].join('_'),
    unique: true,
    partialFilterExpression: { $or, ...filter },
  };
  return [[Object.fromEntries(paths.map((key) => [key, 1])), options]];
}

/**
 * A filter for the documents whose field is empty and can be set without overwriting anything. For
 * 'meta.number', that leaves out a document whose `meta` is an array or a string.
 */
export function unnumberedFilter(path: string): Data {
  const ancestors = ancestorsOf(path);
  const canHold = (ancestor: string): Data => ({
    [ancestor]: { $not: { $type: 'array' } },
    $or: [{ [ancestor]: null }, { [ancestor]: { $type: 'object' } }],
  });
  const empty = { [path]: BLANK };
  return ancestors.length === 0 ? empty : { $and: [empty, ...ancestors.map(canHold)] };
}

/**
 * Returns the conditions that limit the application's own unique index to some documents, such as
 * `{ deleted: false }`. The documents that don't meet them may repeat a value. Returns undefined if
 * the index covers every numbered document, or if there is none.
 */
export function applicationIndexFilterOf(sequence: Sequence): Data | undefined {
  const [, options] = uniqueIndexOf(declaredOf(sequence)) ?? [];
  const isPluginIndex = String(options?.name).startsWith('nextval_');
  if (isPluginIndex) return undefined;
  // A condition on the field itself only leaves out the unnumbered documents.
  const otherConditions = Object.entries(options?.partialFilterExpression ?? {}).filter(
    ([path]) => path !== sequence.path && !(path in sequence.filter),
  );
  return otherConditions.length > 0 ? Object.fromEntries(otherConditions) : undefined;
}
