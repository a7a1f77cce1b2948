/**
 * Works out which upserts of a `bulkWrite` will insert, so that an upsert that matches uses no
 * number.
 *
 * A "key" is the list of values that an equality filter asks for, as JSON. This file reads which
 * keys are stored, and then follows the batch in memory. With only `{ key: 'a' }` stored:
 *
 *     upsert { key: 'a' }   match
 *     upsert { key: 'b' }   insert, so it gets a number
 *     upsert { key: 'b' }   match, since the one before has inserted it
 *     delete { key: 'a' }
 *     upsert { key: 'a' }   insert
 */
import { sequencesOfFamily } from '../../model/sequences';
import { dataOf } from '../../seams/documents';
import type { Data } from '../../support/data';
import { getOrCreate } from '../../support/maps';
import {
  documentFromFilter,
  isCombinable,
  looseJson,
  plainEqualitiesOf,
  UNKNOWN,
} from '../../syntax/filters';
import { predictedValueAt, type Prediction } from '../../syntax/prediction';
import { scopeJson } from '../../values/scope';
import { isUnacknowledged, type DriverCall } from '../common/call';
import { predictWrite } from '../update-steps/insert-plan';
import type { QueryWrite } from '../update-steps/query-write';
import { findValues } from './look-up';
import { mayChangeMatches, type BulkOperation } from './operations';

/**
 * What an upsert is expected to do. Besides `match` and `insert`, there are:
 *
 * - `at risk`: it matches, unless an earlier operation takes its match away.
 * - `likely insert`: it inserts, unless an earlier operation or a collation gives it a match.
 * - `unknown`: its filter was not looked up.
 */
export type Expectation = 'match' | 'at risk' | 'likely insert' | 'insert' | 'unknown';

/** What is known of the documents with one key, at some point of the batch. */
interface KeyState {
  /** `doubtful` means that an earlier operation may have added or removed such a document. */
  presence: 'present' | 'absent' | 'doubtful';
  /**
   * This is set if an operation that filters on other paths may remove these documents. For
   * example, `deleteMany { old: true }` may remove the one with `{ key: 'a' }`.
   *
   * `matched` means that such a filter found them before the batch, or that the server couldn't be
   * asked. `written` means that the batch writes them, so what such a filter finds is unknown.
   */
  exposure?: 'written' | 'matched';
}

/** With more filters than this, the server isn't asked which keys they match. */
const MOST_FILTERS_TO_ASK_ABOUT = 100;

/** Follows the keys of one set of paths, such as `['org', 'email']`, through the batch. */
class KeyTracker {
  /** The values that the upserts ask for, by key. */
  readonly wanted = new Map<string, unknown[]>();
  readonly #states = new Map<string, KeyState>();
  /** The keys that are or were present, as a collation might compare them. */
  readonly #looseKeys = new Set<string>();
  /**
   * The operations still to come that can take a match away, by a delete or a change of its key.
   */
  #removers = new Set<BulkOperation>();
  /** This turns false once a document may have a key that the tracker hasn't seen. */
  #knowsAllKeys = true;

  constructor(readonly paths: readonly string[]) {}

