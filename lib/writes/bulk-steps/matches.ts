/**
 * Reads the matches of a `bulkWrite`, and tells which of them can't be trusted.
 *
 * All matches are read before the batch is sent, so an earlier operation can change what a later
 * one meets. The later write would then carry the numbers of the wrong document:
 *
 *     deleteOne  { key: 'a' }
 *     replaceOne { key: 'a' }   loses the match that was read
 *     insertOne  { key: 'b' }
 *     replaceOne { key: 'b' }   gains a match, though the read found none
 */
import { sequenceError, type SequenceError } from '../../errors';
import { sequenceNameOf } from '../../model/sequences';
import { lacksNumber } from '../../numbering/decide';
import { valueIn, type Slot } from '../../numbering/slot';
import { slotsOf } from '../../numbering/walk';
import type { Data } from '../../support/data';
import { getOrCreate } from '../../support/maps';
import {
  documentFromFilter,
  looseJson,
  pathsInFilter,
  plainEqualitiesOf,
  UNKNOWN,
} from '../../syntax/filters';
import { predictedValueAt } from '../../syntax/prediction';
import { scopeJson } from '../../values/scope';
import { isBlank } from '../../values/values';
import type { DriverCall } from '../common/call';
import { predictWrite } from '../update-steps/insert-plan';
import type { QueryWrite } from '../update-steps/query-write';
import { findMatches, findMatchingIds } from './look-up';
import { mayChangeMatches, type BulkOperation } from './operations';

/**
 * Gives each write that must read its match that document. It gives null if there is none, and for
 * an `updateMany`, whose matches are not read.
 */
export async function readMatches(
  call: DriverCall,
  operations: readonly BulkOperation[],
): Promise<Map<QueryWrite, Data | null>> {
  const writes = operations.flatMap(({ kind, write }) =>
    kind === 'update' && write.needs?.mustReadMatch ? write : [],
  );
  const singleWrites = writes.filter(({ many }) => !many);
  const found = await findMatches(call, singleWrites);
  return new Map(writes.map((write) => [write, found.get(write) ?? null]));
}

/** A write whose match has been read, and its place in the batch. */
interface Reader {
  readonly write: QueryWrite;
  readonly index: number;
}

/**
 * Finds the writes whose match an earlier operation may delete, or change so that it no longer fits
 * the filter. `operations` are in the server's order.
 */
export async function writesLosingMatch(
  call: DriverCall,
  operations: readonly BulkOperation[],
  matches: Map<QueryWrite, Data | null>,
): Promise<Set<QueryWrite>> {
  const losing = new Set<QueryWrite>();
  const matchIds = [...matches.values()].flatMap((match) => (match ? [match._id] : []));
  for (const [pathsJson, readersById] of groupReaders(operations, matches)) {
    const readers = [...readersById.values()].flat();
    const lastIndex = readers.reduce((highest, { index }) => Math.max(highest, index), 0);
    const changers = writesChanging(JSON.parse(pathsJson), operations.slice(0, lastIndex));
    const unreadChangers = [...changers.keys()].filter((write) => !matches.get(write));
    const idsByChanger = await findMatchingIds(call, unreadChangers, matchIds);
    for (const [changer, changerIndex] of changers) {
      const match = matches.get(changer);
      const changedIds = match ? [match._id] : (idsByChanger.get(changer) ?? []);
      const affected = changedIds.flatMap((id) => readersById.get(scopeJson(id)) ?? []);
      for (const { write, index } of affected) {
        if (index > changerIndex) losing.add(write);
      }
    }
  }
  return losing;
}

/** Groups the writes that have a match by their filter's paths, and then by the match's `_id`. */
function groupReaders(
  operations: readonly BulkOperation[],
  matches: Map<QueryWrite, Data | null>,
): Map<string, Map<string, Reader[]>> {
  const readersByPaths = new Map<string, Map<string, Reader[]>>();
  for (const [index, { write }] of operations.entries()) {
    const match = write && matches.get(write);
    if (!match) continue;
    const pathsJson = JSON.stringify([...new Set(pathsInFilter(write.filter))].sort());
    const readersById = getOrCreate(readersByPaths, pathsJson, () => new Map());
    getOrCreate(readersById, scopeJson(match._id), () => []).push({ write, index });
  }
  return readersByPaths;
}

