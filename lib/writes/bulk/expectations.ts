/** Works out which upserts of a `bulkWrite` will insert, so that a match uses no number. */
import { sequencesOfFamily } from '../../schema/sequences';
import { dataOf } from '../../seams/documents';
import { scopeJson } from '../../sequence/scope';
import { getOrCreate } from '../../support/batches';
import type { Data } from '../../support/data';
import { isUnacknowledged, type Call } from '../call';
import { baseOf, looseJson, plainEqualitiesOf, UNKNOWN } from '../upserts/filters';
import { predictWrite } from '../upserts/insert-plan';
import { lookUp, type Prediction } from '../upserts/prediction';
import type { Write } from '../upserts/write';
import { disturbs, type Entry } from './entries';
import { findValues, isCombinable } from './look-up';

/**
 * `at risk`: it matches, unless an earlier operation takes its match away. `likely insert`: it
 * misses, unless an earlier operation or a collation gives it one. `unknown`: it wasn't looked up.
 */
export type Expectation = 'match' | 'at risk' | 'likely insert' | 'insert' | 'unknown';

/** Follows, through the batch, the equality filters that name the same paths. */
class Outlook {
  /** The values that filters ask for, by their JSON. */
  readonly wanted = new Map<string, unknown[]>();
  readonly #present = new Set<string>();
  readonly #atRisk = new Set<string>();
  readonly #loosely = new Set<string>();
  /** What the batch itself has written. */
  readonly #written = new Set<string>();
  /** The stored values that other operations of the batch reach. */
  readonly #reached = new Set<string>();
  #removers: Entry[] = [];
  #isExact = true;

  constructor(readonly paths: readonly string[]) {}

  async read(call: Call, earlier: readonly Entry[]): Promise<void> {
    for await (const values of findValues(call, this.paths, this.wanted.values())) {
      // Only a collation makes the server find a value that nobody asked for.
      if (!this.#add(values).some((json) => this.wanted.has(json))) this.#isExact = false;
    }
    this.#removers = earlier.filter((entry) => disturbs(entry, this.paths));
    const others = this.#removers
      .map(({ write, deletes }) => (write ?? deletes)!)
      .filter((write) => !this.#jsonOf(write));
    if (others.length === 0 || this.#present.size === 0) return;
    const canAsk =
      others.length <= 100 &&
      others.every((write) => isCombinable(write) && !write.matching.collation);
    const also = canAsk ? { $or: others.map(({ filter }) => filter) } : undefined;
    for await (const values of findValues(call, this.paths, this.wanted.values(), also)) {
      for (const combination of combinationsOf(values)) this.#reached.add(scopeJson(combination));
    }
  }

  expect(values: unknown[]): Expectation {
    const json = scopeJson(values);
    if (this.#present.has(json)) return this.#atRisk.has(json) ? 'at risk' : 'match';
    return this.#isExact && !this.#loosely.has(looseJson(values)) ? 'insert' : 'likely insert';
  }

  /** Takes in what an operation does. `expectation` is its own, if it has one. */
  follow(entry: Entry, expectation?: Expectation): void {
    const { inserted, write, deletes } = entry;
    const isRemover = this.#removers[0] === entry;
    if (isRemover) this.#remove((write ?? deletes)!, deletes !== undefined);
    if (inserted) this.#write(dataOf(inserted.data), true);
    if (!write || (!isRemover && (!write.upsert || expectation === 'match'))) return;
    const after = predictWrite(write, baseOf(write.filter));
    const isCertain =
      expectation === 'insert' ||
      (expectation !== undefined && expectation !== 'unknown' && !isRemover);
    const isBlind = isRemover && !write.replacement && this.#valuesIn(after).includes(undefined);
    if (isBlind) this.#isExact = false;
    this.#write(after, isCertain);
  }

  #remove(write: Write, isDelete: boolean): void {
    this.#removers.shift();
    const json = this.#jsonOf(write);
    const isOnlyRemover = this.#removers.length === 0 && this.#atRisk.size === 0;
    for (const one of json ? [json] : [...this.#reached, ...this.#written]) {
      // What is deleted by its own key, or by the one deleteMany, is gone.
      const isGone = isDelete && (json || (write.many && isOnlyRemover && !this.#written.has(one)));
      if (isGone) this.#present.delete(one);
      else this.#atRisk.add(one);
    }
  }

  #write(document: Prediction, isCertain: boolean): void {
    const values = this.#valuesIn(document);
    if (values.includes(UNKNOWN)) return void (this.#isExact = false);
    const before = new Set(
      combinationsOf(values)
        .map(scopeJson)
        .filter((json) => this.#present.has(json)),
    );
    for (const json of this.#add(values)) {
      if (isCertain) this.#atRisk.delete(json);
      else if (!before.has(json)) this.#atRisk.add(json);
      this.#written.add(json);
    }
  }

  #add(values: readonly unknown[]): string[] {
    return combinationsOf(values).map((combination) => {
      this.#loosely.add(looseJson(combination));
      this.#present.add(scopeJson(combination));
      return scopeJson(combination);
    });
  }

  #valuesIn(document: Prediction): unknown[] {
    return this.paths.map((path) => lookUp(document, path.split('.')));
  }

  /** The JSON of a filter that names exactly these paths. */
  #jsonOf({ filter, matching }: Write): string | undefined {
    const equalities = matching.collation ? undefined : plainEqualitiesOf(filter);
    const isOwn =
      equalities?.size === this.paths.length && this.paths.every((path) => equalities.has(path));
    return isOwn ? scopeJson(this.paths.map((path) => equalities.get(path))) : undefined;
  }
}

/** For each upsert whose match has not been read. `entries` are in the server's order. */
export async function expectOutcomes(
  call: Call,
  entries: readonly Entry[],
  matches: Map<Write, Data | null>,
): Promise<Map<Write, Expectation>> {
  const outlooks = new Map<string, Outlook>();
  const lookUps = new Map<Write, () => Expectation>();
  const canLookUp = !isUnacknowledged(call) && !call.model.schema.get('collation');
  const numbersId = sequencesOfFamily(call.model).some(({ path }) => path === '_id');
  let last = 0;
  entries.forEach(({ write }, index) => {
    if (!write || matches.get(write) || !write.upsert) return;
    const equalities = canLookUp && !write.matching.collation && plainEqualitiesOf(write.filter);
    // An _id can't be filled in afterwards, should the match vanish.
    if (!equalities || (numbersId && !equalities.has('_id')))
      return void lookUps.set(write, () => 'unknown');
    const paths = [...equalities.keys()].sort();
    const outlook = getOrCreate(outlooks, JSON.stringify(paths), () => new Outlook(paths));
    const values = paths.map((path) => equalities.get(path));
    outlook.wanted.set(scopeJson(values), values);
    lookUps.set(write, () => outlook.expect(values));
    last = index;
  });
  for (const outlook of outlooks.values()) await outlook.read(call, entries.slice(0, last));

  const expectations = new Map<Write, Expectation>();
  entries.forEach((entry, index) => {
    const expectation = entry.write && lookUps.get(entry.write)?.();
    if (expectation) expectations.set(entry.write!, expectation);
    if (index < last) for (const outlook of outlooks.values()) outlook.follow(entry, expectation);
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
