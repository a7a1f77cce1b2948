/**
 * The aggregation pipelines of a scan, and the cursor that streams their results. The server sends
 * only the few paths that a scan reads, under the fixed keys of `Stored`.
 */
import type { mongo } from 'mongoose';
import { ANY_KEY, collationOf, collectionOf, type Sequence } from '../model/sequence';
import { documentFilterOf } from '../model/series';
import { takeBatch } from '../seams/cursors';
import { BATCH_SIZE } from '../support/batches';
import type { Data } from '../support/data';
import { freshRead } from '../support/driver';
import type { Segments } from '../support/paths';
import { nextTurn } from '../support/timers';
import { cond, isType, literal, wholeNumberExpression } from './expressions';
import { scopeKeysOf } from './rows';
import type { Selection } from './selections';

export type CursorOptions = mongo.AggregateOptions & { signal?: AbortSignal };

/** Streams an aggregation, and lets the application run between batches. */
export async function* batchesFrom<Item>(
  sequence: Sequence,
  pipeline: Data[],
  options: CursorOptions = {},
): AsyncGenerator<Item[]> {
  options.signal?.throwIfAborted();
  const defaults = { collation: collationOf(sequence), allowDiskUse: true, batchSize: BATCH_SIZE };
  // Before the first connection, Mongoose gives a promise of the cursor.
  const cursor = await collectionOf(sequence).aggregate(pipeline, {
    ...freshRead(options.session),
    ...defaults,
    ...options,
  });
  let hasMore = cursor.hasNext();
  try {
    while (await hasMore) {
      options.signal?.throwIfAborted();
      const batch = takeBatch(cursor) as Item[];
      // The server reads the next batch while this one is used.
      hasMore = cursor.hasNext();
      // The loop sees a failure when it next waits. Until then, it must not count as unhandled.
      hasMore.catch(() => undefined);
      await nextTurn();
      yield batch;
    }
  } finally {
    await Promise.allSettled([hasMore]);
    await cursor.close();
  }
}

/**
 * Builds the stages that give a `Stored` for each selected document or subdocument. `source` is the
 * sequence whose model is read. `scanned` is the sequence that the scan is for. The two differ
 * only where several models share their counters.
 */
export function storedStages(source: Sequence, scanned: Sequence, selection: Selection): Data[] {
  const { path, containers, definition } = source;
  const furthest = [
    { $match: { $expr: { $ne: [wholeNumberExpression(`$${path}`), null] } } },
    { $sort: { [path]: definition.steps.step > 0n ? -1 : 1 } },
    { $limit: 1 },
  ];
  const readPaths = scanned.scope.map(({ name }) =>
    source.scope.find((readPath) => readPath.name === name),
  );
  const paths = [
    ['value', source],
    ['numberField', source.numberPath],
    ['periodField', source.periodPath],
    ['date', source.date],
    ...scopeKeysOf(scanned).map((key, index) => [key, readPaths[index]] as const),
  ] as const;
  const columns = paths.flatMap(([key, field]) =>
    field ? [[key, `$${unwoundPath(field.path)}`]] : [],
  );
  return [
    { $match: { ...documentFilterOf(source), ...selection.match } },
    ...(selection.furthestOnly ? furthest : []),
    ...unwindStages(containers),
    { $project: { ...Object.fromEntries(columns), ...selection.projection } },
  ];
}

/**
 * Builds the stages that give one document for each subdocument. In that document, the subdocument
 * stands in the place of its array or `Map`.
 */
function unwindStages(containers: readonly Segments[]): Data[] {
  const stages: Data[] = [];
  const walked: string[] = [];
  for (const container of containers) {
    for (const segment of container) {
      if (segment === ANY_KEY) stages.push(...unwindMapStages(walked.join('.')));
      else walked.push(segment);
    }
    stages.push({ $unwind: `$${walked.join('.')}` });
  }
  return stages;
}

function unwindMapStages(path: string): Data[] {
  const map = cond(isType(`$${path}`, 'object'), `$${path}`, literal({}));
  const values = { $map: { input: { $objectToArray: map }, in: '$$this.v' } };
  return [{ $set: { [path]: values } }, { $unwind: `$${path}` }];
}

/** Returns where a path is after `unwindStages`, which takes out the keys of each `Map`. */
function unwoundPath(path: string): string {
  return path.replaceAll(`.${ANY_KEY}`, '');
}

/**
 * Builds the stages for a sequence of plain numbers, where the server can find the highest. Each
 * scope gives its highest value that is stored as a number, and its highest that is stored as text.
 * A value that the server can't convert is sent once, so that the client can try to read it.
 */
export function highestStages(source: Sequence, scanned: Sequence, selection: Selection): Data[] {
  const scopeFields = (prefix: string): Data =>
    Object.fromEntries(scopeKeysOf(scanned).map((key) => [key, prefix + key]));
  const projection = {
    ...selection.projection,
    number: wholeNumberExpression(`$${unwoundPath(source.path)}`),
  };
  const furthest = scanned.definition.steps.step > 0n ? '$max' : '$min';
  // Values are grouped by kind: true for digits in text, false for a number, and `[value]` for a
  // value that can't be converted. `value` turns a group back into what was stored.
  const kind = cond({ $eq: ['$number', null] }, ['$value'], isType('$value', 'string'));
  const value = cond(
    { $isArray: '$_id.kind' },
    { $arrayElemAt: ['$_id.kind', 0] },
    cond('$_id.kind', { $toString: '$number' }, '$number'),
  );
  const _id = { ...scopeFields('$'), kind };
  return [
    ...storedStages(source, scanned, { ...selection, projection }),
    { $group: { _id, number: { [furthest]: '$number' }, count: { $sum: 1 } } },
    { $project: { _id: 0, count: 1, value, ...scopeFields('$_id.') } },
  ];
}
