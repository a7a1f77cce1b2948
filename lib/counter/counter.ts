import type { Connection } from 'mongoose';
import { sequenceError, type SequenceError } from '../errors';
import type { Collection } from '../seams/types';
import type { CounterId } from '../sequence/scope';
import type { Steps } from '../sequence/steps';

/** What the counters of one sequence have in common. */
export interface CounterSource {
  /** The sequence's name, for messages. */
  readonly name: string;
  readonly connection: Connection;
  readonly collection: Collection;
  readonly steps: Steps;
  /** Whether `end` was given, so that running out is an everyday event. */
  readonly mayRunOut: boolean;
  readonly cache: number;
  readonly timeoutMS: number;
  /** Equal for sources whose requests one increment can serve. */
  readonly signature: string;
  /** With `settings`: the calendar that this scope counts by. See `stale-counters.ts`. */
  readonly settings?: string;
  /** Automatic seeding: what these counters start from if they don't exist. */
  initialLasts(counters: readonly Counter[], patienceMS?: number): Promise<bigint[]>;
}

/** One counter, which may not be stored yet. */
export interface Counter {
  readonly source: CounterSource;
  readonly id: CounterId;
  readonly key: string;
}

/** Moves a counter to `atLeast` if it is behind that, and then takes `count` values. */
export interface CounterRequest {
  readonly counter: Counter;
  readonly count: number;
  readonly atLeast?: bigint;
}

/** Tells one stored counter from all others that its client can reach. */
export function addressOf({ source, key }: Pick<Counter, 'source' | 'key'>): string {
  return `${source.connection.name}\0${source.collection.collectionName}\0${key}`;
}

/** The same for every request that one increment can serve. */
export function identityOf(counter: Counter): string {
  return `${addressOf(counter)}\0${counter.source.signature}`;
}

export function exhausted({ counter: { source, key }, count }: CounterRequest): SequenceError {
  const wanted = count === 1 ? 'no value' : `fewer than ${count} values`;
  return sequenceError(
    'EXHAUSTED',
    source.name,
    `the counter ${key} has ${wanted} left before its end, ${source.steps.end}. Move "end", use a wider "type", or restart() it.`,
  );
}
