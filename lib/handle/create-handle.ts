import { Allocator } from '../counter/allocator';
import { exhausted } from '../counter/counter';
import { counterOf, sourceOf } from '../counter/counter-of';
import { attemptFor, requireTransactionIfGapless } from '../counter/gapless';
import { parseKey } from '../counter/key';
import { queuedTransaction } from '../counter/queued-transaction';
import { listCounters, removeCounter } from '../counter/store';
import { sequenceError } from '../errors';
import { audit } from '../maintenance/audit';
import { backfill } from '../maintenance/backfill';
import { importCounters } from '../maintenance/import-counters';
import { seed } from '../maintenance/seed';
import { split } from '../maintenance/split';
import type { Sequence } from '../schema/sequences';
import { MAX_RESERVE, type SequenceValue } from '../sequence/options';
import { after, fits } from '../sequence/steps';
import { reportedNumber, toValue } from '../sequence/values';
import { aFunction, between, problemWith } from '../support/rules';
import type { CounterInfo, SequenceHandle } from './handle';
import { restart } from './restart';
import { resolveWhere, type Where } from './where';

/** `current` is asked on each call, since `useConnection()` can move a model. */
export function createHandle(current: () => Sequence): SequenceHandle {
  return Object.freeze<SequenceHandle>({
    next: async (where) => (await reserve(current(), 1, where))[0],
    reserve: (count, where) => reserve(current(), count, where),
    peek: (where) => peek(current(), where),
    restart: async (options) => void (await restart(current(), options)),
    list: () => list(current()),
    async remove(where) {
      const sequence = current();
      const { id, session } = resolveWhere(sequence, where);
      const counter = counterOf(sequence, id);
      const existed = await removeCounter(counter, attemptFor(sequence, session)?.session);
      Allocator.of(sequence).blocks.drop(counter.source, [counter.key]);
      return existed;
    },
    async transaction(work, where, options) {
      const sequence = current();
      const problem = problemWith('work', work, aFunction);
      if (problem) throw sequenceError('INVALID_ARGUMENT', sequence.name, problem);
      const { id, session } = resolveWhere(sequence, where);
      return queuedTransaction(counterOf(sequence, id), work, session, options);
    },
    seed: (options) => seed(current(), options),
    backfill: (options) => backfill(current(), options),
    split: (parts) => split(current(), parts),
    audit: () => audit(current()),
    importCounters: (options) => importCounters(current(), options),
  });
}

async function reserve(sequence: Sequence, count: number, where?: Where): Promise<SequenceValue[]> {
  const { definition } = sequence;
  const problem = problemWith('count', count, between(1, MAX_RESERVE));
  if (problem) throw sequenceError('INVALID_ARGUMENT', sequence.name, problem);
  const { id, session } = resolveWhere(sequence, where);
  requireTransactionIfGapless(sequence, session);
  const base = await Allocator.of(sequence).draw({
    counter: counterOf(sequence, id),
    count,
    attempt: attemptFor(sequence, session),
  });
  return Array.from({ length: count }, (_, index) =>
    toValue(definition, after(definition.steps, base, index + 1), id),
  );
}

async function peek(sequence: Sequence, where?: Where): Promise<SequenceValue> {
  const { definition } = sequence;
  const { id, session } = resolveWhere(sequence, where);
  const counter = counterOf(sequence, id);
  const last = await Allocator.of(sequence).peek(counter, attemptFor(sequence, session)?.session);
  if (!fits(definition.steps, last, 1)) throw exhausted({ counter, count: 1 });
  return toValue(definition, after(definition.steps, last, 1), id);
}

async function* list(sequence: Sequence): AsyncGenerator<CounterInfo> {
  const { EJSON } = sequence.connection.base.mongo.BSON;
  for await (const { key, last } of listCounters(sourceOf(sequence))) {
    const name = parseKey(key, (json) => EJSON.deserialize(json, { relaxed: false }));
    yield { ...name, last: reportedNumber(sequence.definition, last) };
  }
}