  /** Reads which wanted keys are stored. `earlier` are the operations before the last upsert. */
  async read(call: DriverCall, earlier: readonly BulkOperation[]): Promise<void> {
    for await (const values of findValues(call, this.paths, this.wanted.values())) {
      const keys = this.#registerKeys(values);
      for (const key of keys) this.#states.set(key, { presence: 'present' });
      // Only a collation makes the server find a value that nobody asked for.
      if (!keys.some((key) => this.wanted.has(key))) this.#knowsAllKeys = false;
    }
    this.#removers = new Set(
      earlier.filter((operation) => mayChangeMatches(operation, this.paths)),
    );
    await this.#readExposedKeys(call);
  }

  /** Finds the stored keys that may be removed by an operation whose filter is on other paths. */
  async #readExposedKeys(call: DriverCall): Promise<void> {
    const writes = [...this.#removers]
      .flatMap(({ write }) => write ?? [])
      .filter((write) => !this.#keyInFilter(write));
    if (writes.length === 0 || this.#states.size === 0) return;
    const canAsk =
      writes.length <= MOST_FILTERS_TO_ASK_ABOUT &&
      writes.every((write) => isCombinable(write) && !write.matching.collation);
    // If the server can't be asked, every stored key counts as matched.
    const anyFilter = canAsk ? { $or: writes.map(({ filter }) => filter) } : undefined;
    for await (const values of findValues(call, this.paths, this.wanted.values(), anyFilter)) {
      for (const key of combinationsOf(values).map(scopeJson)) {
        this.#stateOf(key).exposure = 'matched';
      }
    }
  }

  /** Tells what an upsert for these values does, after the operations that were followed so far. */
  expect(values: unknown[]): Expectation {
    const { presence } = this.#stateOf(scopeJson(values));
    if (presence === 'present') return 'match';
    if (presence === 'doubtful') return 'at risk';
    const isSurelyAbsent = this.#knowsAllKeys && !this.#looseKeys.has(looseJson(values));
    return isSurelyAbsent ? 'insert' : 'likely insert';
  }

  /**
   * Records what the next operation does to the keys: first the keys that it may take away, and
   * then the key that it may leave behind. For example, an update of `{ key: 'a' }` that sets `key`
   * to 'b' makes a stored 'a' doubtful, and an absent 'b' too.
   *
   * Only an upsert has an `expectation`. One that was looked up and changes no key leaves its key
   * present, whether it matches or inserts.
   */
  follow(operation: BulkOperation, expectation?: Expectation): void {
    const { kind, write } = operation;
    if (kind === 'insert') this.#recordDocument(dataOf(operation.root.data), true);
    if (!write) return;

    const isRemover = this.#removers.delete(operation);
    if (isRemover) this.#recordRemoval(write, kind === 'delete');
    if (kind === 'delete') return;
    const mayInsert = write.upsert && expectation !== 'match';
    if (!isRemover && !mayInsert) return;

    const after = predictWrite(write, documentFromFilter(write.filter));
    // An update may change one part of a key, and leave a stored value that wasn't read in another.
    const leavesUnreadKey =
      isRemover && !write.replacement && this.#valuesIn(after).includes(undefined);
    if (leavesUnreadKey) this.#knowsAllKeys = false;
    const wasLookedUp = expectation !== undefined && expectation !== 'unknown';
    const isCertain = expectation === 'insert' || (wasLookedUp && !isRemover);
    this.#recordDocument(after, isCertain);
  }

  /** Records that a write may delete its matches, or give them another key. */
  #recordRemoval(write: QueryWrite, isDelete: boolean): void {
    const key = this.#keyInFilter(write);
    if (key) {
      markRemoved(this.#stateOf(key), isDelete);
      return;
    }
    // The removers' filters were looked up together, so it isn't known which of them matched a key.
    // A matched key counts as gone only if this is a deleteMany, no remover follows it, and no key
    // is doubtful yet. Otherwise it becomes doubtful.
    const states = [...this.#states.values()];
    const isOnlyRemover =
      this.#removers.size === 0 && states.every(({ presence }) => presence !== 'doubtful');
    const deletesAllMatched = isDelete && write.many && isOnlyRemover;
    for (const state of states) {
      if (state.exposure) markRemoved(state, deletesAllMatched && state.exposure === 'matched');
    }
  }

  /** Records that this document exists from now on. Without `isCertain`, it only may. */
  #recordDocument(document: Prediction, isCertain: boolean): void {
    const values = this.#valuesIn(document);
    if (values.includes(UNKNOWN)) {
      this.#knowsAllKeys = false;
      return;
    }
    for (const key of this.#registerKeys(values)) {
      const state = this.#stateOf(key);
      if (isCertain) state.presence = 'present';
      else if (state.presence === 'absent') state.presence = 'doubtful';
      state.exposure = 'written';
    }
  }

  #stateOf(key: string): KeyState {
    return getOrCreate(this.#states, key, () => ({ presence: 'absent' }));
  }

  /** Gives the keys that find a document with these values, and remembers their loose forms. */
  #registerKeys(values: readonly unknown[]): string[] {
    const combinations = combinationsOf(values);
    for (const combination of combinations) this.#looseKeys.add(looseJson(combination));
    return combinations.map(scopeJson);
  }

  #valuesIn(document: Prediction): unknown[] {
    return this.paths.map((path) => predictedValueAt(document, path.split('.')));
  }

  /** Gives the key that the write's filter asks for, if it names exactly this tracker's paths. */
  #keyInFilter({ filter, matching }: QueryWrite): string | undefined {
    const equalities = matching.collation ? undefined : plainEqualitiesOf(filter);
    const hasSamePaths =
      equalities?.size === this.paths.length && this.paths.every((path) => equalities.has(path));
    return hasSamePaths ? scopeJson(this.paths.map((path) => equalities.get(path))) : undefined;
  }
}

