/** Reads the counters of other tools. Each of those tools stores the last value that it issued. */
import { sequenceError } from '../errors';
import type { Sequence } from '../model/sequence';
import { aCollectionName, aPath } from '../options/option-table';
import { nativeCollection } from '../seams/collections';
import type { Collection } from '../seams/types';
import { isPlainObject, type Data } from '../support/data';
import { freshRead } from '../support/driver';
import { valueAt } from '../support/paths';
import { aBoolean, anything, aText, oneOf, show } from '../support/rules';
import { isBlank } from '../values/values';
import { checkArgument, checkArguments, type Where } from './arguments';

/** One counter to import. It has the shape that `list` gives. */
export interface ImportEntry {
  /** The value of each scope path. */
  scope?: Where['scope'];
  /**
   * The period: `'2026'`, `'2026-03'`, `'2026-03-31'` or null. A year may be a number. It is
   * required with `reset`.
   */
  period?: string | number | null;
  /** The last number that it has issued. */
  last: number | bigint;
  /** The first number that it issued, from which `gaps` counts. */
  first?: number | bigint;
}

/**
 * The options of `importCounters` for counters that the application reads itself.
 *
 * @example
 * await invoices.importCounters({
 *   from: [{ scope: { tenant: 'north' }, period: '2026', last: 412 }],
 * });
 */
export interface ImportEntriesOptions {
  /** An array, a cursor, or what `list` gives. */
  from: Iterable<ImportEntry> | AsyncIterable<ImportEntry>;
  /** Check and count the entries, and write nothing. */
  dryRun?: boolean;
}

/**
 * The options of `importCounters` that say which tool's counters to import, and where they are.
 *
 * @example
 * await invoices.importCounters({ from: 'mongoose-sequence', id: 'invoice_number' });
 */
export type ImportOptions = {
  /** Report what would be imported, and write nothing. */
  dryRun?: boolean;
} & (
  | {
      /** The counters of mongoose-sequence. */
      from: 'mongoose-sequence';
      /** The `id` option that mongoose-sequence was given. Default: the path of the field. */
      id?: string;
      /** The `collection_name` option that mongoose-sequence was given. Default: `'counters'`. */
      collection?: string;
    }
  | {
      /** The counters of Typegoose's plugin, or of mongoose-auto-increment and its forks. */
      from: 'identitycounters';
      /**
       * The model name in the old counters. Default: the names of this model and its
       * discriminators.
       */
      model?: string;
      /** The collection of the old counters. Default: `'identitycounters'`. */
      collection?: string;
    }
  | {
      /** A home-made counter document. */
      from: 'custom';
      /** The collection that holds the counter document. */
      collection: string;
      /** The `_id` of the counter document. */
      id: unknown;
      /** The path that holds the last value issued. */
      valueField: string;
    }
);

/**
 * An old counter's last value, and its scope keyed by path. `scope` is undefined if the old
 * counter's scope can't be read.
 */
export interface OldCounter {
  readonly last: unknown;
  readonly scope?: Data;
}

const TOOLS = {
  'mongoose-sequence': { read: mongooseSequence, collection: 'counters', rules: { id: aText } },
  identitycounters: {
    read: identityCounters,
    collection: 'identitycounters',
    rules: { model: aText },
  },
  custom: { read: custom, collection: undefined, rules: { id: anything, valueField: aPath } },
};
const aTool = oneOf(...Object.keys(TOOLS));
const aSource = {
  ...aTool,
  expected: `an iterable of { scope, period, last }, or ${aTool.expected}`,
};

type ToolOptions = { collection: string; id?: unknown; model?: string; valueField?: string };

