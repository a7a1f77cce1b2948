/** Where other tools keep their counters. Each stores the last value that it issued. */
import { sequenceError } from '../errors';
import type { Sequence } from '../schema/sequences';
import { aCollectionName, aPath } from '../sequence/option-table';
import { isBlank } from '../sequence/values';
import { isPlainObject, type Data } from '../support/data';
import { valueAt } from '../support/paths';
import { aBoolean, anything, aText, oneOf, problemWith, type Rule } from '../support/rules';
import { checkArguments } from './arguments';
import type { Where } from './where';

/** One counter to import. It is what `list` gives. */
export interface ImportEntry {
  /** The value of each scope path. */
  scope?: Where['scope'];
  /** `'2026'`, `'2026-03'`, `'2026-03-31'` or null. Required with `reset`. */
  period?: string | null;
  /** The last number that it has issued. */
  last: number | bigint;
  /** The first number that it issued, from which `gaps` counts. */
  first?: number | bigint;
}

/** The counters to import, where the application reads them itself. */
export interface ImportEntriesOptions {
  /** An array, a cursor, or what `list` gives. */
  from: Iterable<ImportEntry> | AsyncIterable<ImportEntry>;
  /** Check and count the entries, and write nothing. */
  dryRun?: boolean;
}

/** Which tool's counters to import, and how to find them. */
export type ImportOptions = {
  /** Report what would be imported, and write nothing. */
  dryRun?: boolean;
} & (
  | {
      /** The counters of mongoose-sequence. */
      from: 'mongoose-sequence';
      /** Its `id` option. Default: the field. */
      id?: string;
      /** Its `collection_name`. Default: `'counters'`. */
      collection?: string;
    }
  | {
      /** The counters of Typegoose's plugin, or of mongoose-auto-increment and its forks. */
      from: 'identitycounters';
      /** The model's name there. Default: this model's, and its discriminators'. */
      model?: string;
      /** Default: `'identitycounters'`. */
      collection?: string;
    }
  | {
      /** A home-made counter document. */
      from: 'custom';
      /** Its collection. */
      collection: string;
      /** Its `_id`. */
      id: unknown;
      /** The path that holds the last value issued. */
      valueField: string;
    }
);

export interface ImportSource {
  readonly collection: string;
  readonly filter: Data;
  /** An old counter's last value, and its scope by path. Without `scope`, it has none that can be read. */
  read(counter: Data): { last: unknown; scope?: Data };
}

export function importSource(sequence: Sequence, options: ImportOptions): ImportSource {
  const tools = oneOf('mongoose-sequence', 'identitycounters', 'custom');
  const from = {
    ...tools,
    expected: `an iterable of { scope, period, last }, or ${tools.expected}`,
  };
  const check = (rules: Record<string, Rule>, required: readonly string[] = []): void => {
    checkArguments(sequence, options, {
      from,
      dryRun: aBoolean,
      collection: aCollectionName,
      ...rules,
    });
    const missing = required.find((name) => (options as Data)[name] === undefined);
    if (missing)
      throw sequenceError(
        'INVALID_ARGUMENT',
        sequence.name,
        `importing from 'custom' needs "${missing}". Give collection, id and valueField.`,
      );
  };
  switch (options?.from) {
    case 'mongoose-sequence':
      check({ id: aText });
      return mongooseSequence(options.id ?? sequence.path, options.collection ?? 'counters');
    case 'identitycounters':
      check({ model: aText });
      return identityCounters(sequence, options.model, options.collection ?? 'identitycounters');
    case 'custom':
      check({ id: anything, valueField: aPath }, ['collection', 'id', 'valueField']);
      return {
        collection: options.collection,
        filter: { _id: { $eq: options.id } },
        read: (counter) => ({ last: valueAt(counter, options.valueField.split('.')), scope: {} }),
      };
    default:
      throw sequenceError(
        'INVALID_ARGUMENT',
        sequence.name,
        problemWith('from', (options as Data | undefined)?.from, from) as string,
      );
  }
}

/** `{ id, reference_value, seq }`. The reference is keyed by dotted path, and holds a populated document whole. */
function mongooseSequence(id: string, collection: string): ImportSource {
  const read: ImportSource['read'] = ({ seq: last, reference_value: given }) => {
    const reference = given ?? {};
    if (!isPlainObject(reference)) return { last };
    const values = Object.entries(reference).map(([path, value]) => [
      path,
      (isPlainObject(value) ? value._id : undefined) ?? value,
    ]);
    return { last, scope: Object.fromEntries(values) };
  };
  return { collection, filter: { id }, read };
}

/** `{ model or modelName, field, count }`, and in one fork `groupingField`: the scope's value as text, or ''. */
function identityCounters(
  { model, path, scope }: Sequence,
  name: string | undefined,
  collection: string,
): ImportSource {
  const family = [model.modelName, model.baseModelName, ...Object.keys(model.discriminators ?? {})];
  const names = { $in: name ? [name] : family.filter(Boolean) };
  return {
    collection,
    filter: { field: path, $or: [{ model: names }, { modelName: names }] },
    read: ({ count: last, groupingField: group }) => {
      if (isBlank(group)) return { last, scope: {} };
      return { last, scope: scope.length === 1 ? { [scope[0].path]: group } : undefined };
    },
  };
}
