/** How one sequence numbers. `PLAIN` is all there is for `{ field }`. Each feature wraps the parts that it changes. */
import type { ClientSession } from 'mongoose';
import { peekCounters, type CounterState } from '../counter/advance';
import type { Command, CounterTransaction } from '../counter/command';
import type { Counter, CounterRequest, CounterValue } from '../counter/counter';
import { queueOf } from '../counter/increment';
import type { Sequence } from '../schema/sequences';
import type { Explicit } from '../sequence/options';
import type { DatedCounterId } from '../sequence/scope';
import { lastCovering } from '../sequence/steps';
import { getOrCreate } from '../support/batches';
import type { Maybe } from '../support/maybe';
import type { Assignment } from './assignments';
import type { Slot } from './slot';
import { ownTarget, type PickId, type Target } from './target';

/** What the numbering of one write shares. */
export interface Context {
  readonly session?: ClientSession;
  /** The call's own, in place of each sequence's. */
  readonly explicit?: Explicit;
  /** The call only looks, so finding a counter must write nothing. */
  readonly isReadOnly?: boolean;
  /** A routine draws exactly what it needs, and reserves nothing ahead. */
  readonly isRoutine?: boolean;
  /** What features remember for the length of the write, each under a key of its own. */
  memo?: Map<object, unknown>;
}

export interface Numberer {
  /** Whether the slot must be numbered after all pre-save hooks, and not in the plugin's own. */
  waits?(slot: Slot, context: Context): boolean;
  /** Brings the slot up to date before anything is decided. */
  prepare?(slot: Slot, context: Context): Maybe<void>;
  /** Empties a slot whose number a transaction has taken back. Says whether it did. */
  dropsVoid?(slot: Slot, context: Context): boolean;
  /** Whether a slot without a value gets one now. */
  isDue(slot: Slot): boolean;
  /** Refuses a new number before any is drawn. */
  admit?(slot: Slot, context: Context): void;
  /** Makes a query run in a transaction, since it will draw after it has written. */
  requireOwnTransaction?(sequence: Sequence, context: Context): void;
  /** The transaction that the sequence's counters are used in. */
  transactionIn?(context: Context): CounterTransaction | undefined;
  scopeOf(slot: Slot): readonly unknown[];
  /** The counter for a new value of this date. If `date` is missing, the current time is used. */
  idAt(sequence: Sequence, scope: readonly unknown[], date: unknown): DatedCounterId;
  /** See `core/target.ts`. */
  target(
    sequence: Sequence,
    scope: readonly unknown[],
    pick: PickId,
    context: Context,
  ): Maybe<Target>;
  /** Takes values from a counter, and gives the value before the first. */
  draw(request: CounterRequest, context: Context): Promise<bigint>;
  /** What `draw` would give, for counters of one sequence. Writes nothing. */
  peek(counters: readonly Counter[], context: Context): Promise<bigint[]>;
  /** Told of each value that is put into a document. */
  assigned?(assignment: Assignment, context: Context): void;
  /** Whether a save may draw again, where a later hook has set its scope and none has read the number. */
  forgivesMove?(assignment: Assignment): boolean;
  /** What new counters hold. */
  startsOf(counters: readonly Counter[]): Promise<bigint[]>;
  /** Makes seeded counters safe to use, where other counters could write the same values. */
  claim?(
    states: readonly CounterState[],
    command: Command,
    willWrite: boolean,
  ): Promise<CounterState[]>;
  /** Told of counters that were seeded or imported. */
  raised?(values: readonly CounterValue[], command: Command): Promise<void>;
}

/** Adds one feature to a sequence's numberer. */
export type Feature = (inner: Numberer, sequence: Sequence) => Numberer;

const NO_SCOPE: readonly unknown[] = [];

export const PLAIN: Numberer = {
  isDue: () => true,
  scopeOf: () => NO_SCOPE,
  idAt: (_sequence, scope) => ({ scope, period: null }),
  target: ownTarget,
  draw: (request) => queueOf(request.counter.sequence).add(request),
  peek: (counters) => peekCounters(counters),
  async startsOf(counters) {
    const { autoSeed, steps } = counters[0].sequence.definition;
    // A warm counter never reads the documents, so that code loads only here.
    const stored: typeof import('../stored/highest') | undefined = autoSeed
      ? require('../stored/highest')
      : undefined;
    const highest = await stored?.highestStored(counters);
    return counters.map((_, index) => lastCovering(steps, highest?.[index]));
  },
};

export function remembered<Value>(context: Context, key: object, create: () => Value): Value {
  return getOrCreate((context.memo ??= new Map()), key, create) as Value;
}