/** Checks the options at once. The old counters are only read when `counters` is iterated. */
export function oldCountersOf(
  sequence: Sequence,
  options: ImportOptions,
): { collection: string; counters: AsyncIterable<OldCounter> } {
  checkArgument(sequence, 'from', options?.from, aSource);
  const { read, collection, rules } = TOOLS[options.from];
  checkArguments(sequence, options, {
    from: aSource,
    dryRun: aBoolean,
    collection: aCollectionName,
    ...rules,
  });
  const missing =
    options.from === 'custom' &&
    (['collection', 'id', 'valueField'] as const).find((name) => options[name] === undefined);
  if (missing) {
    throw sequenceError(
      'INVALID_ARGUMENT',
      sequence.name,
      `importing from 'custom' needs "${missing}". Give collection, id and valueField.`,
    );
  }
  const given = { ...options, collection: options.collection ?? collection! };
  return { collection: given.collection, counters: read(sequence, given) };
}

/**
 * Reads counters of the shape `{ id, reference_value, seq }`. The reference is keyed by dotted
 * path, and it may hold a whole populated document in place of its `_id`.
 */
async function* mongooseSequence(
  sequence: Sequence,
  { collection, id = sequence.path }: ToolOptions,
): AsyncGenerator<OldCounter> {
  const idOf = (value: unknown): unknown => (isPlainObject(value) ? value._id : undefined) ?? value;
  for await (const { seq: last, reference_value: given } of find(sequence, collection, { id })) {
    const reference = given ?? {};
    const values = Object.entries(reference).map(([path, value]) => [path, idOf(value)]);
    yield { last, scope: isPlainObject(reference) ? Object.fromEntries(values) : undefined };
  }
}

/**
 * Reads counters of the shape `{ model, field, count }`, where `model` may be `modelName`. One fork
 * adds `groupingField`, which holds the scope's value as text, or ''.
 */
async function* identityCounters(
  sequence: Sequence,
  { collection, model: name }: ToolOptions,
): AsyncGenerator<OldCounter> {
  const { model, path, scope } = sequence;
  const family = [model.modelName, model.baseModelName, ...Object.keys(model.discriminators ?? {})];
  const names = { $in: name ? [name] : family.filter(Boolean) };
  const filter = { field: path, $or: [{ model: names }, { modelName: names }] };
  const listFound = async (old: Collection): Promise<string> => {
    const _id = { model: { $ifNull: ['$model', '$modelName'] }, field: '$field' };
    const groups = await old
      .aggregate([{ $group: { _id } }, { $sort: { _id: 1 } }, { $limit: 100 }])
      .toArray();
    const found = groups.map(({ _id }) => `${show(_id.model)} (field ${show(_id.field)})`);
    return found.length > 0 ? ` It has counters of the models ${found.join(', ')}.` : '';
  };
  const counters = find(sequence, collection, filter, listFound);
  for await (const { count: last, groupingField: group } of counters) {
    if (isBlank(group)) yield { last, scope: {} };
    else yield { last, scope: scope.length === 1 ? { [scope[0].path]: group } : undefined };
  }
}

/** Reads one home-made counter document, which has no scope. */
async function* custom(
  sequence: Sequence,
  { collection, id, valueField }: ToolOptions,
): AsyncGenerator<OldCounter> {
  for await (const counter of find(sequence, collection, { _id: { $eq: id } })) {
    yield { last: valueAt(counter, valueField!.split('.')), scope: {} };
  }
}

/**
 * Streams the matching old counters, and throws if there is none. `listFound` adds a sentence to
 * that error on what the collection does hold.
 */
async function* find(
  { connection, name }: Sequence,
  collection: string,
  filter: Data,
  listFound?: (old: Collection) => Promise<string>,
): AsyncGenerator<Data> {
  const old = nativeCollection(connection, collection);
  const cursor = await old.find(filter, freshRead());
  if (await cursor.hasNext()) return yield* cursor;
  const found = (await listFound?.(old)) ?? '';
  throw sequenceError(
    'INVALID_ARGUMENT',
    name,
    `no counter in "${collection}" matches ${JSON.stringify(filter)}.${found} Check "collection", and "id" or "model".`,
  );
}