function markRemoved(state: KeyState, isCertain: boolean): void {
  if (isCertain) state.presence = 'absent';
  else if (state.presence === 'present') state.presence = 'doubtful';
}

/**
 * Gives an expectation for each upsert that has no document in `matches`. `operations` are in the
 * server's order.
 */
export async function expectOutcomes(
  call: DriverCall,
  operations: readonly BulkOperation[],
  matches: Map<QueryWrite, Data | null>,
): Promise<Map<QueryWrite, Expectation>> {
  const { trackers, questions, lastIndex } = trackUpserts(call, operations, matches);
  for (const tracker of trackers) await tracker.read(call, operations.slice(0, lastIndex));

  const expectations = new Map<QueryWrite, Expectation>();
  for (const [index, operation] of operations.entries()) {
    const { write } = operation;
    const expectation = write && questions.get(write)?.();
    if (write && expectation) expectations.set(write, expectation);
    if (index >= lastIndex) continue;
    for (const tracker of trackers) tracker.follow(operation, expectation);
  }
  return expectations;
}

interface TrackedUpserts {
  readonly trackers: readonly KeyTracker[];
  /** Each upsert has a function that gives its expectation, once the batch is followed up to it. */
  readonly questions: Map<QueryWrite, () => Expectation>;
  /**
   * The index of the last upsert that a tracker answers for. What comes after it doesn't matter.
   */
  readonly lastIndex: number;
}

/** Makes one tracker for each set of paths that the upserts filter on. */
function trackUpserts(
  call: DriverCall,
  operations: readonly BulkOperation[],
  matches: Map<QueryWrite, Data | null>,
): TrackedUpserts {
  const trackers = new Map<string, KeyTracker>();
  const questions = new Map<QueryWrite, () => Expectation>();
  const canLookUp = !isUnacknowledged(call) && !call.model.schema.get('collation');
  const isIdNumbered = sequencesOfFamily(call.model).some(({ path }) => path === '_id');
  let lastIndex = 0;
  for (const [index, { write }] of operations.entries()) {
    if (!write?.upsert || matches.get(write)) continue;
    const equalities = canLookUp && !write.matching.collation && plainEqualitiesOf(write.filter);
    // An upsert that is expected to match gets no number, and is numbered afterwards if it inserts
    // after all. A stored _id can't be changed, so an upsert that may need one isn't looked up.
    if (!equalities || (isIdNumbered && !equalities.has('_id'))) {
      questions.set(write, () => 'unknown');
      continue;
    }
    const paths = [...equalities.keys()].sort();
    const tracker = getOrCreate(trackers, JSON.stringify(paths), () => new KeyTracker(paths));
    const values = paths.map((path) => equalities.get(path));
    tracker.wanted.set(scopeJson(values), values);
    questions.set(write, () => tracker.expect(values));
    lastIndex = index;
  }
  return { trackers: [...trackers.values()], questions, lastIndex };
}

/**
 * Lists the filter values that find a document with these values. A stored array is found by itself
 * and by each element, so `['a', [1, 2]]` gives `['a', [1, 2]]`, `['a', 1]` and `['a', 2]`.
 */
function combinationsOf(values: readonly unknown[]): unknown[][] {
  let combinations: unknown[][] = [[]];
  for (const value of values) {
    const choices = Array.isArray(value) ? [value, ...value.flat()] : [value];
    combinations = combinations.flatMap((start) => choices.map((choice) => [...start, choice]));
  }
  return combinations;
}
