import { channel } from 'node:diagnostics_channel';
import { after, fits, roomAfter } from '../values/steps';
import { exhausted, type CounterRequest } from './counter';

/** A message on the `node:diagnostics_channel` channel `mongoose-nextval:increment`. */
export interface IncrementMessage {
  /** The sequence's name. */
  name: string;
  /** The counter's `_id`. */
  key: string;
  /** How many values were asked for. 0 where the counter only moved past a kept value. */
  count: number;
  /** How many values are left before `end`; approximate beyond 2^53. Undefined if the counter gave no answer. */
  remaining: number | undefined;
  /** How long the increment took, seeding included. */
  durationMS: number;
  /** Why it failed, if it did. */
  error?: unknown;
}

export const increments = channel('mongoose-nextval:increment');

/** Publishes the outcome of one counter's increment. */
export function publish(request: CounterRequest, drawn: Promise<bigint>, started: number): void {
  const { counter, count } = request;
  const { name, definition } = counter.sequence;
  const { steps } = definition;
  const send = (outcome: Pick<IncrementMessage, 'remaining' | 'error'>): void =>
    increments.publish({
      name,
      key: counter.key,
      count,
      durationMS: performance.now() - started,
      ...outcome,
    } satisfies IncrementMessage);
  drawn.then(
    (base) =>
      send(
        fits(steps, base, count)
          ? { remaining: Number(roomAfter(steps, after(steps, base, count))) }
          : { remaining: Number(roomAfter(steps, base)), error: exhausted(request) },
      ),
    (error) => send({ remaining: undefined, error }),
  );
}
