/**
 * What a counter is, and what can be asked of it. The rest of this folder builds on these types.
 */
import { sequenceError, type SequenceError } from '../errors';
import type { Sequence } from '../model/sequence';
import { getOrCreate } from '../support/maps';
import type { CounterId } from '../values/scope';
import { furthest, type Steps } from '../values/steps';
import { counterKey } from './key';

/** One counter of a sequence, which may not be stored yet. */
export interface Counter {
  readonly sequence: Sequence;
  /** The scope and the period that it counts. */
  readonly id: CounterId;
  /** The `_id` of its document. */
  readonly key: string;
  /**
   * Identifies the counter in this process's queues, locks and caches. Requests with the same
   * `queueKey` wait for each other, whichever model of the client they come from.
   */
  readonly queueKey: string;
}

/**
 * A request to draw numbers from a counter.
 *
 * The answer is called `lastBefore` throughout this folder. It is the value just before the first
 * number drawn, so with a step of 1, the answer 41 to a request for three numbers means 42, 43
 * and 44. If `count` numbers don't fit between `lastBefore` and `end`, none was drawn.
 */
export interface CounterRequest {
  readonly counter: Counter;
  /** How many numbers to draw. It is 0 if the counter must only move to `atLeast`. */
  readonly count: number;
  /** A kept value. A counter that is behind it moves there first, so that it never issues it. */
  readonly atLeast?: bigint;
}

/** A counter, and the last number that it has issued or must treat as issued. */
export interface CounterValue {
  readonly counter: Counter;
  readonly last: bigint;
  /** The first number that the counter issued. Only an import knows it. */
  readonly first?: bigint;
}

/**
 * Makes the counter for a scope and a period. A scope's `settings` and the collation must be
 * applied first, so ESLint lets only `numbering/target.ts` and `collation.ts` call this.
 */
export function counterOf(sequence: Sequence, id: CounterId): Counter {
  const key = counterKey(sequence.name, sequence.definition.scope, id);
  return { sequence, id, key, queueKey: sequence.connection.name + sequence.queuePrefix + key };
}

/**
 * Gives the counter's own `start`, `step` and `end`. Counters in one batch have the same `step` and
 * `end`, but each scope's `settings` may give another `start`.
 */
export function stepsOf({ sequence }: Counter): Steps {
  return sequence.definition.steps;
}

/** Makes one request that does the work of several for the same counter. */
export function combine(requests: readonly CounterRequest[]): CounterRequest {
  const { counter } = requests[0];
  let count = 0;
  let atLeast: bigint | undefined;
  for (const request of requests) {
    count += request.count;
    if (request.atLeast !== undefined) {
      atLeast = furthest(stepsOf(counter), request.atLeast, atLeast);
    }
  }
  return { counter, count, atLeast };
}

/** Makes the error for a request that does not fit before `end`. */
export function exhausted({ counter: { sequence, key }, count }: CounterRequest): SequenceError {
  const wanted = count === 1 ? 'no value' : `fewer than ${count} values`;
  return sequenceError(
    'EXHAUSTED',
    sequence.name,
    `the counter ${key} has ${wanted} left before its end, ${sequence.definition.steps.end}. Move "end", use a wider "type", or restart() it.`,
  );
}

/** Gives the size of the key in bytes. A scope may be long, so batches are limited by size too. */
export function sizeOfKey({ key }: Counter): number {
  return Buffer.byteLength(key);
}

/**
 * Makes a getter for state that all the sequences of one `MongoClient` share in this process. The
 * state belongs to the client, because `useDb` makes many connections from one client.
 */
export function perClient<State>(
  create: (sequence: Sequence) => State,
): (sequence: Sequence) => State {
  const states = new WeakMap<object, State>();
  return (sequence) => {
    const { connection } = sequence;
    const client = connection.getClient() ?? connection;
    // Every save comes here, so the usual case makes no closure.
    return states.get(client) ?? getOrCreate(states, client, () => create(sequence));
  };
}
