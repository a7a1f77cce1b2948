import { Allocator } from '../counter/allocator';
import { exhausted } from '../counter/counter';
import { requireTransactionIfGapless } from '../counter/gapless';
import { queuedTransaction } from '../counter/queued-transaction';
import { removeCounter } from '../counter/store';
import { checkArgument } from '../routines/arguments';
import { audit } from '../routines/audit';
import { backfill } from '../routines/backfill';
import { list } from '../routines/list';
import { gaps } from '../routines/gaps';
import { importCounters } from '../routines/import-counters';
import { repair } from '../routines/repair';
import { seed } from '../routines/seed';
import { split } from '../routines/split';
import { lenientFilterFrom, type Where } from '../routines/where';
import type { Sequence } from '../schema/sequences';
import { MAX_RESERVE, type SequenceValue } from '../sequence/options';
import { after, fits } from '../sequence/steps';
import { toValue } from '../sequence/values';
import { aFunction, aWholeNumber, between } from '../support/rules';
import type { SequenceHandle } from './handle';
import { parse } from './parse';
import { restart } from './restart';
import { resolveWhere } from './target';

/** `current` is asked on each call, since `useConnection()` can move a model. */
export function createHandle(current: () => Sequence): SequenceHandle {
  return Object.freeze<SequenceHandle>({
    next: async (where) => (await reserve(current(), 1, where))[0],
    reserve: (count, where) => reserve(current(), count, where),
    peek: (where) => peek(current(), where),
    async format(number, where) {
      checkArgument(current(), 'number', number, aWholeNumber);
      const { sequence, id } = await resolveWhere(current(), where);
      const { min, max } = sequence.definition.range;
      checkArgument(sequence, 'number', number, {
        expected: `a number from ${min} to ${max}`,
        accepts: () => number >= min && number <= max,
      });
      return toValue(sequence.definition, BigInt(number), id);
    },
    async parse(text, where) {
      checkArgument(current(), 'text', text, {
        expected: 'a string',
        accepts: () => typeof text === 'string',
      });
      return parse(await resolveWhere(current(), where), text);
    },
    restart: async (options) => void (await restart(current(), options)),
    async *list(where) {
      yield* list(current(), lenientFilterFrom(current(), where));
    },
    async remove(where) {
      const { counter, attempt } = await resolveWhere(current(), where);
      const existed = await removeCounter(counter, attempt?.session);
      Allocator.of(counter.source).blocks.drop(counter.source, [counter.key]);
      return existed;
    },
    async transaction(work, where, options) {
      checkArgument(current(), 'work', work, aFunction);
      const { counter, session } = await resolveWhere(current(), where, true);
      return queuedTransaction(
        counter,
        Boolean(current().definition.gapless),
        work,
        session,
        options,
      );
    },
    seed: (options) => seed(current(), options),
    backfill: (options) => backfill(current(), options),
    split: (parts) => split(current(), parts),
    audit: async (where) => audit(current(), lenientFilterFrom(current(), where)),
    gaps: (options) => gaps(current(), options),
    repair: (options) => repair(current(), options),
    importCounters: (options) => importCounters(current(), options),
  });
}

async function reserve(declared: Sequence, count: number, where?: Where): Promise<SequenceValue[]> {
  checkArgument(declared, 'count', count, between(1, MAX_RESERVE));
  const { sequence, id, counter, attempt } = await resolveWhere(declared, where, true);
  const { definition } = sequence;
  requireTransactionIfGapless(sequence, attempt);
  const base = await Allocator.of(sequence).draw({ counter, count, attempt });
  return Array.from({ length: count }, (_, index) =>
    toValue(definition, after(definition.steps, base, index + 1), id),
  );
}

async function peek(declared: Sequence, where?: Where): Promise<SequenceValue> {
  const { sequence, id, counter, attempt } = await resolveWhere(declared, where);
  const { definition } = sequence;
  const last = await Allocator.of(sequence).peek(counter, attempt?.session);
  if (!fits(definition.steps, last, 1)) throw exhausted({ counter, count: 1 });
  return toValue(definition, after(definition.steps, last, 1), id);
}
