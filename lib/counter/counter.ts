import { sequenceError, type SequenceError } from '../errors';
import type { Sequence } from '../model/sequence';
import { getOrCreate } from '../support/maps';
import type { CounterId } from '../values/scope';
import { furthest, type Steps } from '../values/steps';
import { counterKey } from './key';

/** One counter of a sequence, which may not be stored yet. */
export interface Counter {
  readonly sequence: Sequence;
  readonly id: CounterId;
  /** Its `_id`. */
  readonly key: string;
  /** Requests with the same value wait for each other, in whichever model of this client. */
  readonly queueKey: string;
}

/** Moves a counter to `atLeast` if it is behind that, and then takes `count` values. */
export interface CounterRequest {
  readonly counter: Counter;
  readonly count: number;
  readonly atLeast?: bigint;
}

/** A counter, and the last value that it has issued or must count as issued. */
export interface CounterValue {
  readonly counter: Counter;
  readonly last: bigint;
  /** From an import: the first number that it issued. */
  readonly first?: bigint;
}

/** Only `numbering/target.ts` and `collation.ts` call this. ESLint checks that. */
export function counterOf(sequence: Sequence, id: CounterId): Counter {
  const key = counterKey(sequence.name, sequence.definition.scope, id);
  return { sequence, id, key, queueKey: sequence.connection.name + sequence.queuePrefix + key };
}

/** Counters that are served together have the same `step` and `end`, but each scope's `settings` may give its own `start`. */
export function stepsOf({ sequence }: Counter): Steps {
  return sequence.definition.steps;
}

/** One request that does the work of several on the same counter. */
export function combine(requests: readonly CounterRequest[]): CounterRequest {
  const { counter } = requests[0];
  let count = 0;
  let atLeast: bigint | undefined;
  for (const request of requests) {
    count += request.count;
    if (request.atLeast !== undefined)
      atLeast = furthest(counter.sequence.definition.steps, request.atLeast, atLeast);
  }
  return { counter, count, atLeast };
}

export function exhausted({ counter: { sequence, key }, count }: CounterRequest): SequenceError {
  const wanted = count === 1 ? 'no value' : `fewer than ${count} values`;
  return sequenceError(
    'EXHAUSTED',
    sequence.name,
    `the counter ${key} has ${wanted} left before its end, ${sequence.definition.steps.end}. Move "end", use a wider "type", or restart() it.`,
  );
}

/** For batching: a scope may be long. */
export function sizeOfKey({ key }: Counter): number {
  return Buffer.byteLength(key);
}

/** Gives what a client's sequences share in this process. `useDb` makes many connections of one client. */
export function perClient<State>(
  create: (sequence: Sequence) => State,
): (sequence: Sequence) => State {
  const states = new WeakMap<object, State>();
  return (sequence) => {
    const { connection } = sequence;
    const client = connection.getClient() ?? connection;
    return states.get(client) ?? getOrCreate(states, client, () => create(sequence));
  };
}
