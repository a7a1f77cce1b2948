import { baseModelOf, discriminatorFilterOf } from '../seams/schemas';
import { type AnyModel } from '../seams/types';
import type { Data } from '../support/data';
import { codeOf, DUPLICATE_KEY, fieldsOf } from '../support/driver';
import { ancestorsOf } from '../support/paths';
import { BLANK, repeatsBetweenPeriods } from '../values/values';
import { warnOnce } from '../warnings';
import { declaredOf, type Sequence } from './sequence';
import { sequencesOf } from './sequences';

type Index = [keys: Data, options: Data];

/**
 * The driver's errors for a client that was closed, as by a short script. They say nothing about the
 * index: the server finishes a build that it has begun, and otherwise the next start begins one.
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
 * The conditions, one of which a numbered document meets. `$exists` would let nulls collide, and
 * an index on `$type` is never used by look-ups. A query uses the index only if each of its
 * branches repeats one of these bounds.
 */
export function numberedBounds(): { number: Data; text: Data } {
  return { number: { $gte: -Infinity }, text: { $gt: '' } };
}

/**
 * Adds the unique indexes to what `schema.indexes()` gives. Declared with `schema.index()`, they
 * would be copied, with a filter that no longer works, into each parent that embeds the schema.
 */
export function declareIndexes(model: AnyModel): void {
  const { schema } = model;
  // The server allows no unique index on a time-series collection.
  const isIndexed = !schema.get('timeseries');
  // A sequence that a discriminator inherits has its index on the base.
  const kind = JSON.stringify(discriminatorFilterOf(schema));
  const sequences = sequencesOf(model).filter(
    ({ filter }) => isIndexed && JSON.stringify(filter) === kind,
  );
  function indexes(): Index[] {
    const own: Index[] = Object.getPrototypeOf(schema).indexes.call(schema);
    return [...own, ...sequences.flatMap((sequence) => indexesFor(sequence, own))];
  }
  Object.defineProperty(schema, 'indexes', { value: indexes, configurable: true, writable: true });
  // Mongoose shows a failed build only to those who await `Model.init()`.
  model.on('index-single-done', (error: Error | null, keys: Data, options: Data) => {
    const sequence = error && sequences.find((one) => guards([keys, options], one));
    if (!sequence || CLOSED_BY_APPLICATION.includes(error.name)) return;
    warnOnce(
      'NEXTVAL_NO_INDEX',
      sequence,
      `its unique index could not be built, so nothing refuses a duplicate that other code writes. ${error.message}. ` +
        'Run "npx mongoose-nextval audit --models <file>", mend what it shows, and then run "npx mongoose-nextval index --models <file>".',
    );
  });
}

/** Whether two periods may hold the same value, so that the index must tell them apart. */
export function indexesPeriod({ definition, periodPath }: Sequence): boolean {
  return (
    periodPath !== undefined &&
    (definition.settings !== undefined || repeatsBetweenPeriods(definition))
  );
}

/** The unique index that guards the sequence: one of the application's, or the plugin's. */
export function uniqueIndexOf(sequence: Sequence): Index | undefined {
  const { model, filter } = sequence;
  const owner = Object.keys(filter).length > 0 ? model : (baseModelOf(model) ?? model);
  const indexes: Index[] = owner.schema.indexes();
  return indexes.find((index) => guards(index, sequence));
}

export function keysOf(sequence: Sequence): string[] {
  const { scope, periodPath } = sequence;
  return [...scope, ...(indexesPeriod(sequence) ? [periodPath!] : []), sequence].map(
    ({ path }) => path,
  );
}

export function guards([keys, { unique }]: Index, sequence: Sequence): boolean {
  const paths = keysOf(sequence);
  return (
    Boolean(unique) &&
    Object.keys(keys).length === paths.length &&
    paths.every((key) => key in keys)
  );
}

/** Whether this is a duplicate key in an index with exactly the sequence's keys. */
export function isRefusedByOwnIndex(sequence: Sequence, error: unknown): boolean {
  const { keyPattern = {} } = fieldsOf(error);
  return codeOf(error) === DUPLICATE_KEY && guards([keyPattern, { unique: true }], sequence);
}

/** The sequence's index, unless one of the application's does its job. */
function indexesFor(sequence: Sequence, own: Index[]): Index[] {
  const { definition, path, containers, filter } = sequence;
  if (
    !definition.index ||
    path === '_id' ||
    containers.length > 0 ||
    own.some((index) => guards(index, sequence))
  )
    return [];
  const paths = keysOf(sequence);
  const $or = Object.values(numberedBounds()).map((bound) => ({ [path]: bound }));
  const options = {
    // The default name would clash with a plain index on these keys, or another discriminator's.
    name: ['nextval', ...Object.values(filter), ...paths].join('_'),
    unique: true,
    partialFilterExpression: { $or, ...filter },
  };
  return [[Object.fromEntries(paths.map((key) => [key, 1])), options]];
}

/** Selects documents whose field is empty, and can be set without overwriting anything. */
export function unnumberedFilter(path: string): Data {
  const ancestors = ancestorsOf(path);
  const canHold = (ancestor: string): Data => ({
    [ancestor]: { $not: { $type: 'array' } },
    $or: [{ [ancestor]: null }, { [ancestor]: { $type: 'object' } }],
  });
  const empty = { [path]: BLANK };
  return ancestors.length === 0 ? empty : { $and: [empty, ...ancestors.map(canHold)] };
}

/** Where the application's own unique index is partial: the documents that it keeps from repeating a value. */
export function guardedBy(sequence: Sequence): Data | undefined {
  const [, options] = uniqueIndexOf(declaredOf(sequence)) ?? [];
  const partial = options?.partialFilterExpression ?? {};
  if (String(options?.name).startsWith('nextval_')) return undefined;
  // A condition on the field itself only leaves out the unnumbered.
  const others = Object.entries(partial).filter(
    ([path]) => path !== sequence.path && !(path in sequence.filter),
  );
  return others.length > 0 ? Object.fromEntries(others) : undefined;
}
