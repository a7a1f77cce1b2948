/**
 * Works out which upserts of a `bulkWrite` will insert, so that a match uses no number. It reads
 * the stored keys once, and then follows the batch. With only `{ key: 'a' }` stored:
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
 * `at risk`: it matches, unless an earlier operation takes its match away. `likely insert`: it
 * misses, unless an earlier operation or a collation gives it one. `unknown`: it wasn't looked up.
 */
export type Expectation = 'match' | 'at risk' | 'likely insert' | 'insert' | 'unknown';

/** What is known of the documents with one key. `doubtful`: they are there, unless an earlier operation has changed them. */
interface Known {
  presence: 'present' | 'absent' | 'doubtful';
  /** Who else can reach them: the batch has `written` them, or one of its other filters `matches` them. */
  reach?: 'written' | 'matches';
}

/** Follows, through the batch, the equality filters that name the same paths. A key is the JSON of their values. */
class KeyTracker {
  /** The values that filters ask for, by key. */
  readonly wanted = new Map<string, unknown[]>();
  readonly #known = new Map<string, Known>();
  /** The keys that are or were present, as a collation might compare them. */
  readonly #loosely = new Set<string>();
  /** The operations still to come that can take a match away. */
  #removers = new Set<BulkOperation>();
  /** False once a document may have a key that is not known. */
  #isExact = true;

  constructor(readonly paths: readonly string[]) {}

