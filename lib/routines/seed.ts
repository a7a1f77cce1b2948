import { runCommand } from '../counter/command';
import type { CounterValue } from '../counter/counter';
import { raiseCounters } from '../counter/raise';
import { readCounters } from '../counter/store';
import { sequenceError } from '../errors';
import type { InvalidSettings } from '../features/settings/variants';
import type { Sequence } from '../schema/sequences';
import type { Untyped } from '../seams/types';
import { isSameValue, type CounterId } from '../sequence/scope';
import { furthest, isPast, lastCovering } from '../sequence/steps';
import { reportedNumber, scopeTexts } from '../sequence/values';
import { summarize } from '../stored/highest';
import { counterIdFrom, IS_UNREADABLE } from '../stored/reading';
import {
  summariesOf,
  summaryStage,
  SUSPECT,
  UNNUMBERED_COUNT,
  warnIfStoredAsText,
  warnIfUnreadable,
  type Summary,
} from '../stored/summaries';
import { inBatches } from '../support/batches';
import { aBoolean, anObject, aSignal } from '../support/rules';
import { counterValues, idOf, isCurrent, storedCounters } from './list';
import { aggregateRows, allRows, SAMPLE_SIZE } from './rows';
import { scopeGroupsOf, type ScopeGroup } from './scope-groups';
import { filterFrom, type Filter, type Where } from './where';

/** The options of `seed`. */
export interface SeedOptions {
  /** Seed only the scopes that have these values. It may name only some of the scope paths. */
  scope?: Where['scope'];
  /** Report what would be raised, and write nothing. */
  dryRun?: boolean;
  /** Stops the run, which then rejects with the signal's reason. It is safe to run again. */
  signal?: AbortSignal;
}

/** What `seed` found and did. */
export interface SeedResult {
  /** Counters that stored values belong to. */
  counters: number;
  /** Those of them that were moved or created. */
  raised: number;
  /** The highest number of any counter, or null if none is stored. */
  highest: number | bigint | null;
  /** Values that could not be read as numbers of this sequence. */
  skipped: number;
  /** The `_id`s of some documents with such values. */
  skippedSamples: unknown[];
}

export async function seed(sequence: Sequence, options: SeedOptions = {}): Promise<SeedResult> {
  const filter = filterFrom(sequence, options, {
    scope: anObject,
    dryRun: aBoolean,
    signal: aSignal,
  });
  if (sequence.definition.steps.cycle) {
    throw sequenceError(
      'UNSUPPORTED',
      sequence.name,
      'values of a "cycle" repeat, so the highest says nothing. Use restart({ at }).',
    );
  }
  return new Seeding(sequence, { ...options, filter, takesSamples: true }).run();
}

interface SeedingOptions extends SeedOptions {
  readonly filter?: Filter;
  readonly takesSamples?: boolean;
  readonly skipsInvalid?: boolean;
  /**
   * Also creates the counters that unnumbered documents will draw from. Otherwise each batch of a
   * backfill would search the collection for the values of its new scopes.
   */
  readonly isForBackfill?: boolean;
}

/** The seeding that another routine begins with. That routine reports invalid settings itself. */
export async function seedFirst(sequence: Sequence, options: SeedingOptions = {}): Promise<void> {
  if (!sequence.definition.steps.cycle)
    await new Seeding(sequence, { ...options, skipsInvalid: true }).run();
}

/** Beyond this many scopes that were read from values, comparing each pair costs more than it saves. */
const MOST_COMPARED = 1000;

