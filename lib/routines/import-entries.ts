/** Imports counters that the application has read itself. */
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
import { counterValues } from './list';
import { requireKnownPeriod } from './stored-counters';

// Beyond 2^53, a number has lost digits already.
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

/** Raises each counter to the greater of its entry and the stored values. Gives how many counters that was. */
export async function importEntries(
  sequence: Sequence,
  entries: Iterable<ImportEntry> | AsyncIterable<ImportEntry>,
  dryRun = false,
): Promise<number> {
  // It remembers each scope's settings for one batch.
  let context: WriteContext = { isReadOnly: dryRun };
  async function* checked(): AsyncGenerator<CheckedEntry> {
    let position = 0;
    for await (const entry of entries) yield read(sequence, entry, ++position, context);
  }
  let imported = 0;
  for await (const batch of inBatches(checked(), ({ id }) => scopeJson(id.scope).length)) {
    const values = await counterValues(sequence, batch, context);
    context = { isReadOnly: dryRun };
    imported += values.length;
    if (!dryRun) await raiseCounters(await pastStored(sequence, values));
  }
  return imported;
}

async function read(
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

/** A counter that exists is never seeded automatically, so stored values count now. Those of an earlier `reset` can't be told. */
async function pastStored(
  sequence: Sequence,
  values: readonly CounterValue[],
): Promise<CounterValue[]> {
  const { steps } = sequence.definition;
  const current = values
    .map(({ counter }) => counter)
    .filter((one) => !steps.cycle && isPeriodOf(one.sequence.definition.reset, one.id.period));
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