  async read(call: DriverCall, earlier: readonly BulkOperation[]): Promise<void> {
    for await (const values of findValues(call, this.paths, this.wanted.values())) {
      const keys = this.#keysOf(values);
      for (const key of keys) this.#known.set(key, { presence: 'present' });
      // Only a collation makes the server find a value that nobody asked for.
      if (!keys.some((key) => this.wanted.has(key))) this.#isExact = false;
    }
    this.#removers = new Set(earlier.filter((operation) => mayChangeMatches(operation, this.paths)));
    const others = [...this.#removers]
      .map(({ write }) => write!)
      .filter((write) => !this.#keyIn(write));
    if (others.length === 0 || this.#known.size === 0) return;
    const canAsk =
      others.length <= 100 &&
      others.every((write) => isCombinable(write) && !write.matching.collation);
    const also = canAsk ? { $or: others.map(({ filter }) => filter) } : undefined;
    for await (const values of findValues(call, this.paths, this.wanted.values(), also)) {
      for (const key of combinationsOf(values).map(scopeJson)) this.#of(key).reach = 'matches';
    }
  }

  expect(values: unknown[]): Expectation {
    const { presence } = this.#of(scopeJson(values));
    if (presence !== 'absent') return presence === 'present' ? 'match' : 'at risk';
    return this.#isExact && !this.#loosely.has(looseJson(values)) ? 'insert' : 'likely insert';
  }

  /** Takes in what an operation does. `expectation` is its own, if it has one. */
  follow(operation: BulkOperation, expectation?: Expectation): void {
    const { kind, write } = operation;
    const isRemover = this.#removers.delete(operation);
    if (isRemover) this.#remove(write!, kind === 'delete');
    if (kind === 'insert') this.#write(dataOf(operation.root.data), true);
    if (!write || kind === 'delete' || (!isRemover && (!write.upsert || expectation === 'match')))
      return;
    const after = predictWrite(write, documentFromFilter(write.filter));
    const isCertain =
      expectation === 'insert' ||
      (expectation !== undefined && expectation !== 'unknown' && !isRemover);
    const isBlind = isRemover && !write.replacement && this.#valuesIn(after).includes(undefined);
    if (isBlind) this.#isExact = false;
    this.#write(after, isCertain);
  }

  #remove(write: QueryWrite, isDelete: boolean): void {
    const key = this.#keyIn(write);
    const all = key ? [] : [...this.#known.values()];
    const isOnlyRemover =
      this.#removers.size === 0 && all.every(({ presence }) => presence !== 'doubtful');
    for (const known of key ? [this.#of(key)] : all.filter(({ reach }) => reach)) {
      // What is deleted by its own key, or by the one deleteMany, is gone.
      const isGone =
        isDelete && (key || (write.many && isOnlyRemover && known.reach !== 'written'));
      known.presence = isGone || known.presence === 'absent' ? 'absent' : 'doubtful';
    }
  }

  #write(document: Prediction, isCertain: boolean): void {
    const values = this.#valuesIn(document);
    if (values.includes(UNKNOWN)) return void (this.#isExact = false);
    for (const known of this.#keysOf(values).map((key) => this.#of(key))) {
      if (isCertain) known.presence = 'present';
      else if (known.presence === 'absent') known.presence = 'doubtful';
      known.reach = 'written';
    }
  }

  #of(key: string): Known {
    return getOrCreate(this.#known, key, () => ({ presence: 'absent' }));
  }

  #keysOf(values: readonly unknown[]): string[] {
    const combinations = combinationsOf(values);
    for (const combination of combinations) this.#loosely.add(looseJson(combination));
    return combinations.map(scopeJson);
  }

  #valuesIn(document: Prediction): unknown[] {
    return this.paths.map((path) => predictedValueAt(document, path.split('.')));
  }

  /** The key of a filter that names exactly these paths. */
  #keyIn({ filter, matching }: QueryWrite): string | undefined {
    const equalities = matching.collation ? undefined : plainEqualitiesOf(filter);
    const isOwn =
      equalities?.size === this.paths.length && this.paths.every((path) => equalities.has(path));
    return isOwn ? scopeJson(this.paths.map((path) => equalities.get(path))) : undefined;
  }
}

/** For each upsert whose match has not been read. `operations` are in the server's order. */
export async function expectOutcomes(
  call: DriverCall,
  operations: readonly BulkOperation[],
  matches: Map<QueryWrite, Data | null>,
): Promise<Map<QueryWrite, Expectation>> {
  const trackers = new Map<string, KeyTracker>();
  const lookUps = new Map<QueryWrite, () => Expectation>();
  const canLookUp = !isUnacknowledged(call) && !call.model.schema.get('collation');
  const numbersId = sequencesOfFamily(call.model).some(({ path }) => path === '_id');
  let last = 0;
  operations.forEach(({ write }, index) => {
    if (!write || matches.get(write) || !write.upsert) return;
    const equalities = canLookUp && !write.matching.collation && plainEqualitiesOf(write.filter);
    // An _id can't be filled in afterwards, should the match vanish.
    if (!equalities || (numbersId && !equalities.has('_id')))
      return void lookUps.set(write, () => 'unknown');
    const paths = [...equalities.keys()].sort();
    const tracker = getOrCreate(trackers, JSON.stringify(paths), () => new KeyTracker(paths));
    const values = paths.map((path) => equalities.get(path));
    tracker.wanted.set(scopeJson(values), values);
    lookUps.set(write, () => tracker.expect(values));
    last = index;
  });
  for (const tracker of trackers.values()) await tracker.read(call, operations.slice(0, last));

  const expectations = new Map<QueryWrite, Expectation>();
  operations.forEach((operation, index) => {
    const expectation = operation.write && lookUps.get(operation.write)?.();
    if (expectation) expectations.set(operation.write!, expectation);
    if (index < last) for (const tracker of trackers.values()) tracker.follow(operation, expectation);
  });
  return expectations;
}

/** An array equals itself, and matches each of its elements too. */
function combinationsOf(values: readonly unknown[]): unknown[][] {
  return values.reduce<unknown[][]>(
    (combinations, value) => {
      const choices = Array.isArray(value) ? [value, ...value.flat()] : [value];
      return combinations.flatMap((combination) =>
        choices.map((choice) => [...combination, choice]),
      );
    },
    [[]],
  );
}
