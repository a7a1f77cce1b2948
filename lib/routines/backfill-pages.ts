/**
 * Reads the documents of a backfill a page at a time, in a way that a later call can resume.
 *
 * In `_id` order, each page is a query that starts after the last `_id` of the page before. With
 * `sort`, the server sorts once, and the pages are cut from that one cursor.
 */
import type { mongo } from 'mongoose';
import { sequenceError } from '../errors';
import { collectionOf, type Sequence } from '../model/sequence';
import { projectionFor } from '../numbering/stored-documents';
import { batchesFrom } from '../scan/cursor';
import { literal, withVariables, type Expression } from '../scan/expressions';
import { inBatches, concurrencyLimiter } from '../support/batches';
import type { Data } from '../support/data';
import { freshRead } from '../support/driver';
import { pathsInFilter } from '../syntax/filters';
import { idCondition } from './id-ranges';

interface PageSource {
  /** Reads the page after `previous`. The page is empty at the end. */
  read(previous?: Data[]): Promise<Data[]>;
  /** Returns what to pass as `from` to continue at this document. */
  resumeFrom(first: Data): unknown;
  close?(): Promise<unknown>;
}

/** The documents of a backfill, a page at a time, with the next page read ahead. */
export class Pages {
  readonly #inTurn = concurrencyLimiter(1);
  #next: Promise<Data[]>;
  #hasStarted = false;

  constructor(private readonly source: PageSource) {
    this.#next = this.#read();
  }

  /**
   * Returns the next page, or undefined at the end or if `shouldStop` says so. The first page is
   * always returned, so that every call makes progress. Workers that call this at once take turns.
   */
  take(shouldStop: () => boolean): Promise<Data[] | undefined> {
    return this.#inTurn(async () => {
      const page = await this.#next;
      if (page.length === 0 || (this.#hasStarted && shouldStop())) return undefined;
      this.#hasStarted = true;
      this.#next = this.#read(page);
      return page;
    });
  }

  /** Says whether any page is left, and where it begins. */
  async rest(): Promise<{ done: boolean; resumeFrom: unknown }> {
    const [first] = await this.#next;
    return { done: !first, resumeFrom: first ? this.source.resumeFrom(first) : null };
  }

  async close(): Promise<void> {
    await this.source.close?.();
  }

  #read(previous?: Data[]): Promise<Data[]> {
    const page = this.source.read(previous);
    // A failed read is thrown to whoever takes the page. After another failure nobody takes it, and
    // that must not be an unhandled rejection.
    page.catch(() => undefined);
    return page;
  }
}

/** Keeps the planner on the `_id` index, except for a text search, which needs its own. */
export function idHint(filter: Data): Data {
  return pathsInFilter(filter).includes('$text') ? {} : { hint: { _id: 1 } };
}

interface PageOptions {
  /** Where to begin, or undefined for the start. */
  readonly from: unknown;
  readonly batchSize: number;
  readonly readPreference: mongo.ReadPreferenceMode;
}

/** Pages through the matching documents in `_id` order. */
export function pagesById(
  sequence: Sequence,
  filter: Data,
  { from, batchSize, readPreference }: PageOptions,
): Pages {
  const options = {
    ...freshRead(),
    ...idHint(filter),
    projection: projectionFor(sequence),
    sort: { _id: 1 },
    limit: batchSize,
    // This is one more than the limit, so that the server closes the cursor with its first reply.
    batchSize: batchSize + 1,
    readPreference,
  } as const;
  const boundAfter = (previous?: Data[]): Data => {
    if (previous) return idCondition('$gt', previous.at(-1)?._id);
    return from === undefined ? {} : idCondition('$gte', from);
  };
  return new Pages({
    async read(previous) {
      if (previous && previous.length < batchSize) return [];
      const pageFilter = { $and: [filter, boundAfter(previous)] };
      const cursor = await collectionOf(sequence).find(pageFilter, options);
      return cursor.toArray();
    },
    resumeFrom: ({ _id }) => _id,
  });
}

/**
 * Builds a sort key that orders documents by a path, with missing values last, and then by `_id`.
 */
function orderBy(sort: string): Expression {
  // The key is wrapped in `$let`. As a bare object in `$project`, it would be mapped over a stored
  // array of the same name.
  return withVariables(
    { value: { $ifNull: [`$${sort}`, null] } },
    { isMissing: { $eq: ['$$value', null] }, value: '$$value', id: '$_id' },
  );
}

/**
 * Pages through the `_id`s of the matching documents in the order of `sort`. The server sorts once,
 * because a sort for each page would take quadratic time.
 */
export function sortedPages(
  sequence: Sequence,
  filter: Data,
  { sort, from, batchSize, readPreference }: PageOptions & { sort: string },
): Pages {
  const { BSON } = sequence.connection.base.mongo;
  const start =
    from === undefined
      ? []
      : [{ $match: { $expr: { $gte: ['$order', literal(orderIn(sequence, sort, from))] } } }];
  const pipeline = [
    { $match: filter },
    { $project: { order: orderBy(sort) } },
    ...start,
    { $sort: { order: 1 } },
  ];
  async function* rows(): AsyncGenerator<Data> {
    for await (const some of batchesFrom<Data>(sequence, pipeline, { readPreference, batchSize })) {
      yield* some;
    }
  }
  const batches = inBatches(rows(), undefined, batchSize);
  return new Pages({
    read: async () => (await batches.next()).value ?? [],
    resumeFrom: ({ order }) => Buffer.from(BSON.serialize({ sort, order })).toString('base64url'),
    close: () => batches.return(undefined),
  });
}

/** Reads the sort key back from the `resumeFrom` token of an earlier call. */
function orderIn({ connection, name }: Sequence, sort: string, from: unknown): unknown {
  let token: Data | undefined;
  try {
    token = connection.base.mongo.BSON.deserialize(Buffer.from(String(from), 'base64url'));
  } catch {
    // A token that can't be decoded is refused below.
  }
  if (token?.sort === sort) return token.order;
  throw sequenceError(
    'INVALID_ARGUMENT',
    name,
    'with "sort", "from" takes only the resumeFrom of an earlier call with the same "sort". Pass that, or leave "from" out.',
  );
}
