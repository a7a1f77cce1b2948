import { collectionOf, type Sequence } from '../model/sequence';
import { between } from '../support/rules';
import { checkArgument } from './arguments';
import { requireWritable } from './backfill-limits';
import { idCondition, type IdRange } from './id-ranges';
import { seedFirst } from './seed';

export const aPartCount = between(1, 10_000);

/** `seeds: false` is for a dry run, whose ranges are not yet ready to be backfilled quickly. */
export async function split(sequence: Sequence, parts: number, seeds = true): Promise<IdRange[]> {
  checkArgument(sequence, 'parts', parts, aPartCount);
  await requireWritable(sequence, 'backfill');
  if (seeds) await seedFirst(sequence, { isForBackfill: true });

  const collection = collectionOf(sequence);
  const total = Number(await collection.countDocuments(sequence.filter));
  const count = Math.max(1, Math.min(parts, total));
  const startOf = (part: number): number => Math.floor((part * total) / count);
  // The first range has a bound too, so that its backfill doesn't seed again.
  const ranges: IdRange[] = [{ from: new sequence.connection.base.mongo.MinKey() }];
  for (let part = 1; part < count; part++) {
    const previous = ranges[part - 1];
    // Each skip starts at the last bound, so all of them together walk the index once.
    const next = await collection.findOne(
      { ...sequence.filter, ...idCondition('$gte', previous.from) },
      {
        projection: { _id: 1 },
        sort: { _id: 1 },
        hint: { _id: 1 },
        skip: startOf(part) - startOf(part - 1),
      },
    );
    if (!next) break;
    previous.to = next._id;
    ranges.push({ from: next._id });
  }
  return ranges;
}
