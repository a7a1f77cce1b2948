/** Moves counters on, for seeding and imports. It never moves one back. */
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

/** The counters are of one sequence. Gives how many it moved or created. */
export async function raiseCounters(
  values: readonly CounterValue[],
  mendsRestOf?: Sequence,
): Promise<number> {
  const batches = toBatches(values, ({ counter }) => 2 * sizeOfKey(counter));
  const sequence = values[0]?.counter.sequence ?? mendsRestOf;
  if (batches.length === 0 && mendsRestOf) batches.push([]);
  let raised = 0;
  for (const batch of batches) {
    const mendsRest = mendsRestOf !== undefined && batch === batches.at(-1);
    raised += await runCommand(sequence, undefined, (command) => raise(batch, mendsRest, command));
    announceSet(
      sequence,
      batch.map(({ counter }) => counter),
    );
  }
  return raised;
}

/** With `mendsRest`, the sequence's other counters that hold no whole number go back to their start. */
async function raise(
  values: readonly CounterValue[],
  mendsRest: boolean,
  command: Command,
): Promise<number> {
  const sequence = declaredOf(command.sequence);
  const { steps } = sequence.definition;
  const operator = steps.step > 0n ? '$max' : '$min';
  const keys = values.map(({ counter }) => counter.key);
  const lasts = values.map(({ counter, last }) =>
    asLong(sequence, lastOfNewCounter(stepsOf(counter), last)),
  );
  // `$max` would leave text as it is, since text sorts after all numbers. A key that isn't listed has the index -1.
  const atLeast = {
    $arrayElemAt: [
      literal([...lasts, asLong(sequence, origin(steps))]),
      { $indexOfArray: [literal(keys), '$_id'] },
    ],
  };
  const held = wholeNumberExpression('$last', untidyNumberExpression('$last'));
  const mend = {
    filter: {
      ...(mendsRest ? countersNamed(sequence.name) : { _id: { $in: keys } }),
      last: { $not: { $type: ['long', 'int'] } },
    },
    update: [{ $set: { last: { $toLong: { [operator]: [held, atLeast] } } } }],
  };
  const moves = values.flatMap(movesTo);
  const result = await command.collection.bulkWrite([{ updateMany: mend }, ...moves], {
    ...command.writeOptions(),
    ordered: false,
  });
  await markAfterRaising(values, command);
  return result.modifiedCount + result.upsertedCount;
}

/** The writes that raise one counter, or create it. */
function movesTo({ counter, last, first }: CounterValue): mongo.AnyBulkWriteOperation[] {
  const { sequence, key } = counter;
  const steps = stepsOf(counter);
  const [raiseTo, lowerTo] = steps.step > 0n ? ['$max', '$min'] : ['$min', '$max'];
  const filter: Data = { _id: key };
  const updateOne = (update: Data, upsert: boolean): mongo.AnyBulkWriteOperation => ({
    updateOne: { filter, update, upsert },
  });
  const lastIfNew = lastOfNewCounter(steps, last);
  const raising = { [raiseTo]: { last: asLong(sequence, last) } };
  const opening =
    first === undefined
      ? { $setOnInsert: firstAfter(sequence, lastIfNew) }
      : { [lowerTo]: { first: asLong(sequence, first) } };
  if (lastIfNew === last) return [updateOne({ ...raising, ...opening }, true)];

  // Only a new counter goes on to `start`. One that exists keeps counting from where it is.
  const $setOnInsert = { ...opening.$setOnInsert, last: asLong(sequence, lastIfNew) };
  const create = updateOne({ ...opening, $setOnInsert }, true);
  return last === beforeAll(steps) ? [create] : [create, updateOne(raising, false)];
}