class Seeding {
  readonly #result: SeedResult = {
    counters: 0,
    raised: 0,
    highest: null,
    skipped: 0,
    skippedSamples: [],
  };
  #highest?: bigint;
  /** Each batch waits for the next, so that the last write can also mend the counters that have no values. */
  #pending: CounterValue[] = [];

  constructor(
    private readonly sequence: Sequence,
    private readonly options: SeedingOptions,
  ) {}

  async run(): Promise<SeedResult> {
    const { sequence, options } = this;
    let invalid: InvalidSettings | undefined;
    const onInvalid = (_: unknown, error: InvalidSettings): unknown => (invalid ??= error);
    for await (const group of scopeGroupsOf(sequence, options.filter, {
      byPeriod: true,
      onInvalid,
    })) {
      const inferred = await this.#seed(group);
      if (!options.dryRun && inferred.length > 0) await this.#seedEachScope(group, inferred);
    }
    const isWhole = !invalid && !options.filter?.scope.some((value) => value !== undefined);
    await this.#flush(isWhole);
    if (invalid && !options.skipsInvalid) throw invalid;
    return {
      ...this.#result,
      highest:
        this.#highest === undefined ? null : reportedNumber(sequence.definition, this.#highest),
    };
  }

  /** Gives the scopes that were read from the values of documents which lack a scope path. */
  async #seed(scopes: ScopeGroup): Promise<(readonly unknown[])[]> {
    const { sequence } = scopes;
    const { signal, isForBackfill, takesSamples } = this.options;
    const result = this.#result;
    const skippedBefore = result.skipped;
    const pipeline = [
      // Carrying each `_id` along would cost a fifth of the time.
      ...scopes.stages(true, { _id: '$$REMOVE' }),
      summaryStage(sequence, isForBackfill ? { ...UNNUMBERED_COUNT, ...SUSPECT } : {}),
    ];
    const inferred: (readonly unknown[])[] = [];
    for await (const groups of inBatches(aggregateRows<Untyped>(sequence, pipeline, { signal }))) {
      const summaries = groups.flatMap((group) => {
        result.skipped += Number(group.unreadable);
        if (group.isInferred && inferred.length <= MOST_COMPARED)
          inferred.push(counterIdFrom(sequence, group._id).scope);
        warnIfStoredAsText(sequence, group);
        if (isForBackfill) warnIfUnreadable(sequence, group);
        return summariesOf(sequence, group).filter(
          ({ highest }, index) =>
            highest !== undefined || (index === 0 && Number(group.unnumbered)),
        );
      });
      result.counters += await this.#raise(sequence, summaries);
    }
    const room = SAMPLE_SIZE - result.skippedSamples.length;
    if (takesSamples && room > 0 && result.skipped > skippedBefore) {
      const stages = [
        ...scopes.stages(false),
        { $match: { $expr: IS_UNREADABLE } },
        { $limit: room },
        { $project: { _id: 1 } },
      ];
      result.skippedSamples.push(
        ...(await allRows<Untyped>(sequence, stages, signal)).map(({ _id }) => _id),
      );
    }
    return inferred;
  }

  /** A value that shows its scope may fit several, in another case or cut at another place. */
  async #seedEachScope(
    scopes: ScopeGroup,
    inferred: readonly (readonly unknown[])[],
  ): Promise<void> {
    const { sequence } = scopes;
    const texts = inferred.map((scope) => scopeTexts(scope).map((text) => text.toLowerCase()));
    const mayShareValues = ({ scope }: CounterId): boolean => {
      const own = scopeTexts(scope).map((text) => text.toLowerCase());
      const overlaps = (other: string[]): boolean =>
        own.length > 1 || other[0].includes(own[0]) || own[0].includes(other[0]);
      return (
        inferred.length > MOST_COMPARED ||
        sequence.definition.alsoRead.length > 0 ||
        texts.some((other, index) => overlaps(other) && !isSameValue(inferred[index], scope))
      );
    };
    await this.#flush(false);
    for await (const counters of inBatches(storedCounters(sequence))) {
      this.options.signal?.throwIfAborted();
      const ids = counters
        .filter((name) => isCurrent(sequence, name))
        .map((name) => idOf(sequence, name))
        .filter((id) => scopes.has(id) && mayShareValues(id));
      await this.#raise(sequence, await summarize(sequence, ids, {}));
    }
  }

  /** Gives how many counters the summaries are of. */
  async #raise(sequence: Sequence, summaries: readonly Summary[]): Promise<number> {
    const { steps } = sequence.definition;
    for (const { highest } of summaries)
      if (highest !== undefined) this.#highest = furthest(steps, highest, this.#highest);
    const lasts = summaries.map(({ id, highest }) => ({ id, last: lastCovering(steps, highest) }));
    await this.#flush(false);
    this.#pending = await counterValues(sequence, lasts, { isReadOnly: true });
    return this.#pending.length;
  }

  async #flush(mendsRest: boolean): Promise<void> {
    const values = this.#pending.splice(0);
    if (!this.options.dryRun) {
      this.#result.raised += await raiseCounters(values, mendsRest ? this.sequence : undefined);
    } else if (values.length > 0) {
      const counters = values.map(({ counter }) => counter);
      const { sequence } = counters[0];
      const stored = await runCommand(sequence, undefined, (command) =>
        readCounters(counters, command),
      );
      this.#result.raised += values.filter(({ counter, last }) => {
        const own = stored.get(counter.key)?.last;
        return own === undefined || isPast(sequence.definition.steps, last, own);
      }).length;
    }
  }
}
