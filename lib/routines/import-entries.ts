/**
 * Imports counters from a list of `{ scope, period, last }` that the application has read itself.
 * The list may be long, so it is checked and written a batch at a time.
 */
import { stepsOf, type CounterValue } from '../counter/counter';
import { raiseCounters } from '../counter/raise';
import { problemIn, SequenceError } from '../errors';
import type { WriteContext } from '../model/context';
import type { Sequence } from '../model/sequence';
import { highestStored } from '../scan/highest';
import { sequenceFor } from '../settings/variants';
import { inBatches } from '../support/batches';
import { isPlainObject } from '../support/data';
import { codeOf } from '../support/driver';
import { anObject, anything, show } from '../support/rules';
import { isPeriodOf } from '../values/period';
import { scopeJson, type CounterId } from '../values/scope';
import { furthest, lastCovering } from '../values/steps';
import { wholeNumberIn } from '../values/values';
import { aPeriod, filterFrom } from './arguments';
import type { ImportEntry } from './import-sources';
import { resolveCounterValues } from './list';
import { requireKnownPeriod } from './stored-counters';

// A JavaScript number beyond 2^53 is refused, because it has lost digits already.
const isExact = (value: unknown): boolean =>
  wholeNumberIn(value) !== undefined && (typeof value !== 'number' || Number.isSafeInteger(value));

const RULES = {
  scope: anObject,
  period: aPeriod,
  last: { expected: 'the last number issued, as a whole number', accepts: isExact },
  first: { expected: 'the first number issued, as a whole number', accepts: isExact },
  // An entry that was read from a collection has these too. They are ignored.
  _id: anything,
  __v: anything,
  createdAt: anything,
  updatedAt: anything,
};

interface CheckedEntry {
  readonly id: CounterId;
  readonly last: bigint;
  readonly first?: bigint;
}

/** An entry that can't be imported. The command line gives its line in place of its position. */
export class BadEntry extends SequenceError {
  constructor(
    { name }: Sequence,
    readonly position: number,
    readonly problem: string,
  ) {
    super(
      'INVALID_ARGUMENT',
      `Sequence "${name}": in entry ${position} of "from", counting from 1, ${problem} It is safe to import again.`,
    );
  }
}

/**
 * Raises each counter to its entry, or to its highest stored value if that is further. It returns
 * how many counters were imported.
 */
export async function importEntries(
  sequence: Sequence,
  entries: Iterable<ImportEntry> | AsyncIterable<ImportEntry>,
  dryRun = false,
): Promise<number> {
  // The context caches each scope's settings. Each batch gets a new one, so the cache stays small.
  let context: WriteContext = { isReadOnly: dryRun };
  async function* checked(): AsyncGenerator<CheckedEntry> {
    let position = 0;
    for await (const entry of entries) {
      position++;
      yield checkEntry(sequence, entry, position, context);
    }
  }
  let imported = 0;
  for await (const batch of inBatches(checked(), ({ id }) => scopeJson(id.scope).length)) {
    const values = await resolveCounterValues(sequence, batch, context);
    context = { isReadOnly: dryRun };
    imported += values.length;
    if (!dryRun) await raiseCounters(await raisedPastStored(sequence, values));
  }
  return imported;
}

/** Checks and casts one entry. A wrong entry is thrown as a `BadEntry` with its position. */
async function checkEntry(
  sequence: Sequence,
  entry: ImportEntry,
  position: number,
  context: WriteContext,
): Promise<CheckedEntry> {
  try {
    if (!isPlainObject(entry) || entry.last === undefined) {
      throw new SequenceError(
        'INVALID_ARGUMENT',
        `${show(entry)} is no counter. Use a plain object, { scope, period, last }.`,
      );
    }
    // A spreadsheet or a JSON export has a year as a number.
    const period = typeof entry.period === 'number' ? String(entry.period) : entry.period;
    const filter = filterFrom(sequence, { ...entry, period }, RULES, true);
    const { scope } = filter;
    await requireKnownPeriod(sequence, filter);
    if (period === undefined && (await sequenceFor(sequence, scope, context)).definition.reset) {
      throw new SequenceError(
        'INVALID_ARGUMENT',
        `"period" is missing, and with "reset" each period has its own counter. Add one, such as period: '2026'.`,
      );
    }
    return {
      id: { scope, period: period ?? null },
      first: wholeNumberIn(entry.first),
      last: wholeNumberIn(entry.last)!,
    };
  } catch (error) {
    throw codeOf(error) === 'INVALID_ARGUMENT' && error instanceof SequenceError
      ? new BadEntry(sequence, position, problemIn(error))
      : error;
  }
}

/**
 * Moves each value past the stored values of its counter, because a counter that exists is never
 * seeded automatically. A counter of an earlier `reset` is left as it is, since its stored values
 * can't be told from others.
 */
async function raisedPastStored(
  sequence: Sequence,
  values: readonly CounterValue[],
): Promise<CounterValue[]> {
  const { steps } = sequence.definition;
  const current = values
    .map(({ counter }) => counter)
    .filter(({ sequence: own, id }) => !steps.cycle && isPeriodOf(own.definition.reset, id.period));
  const highest = await highestStored(current);
  const storedIn = new Map(current.map((counter, index) => [counter, highest[index]]));
  return values.map((value) => ({
    ...value,
    last: lastCovering(
      stepsOf(value.counter),
      furthest(steps, value.last, storedIn.get(value.counter)),
    ),
  }));
}
