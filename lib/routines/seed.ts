import { Allocator } from '../counter/allocator';
import { counterOf, sourceOf } from '../counter/counter-of';
import { sharedCounters } from '../counter/spellings';
import { READABLE, readCounters } from '../counter/store';
import { sequenceError } from '../errors';
import type { Sequence } from '../schema/sequences';
import type { Untyped } from '../seams/types';
import { furthest, isPast, lastCovering } from '../sequence/steps';
import { reportedNumber } from '../sequence/values';
import { summarize } from '../stored/highest';
import { IS_UNREADABLE } from '../stored/reading';
import {
  summariesOf,
  summaryStage,
  UNNUMBERED_COUNT,
  warnIfUnreadable,
  type Summary,
} from '../stored/summaries';
import { inBatches } from '../support/batches';
import { aBoolean, aSignal } from '../support/rules';
import { checkArguments } from './arguments';
import { idOf, isCurrent, list } from './list';
import { scopeGroupsOf, type ScopeGroup } from './scope-groups';
import { aggregateRows, allRows, SAMPLE_SIZE } from './rows';
import type { Filter } from './where';

/** The options of `seed`. */
export interface SeedOptions {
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
  checkArguments(sequence, options, { dryRun: aBoolean, signal: aSignal });
  if (sequence.definition.steps.cycle) {
    throw sequenceError(
      'UNSUPPORTED',
      sequence.name,
      'values of a "cycle" repeat, so the highest says nothing. Use restart({ at }).',
    );
  }
  return new Seeding(sequence, { ...options, takesSamples: true }).run();
}

interface SeedingOptions extends SeedOptions {
  readonly filter?: Filter;
  readonly takesSamples?: boolean;
  /**
   * Also creates the counters that unnumbered documents will draw from. Otherwise each batch of a
   * backfill would search the collection for the values of its new scopes.
   */
  readonly isForBackfill?: boolean;
}

/** The seeding that another routine begins with. */
export async function seedFirst(sequence: Sequence, options: SeedingOptions = {}): Promise<void> {
  if (!sequence.definition.steps.cycle) await new Seeding(sequence, options).run();
}

class Seeding {
  readonly #result: SeedResult = {
    counters: 0,
    raised: 0,
    highest: null,
    skipped: 0,
    skippedSamples: [],
  };
  #highest?: bigint;
  /** Each batch waits for the next, so that the last write can also mend counters that have no values. */
  #pending?: { sequence: Sequence; lasts: Map<string, bigint> };

  constructor(
    private readonly sequence: Sequence,
    private readonly options: SeedingOptions,
  ) {}

  async run(): Promise<SeedResult> {
    const { sequence, options } = this;
    const inferring: ScopeGroup[] = [];
    for await (const part of scopeGroupsOf(sequence, options.filter))
      if (await this.#seed(part)) inferring.push(part);
    await this.#flush(!options.filter);
    for (const part of inferring) await this.#seedEachScope(part);
    return {
      ...this.#result,
      highest:
        this.#highest === undefined ? null : reportedNumber(sequence.definition, this.#highest),
    };
  }

  /** Says whether it met documents that lack a scope path which their values show. */
  async #seed(part: ScopeGroup): Promise<boolean> {
    const { sequence } = part;
    const { signal, isForBackfill, takesSamples } = this.options;
    const result = this.#result;
    const skippedBefore = result.skipped;
    const pipeline = [
      ...part.stages(),
      summaryStage(sequence, isForBackfill ? UNNUMBERED_COUNT : {}),
    ];
    let infers = false;
    for await (const groups of inBatches(aggregateRows<Untyped>(sequence, pipeline, { signal }))) {
      const summaries = groups.flatMap((group) => {
        result.skipped += Number(group.unreadable);
        infers ||= Boolean(group.isInferred);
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
        ...part.stages(false),
        { $match: { $expr: IS_UNREADABLE } },
        { $limit: room },
        { $project: { _id: 1 } },
      ];
      result.skippedSamples.push(
        ...(await allRows<Untyped>(sequence, stages, signal)).map(({ _id }) => _id),
      );
    }
    return infers;
  }

  /** A value that shows its scope may fit several, in another case or cut at another place. */
  async #seedEachScope(part: ScopeGroup): Promise<void> {
    const { sequence } = part;
    if (this.options.dryRun) return;
    for await (const counters of inBatches(list(sequence))) {
      this.options.signal?.throwIfAborted();
      const ids = counters
        .filter((name) => isCurrent(sequence, name))
        .map((name) => idOf(sequence, name));
      await this.#raise(
        sequence,
        await summarize(
          sequence,
          ids.filter((id) => part.has(id)),
          {},
        ),
      );
    }
    await this.#flush(false);
  }

  async #raise(sequence: Sequence, summaries: readonly Summary[]): Promise<number> {
    const { steps } = sequence.definition;
    if (this.#pending) await this.#flush(false);
    const counters = await sharedCounters(
      sequence,
      summaries.map(({ id }) => counterOf(sequence, id)),
    );
    const lasts = new Map<string, bigint>();
    for (const [index, { highest }] of summaries.entries()) {
      if (highest !== undefined) this.#highest = furthest(steps, highest, this.#highest);
      const { key } = counters[index];
      lasts.set(key, furthest(steps, lastCovering(steps, highest), lasts.get(key)));
    }
    this.#pending = { sequence, lasts };
    return lasts.size;
  }

  async #flush(mendsRest: boolean): Promise<void> {
    const { sequence, lasts } = this.#pending ?? {
      sequence: this.sequence,
      lasts: new Map<string, bigint>(),
    };
    this.#pending = undefined;
    const source = sourceOf(sequence);
    if (!this.options.dryRun) {
      this.#result.raised += await Allocator.of(sequence).raise(source, lasts, mendsRest);
      return;
    }
    const stored = await readCounters(source, [...lasts.keys()], undefined, READABLE);
    this.#result.raised += [...lasts].filter(
      ([key, last]) => !stored.has(key) || isPast(source.steps, last, stored.get(key)!.last),
    ).length;
  }
}
