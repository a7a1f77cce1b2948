/**
 * Raises counters, for seeding and imports. To raise a counter is to move it forward to a value
 * unless it is further already. It never moves back, so this is safe while others draw from it.
 * For a sequence that counts down, forward means lower.
 */
import type { mongo } from 'mongoose';
import { declaredOf, type Sequence } from '../model/sequence';
import { literal, untidyNumberExpression, wholeNumberExpression } from '../scan/expressions';
import { toBatches } from '../support/batches';
import type { Data } from '../support/data';
import { beforeAll, lastOfNewCounter, origin } from '../values/steps';
import { runCommand, type Command } from './command';
import { sizeOfKey, stepsOf, type CounterValue } from './counter';
import { countersNamed } from './key';
import { markAfterRaising } from './marks';
import { announceSet, asLong, firstAfter } from './store';

/**
 * Raises counters of one sequence to these values, and creates those that are missing. It gives how
 * many it moved or created.
 *
 * With `mendsRestOf`, it also mends that sequence's other damaged counters, which hold no whole
 * number. They go back to their start.
 */
export async function raiseCounters(
  values: readonly CounterValue[],
  mendsRestOf?: Sequence,
): Promise<number> {
  // A command has each key twice: in the update that mends, and in the one that raises.
  const batches = toBatches(values, ({ counter }) => 2 * sizeOfKey(counter));
  const sequence = values[0]?.counter.sequence ?? mendsRestOf;
  if (batches.length === 0 && mendsRestOf) batches.push([]);
  let raised = 0;
  for (const batch of batches) {
    const mendsRest = mendsRestOf !== undefined && batch === batches.at(-1);
    raised += await runCommand(sequence, undefined, (command) =>
      raiseBatch(batch, mendsRest, command),
    );
    const counters = batch.map(({ counter }) => counter);
    announceSet(sequence, counters);
  }
  return raised;
}

async function raiseBatch(
  values: readonly CounterValue[],
  mendsRest: boolean,
  command: Command,
): Promise<number> {
  const mending = mendingOperation(declaredOf(command.sequence), values, mendsRest);
  const raising = values.flatMap(raisingOperations);
  const result = await command.collection.bulkWrite([mending, ...raising], {
    ...command.writeOptions(),
    ordered: false,
  });
  await markAfterRaising(values, command);
  return result.modifiedCount + result.upsertedCount;
}

/**
 * Gives the write that turns a `last` that is neither an int64 nor an int32 into an int64. It takes
 * the number that it can read there or the counter's new value, whichever is further. A plain `$max`
 * would leave text as it is, since text sorts after all numbers.
 */
function mendingOperation(
  sequence: Sequence,
  values: readonly CounterValue[],
  mendsRest: boolean,
): mongo.AnyBulkWriteOperation {
  const { steps } = sequence.definition;
  const further = steps.step > 0n ? '$max' : '$min';
  const keys = values.map(({ counter }) => counter.key);
  const lasts = values.map(({ counter, last }) =>
    asLong(sequence, lastOfNewCounter(stepsOf(counter), last)),
  );
  // A key that isn't listed has the index -1, which picks the last element: the sequence's start.
  const newLast = {
    $arrayElemAt: [
      literal([...lasts, asLong(sequence, origin(steps))]),
      { $indexOfArray: [literal(keys), '$_id'] },
    ],
  };
  const storedLast = wholeNumberExpression('$last', untidyNumberExpression('$last'));
  const counters: Data = mendsRest ? countersNamed(sequence.name) : { _id: { $in: keys } };
  return {
    updateMany: {
      filter: { ...counters, last: { $not: { $type: ['long', 'int'] } } },
      update: [{ $set: { last: { $toLong: { [further]: [storedLast, newLast] } } } }],
    },
  };
}

/**
 * Gives the writes that raise one counter, or create it. One upsert usually does both.
 *
 * A `last` before `start` is the exception. Say that `start` is 100 and `last` is 7. A new counter
 * must hold 99, so that it issues 100 first. But a stored counter that holds 3, from before `start`
 * was changed, only moves to 7.
 */
function raisingOperations({ counter, last, first }: CounterValue): mongo.AnyBulkWriteOperation[] {
  const { sequence, key } = counter;
  const steps = stepsOf(counter);
  const further = steps.step > 0n ? '$max' : '$min';
  const earlier = steps.step > 0n ? '$min' : '$max';
  const filter: Data = { _id: key };
  const lastIfNew = lastOfNewCounter(steps, last);
  const raiseLast = { [further]: { last: asLong(sequence, last) } };
  const recordFirst =
    first === undefined
      ? { $setOnInsert: firstAfter(sequence, lastIfNew) }
      : { [earlier]: { first: asLong(sequence, first) } };
  if (lastIfNew === last) {
    return [{ updateOne: { filter, update: { ...raiseLast, ...recordFirst }, upsert: true } }];
  }

  // `last` lies before `start`. A new counter begins at `start`, but one that exists keeps counting
  // from where it is. So the two cases need a write each.
  const $setOnInsert = { ...recordFirst.$setOnInsert, last: asLong(sequence, lastIfNew) };
  const create = { updateOne: { filter, update: { ...recordFirst, $setOnInsert }, upsert: true } };
  // Seeding gives `beforeAll` if it finds no number. No stored counter is behind that value.
  const raisesNothing = last === beforeAll(steps);
  if (raisesNothing) return [create];
  return [create, { updateOne: { filter, update: raiseLast, upsert: false } }];
}