/** Gives the writes that may change what a filter on these paths matches, each with its index. */
function writesChanging(
  paths: readonly string[],
  operations: readonly BulkOperation[],
): Map<QueryWrite, number> {
  const changers = new Map<QueryWrite, number>();
  for (const [index, operation] of operations.entries()) {
    if (operation.write && mayChangeMatches(operation, paths)) changers.set(operation.write, index);
  }
  return changers;
}

/** Collects the values that operations of the batch may have written at some paths. */
class WrittenValues {
  /** This is undefined until a document is added. */
  #valuesByPath?: Map<string, Set<string>>;

  constructor(private readonly paths: readonly string[]) {}

  /** With `keepsStored`, a path that the document lacks may still have its stored value. */
  add(document: unknown, keepsStored: boolean): void {
    this.#valuesByPath ??= new Map();
    for (const path of this.paths) {
      const value = predictedValueAt(document, path.split('.'));
      // A missing _id is generated, and a dotted path may lead through an array.
      const mayBeAnything =
        value === undefined
          ? keepsStored || path === '_id' || path.includes('.')
          : value === UNKNOWN || Array.isArray(value);
      const values = getOrCreate(this.#valuesByPath, path, () => new Set());
      values.add(mayBeAnything ? ANY_VALUE : looseJson(value));
    }
  }

  /** Whether the write's filter may match one of the documents that were added. */
  mayMatch({ filter }: QueryWrite): boolean {
    const valuesByPath = this.#valuesByPath;
    if (!valuesByPath) return false;
    const equalities = [...(plainEqualitiesOf(filter) ?? [])];
    return equalities.every(([path, value]) =>
      [ANY_VALUE, looseJson(value)].some((json) => valuesByPath.get(path)?.has(json)),
    );
  }
}

/** This stands for a value that isn't known. No value has the empty string as its JSON. */
const ANY_VALUE = '';

/**
 * Finds the writes in `matches` that may meet a document which the read didn't find, because an
 * earlier operation inserts it or makes it fit the filter.
 *
 * Such a write gets `draft` if the document can only come from an `insertOne` that stores no number
 * at a nested path, such as `meta.no`. It may have a top-level number. Setting all of `meta` erases
 * nothing in that document. Any other such write gets `any`.
 */
export function writesGainingMatch(
  operations: readonly BulkOperation[],
  matches: Map<QueryWrite, Data | null>,
): Map<QueryWrite, 'draft' | 'any'> {
  const gaining = new Map<QueryWrite, 'draft' | 'any'>();
  if (matches.size === 0) return gaining;
  const paths = [...new Set([...matches.keys()].flatMap(({ filter }) => pathsInFilter(filter)))];
  const updated = new WrittenValues(paths);
  const inserted = new WrittenValues(paths);
  const insertedDrafts = new WrittenValues(paths);

  for (const operation of operations) {
    const { kind, write } = operation;
    if (kind === 'insert') {
      const values = slotsOf(operation.root).every(hasNoNestedNumber) ? insertedDrafts : inserted;
      values.add(operation.root.data, false);
    }
    if (!write || kind === 'delete') continue;

    const match = matches.get(write);
    const isOnlyPossibleMatch = match && plainEqualitiesOf(write.filter)?.has('_id');
    if (matches.has(write) && !isOnlyPossibleMatch) {
      if (updated.mayMatch(write) || (!match && inserted.mayMatch(write)))
        gaining.set(write, 'any');
      else if (!match && insertedDrafts.mayMatch(write)) gaining.set(write, 'draft');
    }

    const predicted = (): unknown => predictWrite(write, documentFromFilter(write.filter));
    if (mayChangeMatches(operation, paths)) updated.add(predicted(), !write.replacement);
    else if (write.upsert && !match) inserted.add(predicted(), false);
  }
  return gaining;
}

/** A number at a path such as `meta.no` would be erased by an update that sets all of `meta`. */
function hasNoNestedNumber(slot: Slot): boolean {
  const isNested = slot.sequence.writtenPaths.some(({ path }) => path.includes('.'));
  return !isNested || (isBlank(valueIn(slot)) && !lacksNumber(slot));
}

/** The error for a write that needs its match, when that match can't be known in advance. */
export function dependsOnEarlier({ model }: DriverCall, cause?: unknown): SequenceError {
  return sequenceError(
    'UNSUPPORTED',
    sequenceNameOf(model),
    'an operation of this bulkWrite must keep the numbers of the document that it matches, and an earlier ' +
      'operation may change which document that is. Send those operations in separate calls.',
    cause,
  );
}
