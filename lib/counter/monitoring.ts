/**
 * Reports each increment on a diagnostics channel, for the metrics and alerts of an application.
 */
import { channel } from 'node:diagnostics_channel';
import { after, fits, roomAfter } from '../values/steps';
import { exhausted, type CounterRequest } from './counter';

/**
 * A message on the `node:diagnostics_channel` channel `mongoose-nextval:increment`. One is
 * published for each increment of a counter. Concurrent writes may share an increment.
 *
 * @example
 * const { subscribe } = await import('node:diagnostics_channel');
 * subscribe('mongoose-nextval:increment', (message) => {
 *   const { key, remaining } = message as IncrementMessage;
 *   if (remaining !== undefined && remaining < 1000) console.warn(`${key} is running out.`);
 * });
 */
export interface IncrementMessage {
  /** The sequence's name. */
  name: string;
  /** The counter's `_id`. */
  key: string;
  /**
   * How many numbers were asked for. It is 0 if the counter only moved past a number that you
   * stored yourself under `explicit: 'keep'`.
   */
  count: number;
  /**
   * How many numbers are left before `end`. It is approximate beyond 2^53, and undefined if the
   * counter gave no answer.
   */
  remaining: number | undefined;
  /** How long the increment took in milliseconds, including any seeding. */
  durationMS: number;
  /** Why the increment failed, if it did. */
  error?: unknown;
}

export const incrementChannel = channel('mongoose-nextval:increment');

/** Publishes the outcome of one counter's increment, once it is known. */
export function publish(request: CounterRequest, answer: Promise<bigint>, startedAt: number): void {
  const { counter, count } = request;
  const { name, definition } = counter.sequence;
  const { steps } = definition;
  const send = (outcome: Pick<IncrementMessage, 'remaining' | 'error'>): void =>
    incrementChannel.publish({
      name,
      key: counter.key,
      count,
      durationMS: performance.now() - startedAt,
      ...outcome,
    } satisfies IncrementMessage);
  answer.then(
    (lastBefore) => {
      if (fits(steps, lastBefore, count)) {
        const last = after(steps, lastBefore, count);
        send({ remaining: Number(roomAfter(steps, last)) });
      } else {
        send({ remaining: Number(roomAfter(steps, lastBefore)), error: exhausted(request) });
      }
    },
    (error) => send({ remaining: undefined, error }),
  );
}
