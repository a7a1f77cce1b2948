import type { mongo } from 'mongoose';
import { sequenceError } from '../errors';
import { collationOf, collectionOf, type Sequence } from '../schema/sequences';
import type { Untyped } from '../seams/types';
import { FORMAT_TOO_LONG } from '../sequence/resolve-options';
import { scopeJson, type CounterId } from '../sequence/scope';
import { furthest, isPast } from '../sequence/steps';
import { groupBy, inBatches, mapConcurrently, toBatches } from '../support/batches';
import { codeOf } from '../support/driver-errors';
import { freshRead } from '../support/fresh-read';
import { show } from '../support/rules';
import { warnOnce } from '../warnings';
import { literal } from './expressions';
import { isShown } from './lacking-scope';
import { seriesStages } from './reading';
import { rangesOf, scopeIn, selectionsFor } from './selections';
import { summariesOf, summaryStage, SUSPECT, warnOfDoubts, type Summary } from './summaries';

type Limits = Pick<mongo.AggregateOptions, 'timeoutMS' | 'session'>;

const INVALID_REGEX = 51111;

/** Each different set of ranges adds branches to one `$or`. */
const RANGE_SETS_IN_A_QUERY = 250;
const BRANCHES = 16;

/** Automatic seeding: the highest number of each counter by any reading, with warnings about doubtful ones. */
export async function highestStored(
  sequence: Sequence,
  ids: readonly CounterId[],
): Promise<(bigint | undefined)[]> {
  // No time limit, not even the client's own: a scan that began again would never get further.
  const limits = sequence.connection.getClient()?.options?.timeoutMS ? { timeoutMS: 0 } : {};
  const summaries = await summarize(sequence, ids, limits, (group) =>
    warnOfDoubts(sequence, group),
  ).catch((error) => {
    throw codeOf(error) === INVALID_REGEX
      ? sequenceError('INVALID_OPTION', sequence.name, FORMAT_TOO_LONG, error)
      : error;
  });
  return summaries.map(({ highest, value }) => {
    if (value === undefined) return highest;
    const problem = `a new counter starts after ${show(value)}, which doesn't have the exact format or lacks its scope. If that value is not of this series, call restart({ at }).`;
    warnOnce('NEXTVAL_LOOSE_VALUE', sequence, problem);
    return highest;
  });
}

/** What is stored for each of these counters, mostly from one aggregation. */
export async function summarize(
  sequence: Sequence,
  ids: readonly CounterId[],
  limits: Limits,
  onGroup?: (group: Untyped) => void,
): Promise<Summary[]> {
  const identity = ({ scope, period }: CounterId): string => scopeJson([scope, period]);
  const found = new Map(ids.map((id): [string, Summary] => [identity(id), { id }]));
  const read = async (some: readonly CounterId[]): Promise<boolean> => {
    let isSure = true;
    for await (const group of await aggregate(sequence, some, limits)) {
      onGroup?.(group);
      if (group.lacksShown) isSure = false;
      for (const [index, summary] of summariesOf(sequence, group).entries()) {
        // A collation can make the server give another spelling than was asked for.
        const id = identity(
          group.isWanted && index === 0 ? { ...summary.id, scope: some[0].scope } : summary.id,
        );
        if (found.has(id)) found.set(id, merge(sequence, found.get(id)!, summary));
      }
    }
    return isSure;
  };
  const alike = groupBy(ids, (id) => JSON.stringify(rangesOf(sequence, id)));
  for await (const groups of inBatches(alike.values(), undefined, RANGE_SETS_IN_A_QUERY)) {
    // Each branch of the query repeats the scopes.
    for (const batch of toBatches(groups.flat(), (id) => BRANCHES * identity(id).length)) {
      // Only the server can tell a scope's spellings, or the values that fit it. It is asked about one at a time.
      if (batch.length > 1 && !collationOf(sequence) && (await read(batch))) continue;
      await mapConcurrently(batch, 8, (id) => read([id]));
    }
  }
  return ids.map((id) => found.get(identity(id))!);
}

async function aggregate(
  sequence: Sequence,
  ids: readonly CounterId[],
  limits: Limits,
): Promise<AsyncIterable<Untyped>> {
  const idsIn = (source: Sequence): CounterId[] =>
    ids.map((id) => ({ ...id, scope: scopeIn(source, sequence, id.scope) }));
  const lacking = sequence.scope.flatMap((_, index) =>
    isShown(sequence, index)
      ? {
          $and: [
            { $eq: [{ $arrayElemAt: ['$storedScope', index] }, null] },
            { $or: ['$isInferred', { $eq: ['$number', null] }] },
          ],
        }
      : [],
  );
  const flags =
    ids.length > 1
      ? { lacksShown: { $max: { $or: lacking } } }
      : { isWanted: { $max: { $eq: ['$scope', literal(ids[0].scope)] } } };
  const pipeline = [
    ...seriesStages(sequence, (source) => selectionsFor(source, idsIn(source), !limits.session)),
    summaryStage(sequence, { ...flags, ...SUSPECT }),
  ];
  // A transaction can't run the `$unionWith` of a shared series, so that reads what is committed.
  const session = pipeline.some((stage) => '$unionWith' in stage) ? undefined : limits.session;
  const collation = collationOf(sequence) ?? (rangesOf(sequence, ids[0]) && { locale: 'simple' });
  // Before the first connection, Mongoose gives a promise of the cursor.
  return collectionOf(sequence).aggregate(pipeline, {
    ...limits,
    ...freshRead(session),
    collation,
    allowDiskUse: true,
    batchSize: 10_000,
  });
}

function merge({ definition: { steps } }: Sequence, known: Summary, next: Summary): Summary {
  if (next.highest === undefined) return known;
  const exact = next.exact === undefined ? known.exact : furthest(steps, next.exact, known.exact);
  const { highest, value } =
    known.highest === undefined || isPast(steps, next.highest, known.highest) ? next : known;
  return { id: known.id, exact, highest, value: highest === exact ? undefined : value };
}
