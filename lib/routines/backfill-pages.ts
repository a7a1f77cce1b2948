import type { mongo } from 'mongoose';
import { collectionOf, type Sequence } from '../model/sequence';
import { limited } from '../support/batches';
import type { Data } from '../support/data';
import { freshRead } from '../support/fresh-read';
import { projectionFor } from '../writes/stored-documents';
import { pathsOf } from '../writes/upserts/filters';
import { idCondition } from './id-ranges';

interface PageSource {
  /** The page after `previous`. Empty at the end. */
  read(previous?: Data[]): Promise<Data[]>;
  /** What to pass as `from` to go on at this document. */
  resumeFrom(first: Data): unknown;
  close?(): Promise<unknown>;
}

/** The documents of a backfill, a page at a time, with the next page read ahead. */
export class Pages {
  readonly #inTurn = limited(1);
  #next: Promise<Data[]>;
  #hasStarted = false;

  constructor(private readonly source: PageSource) {
    this.#next = this.#read();
  }

  /** The next page; undefined at the end, or if `shouldStop`. The first page is always given. */
  take(shouldStop: () => boolean): Promise<Data[] | undefined> {
    return this.#inTurn(async () => {
      const page = await this.#next;
      if (page.length === 0 || (this.#hasStarted && shouldStop())) return undefined;
      this.#hasStarted = true;
      this.#next = this.#read(page);
      return page;
    });
  }

  /** Where the pages that were not taken begin. */
  async rest(): Promise<{ done: boolean; resumeFrom: unknown }> {
    const [first] = await this.#next;
    return { done: !first, resumeFrom: first ? this.source.resumeFrom(first) : null };
  }

  async close(): Promise<void> {
    await this.source.close?.();
  }

  #read(previous?: Data[]): Promise<Data[]> {
    const page = this.source.read(previous);
    // A failed read is thrown to whoever takes the page; after another failure nobody does.
    page.catch(() => undefined);
    return page;
  }
}

/** Keeps the planner on the `_id` index, except for a text search, which needs its own. */
export function idHint(filter: Data): Data {
  return pathsOf(filter).includes('$text') ? {} : { hint: { _id: 1 } };
}

export function pagesById(
  sequence: Sequence,
  filter: Data,
  {
    from,
    batchSize,
    readPreference,
  }: { from: unknown; batchSize: number; readPreference: mongo.ReadPreferenceMode },
): Pages {
  const options = {
    ...freshRead(),
    ...idHint(filter),
    projection: projectionFor(sequence),
    sort: { _id: 1 },
    limit: batchSize,
    // One more than the limit, so that the server closes the cursor with its first reply.
    batchSize: batchSize + 1,
    readPreference,
  } as const;
  return new Pages({
    async read(previous) {
      if (previous && previous.length < batchSize) return [];
      const bound = previous
        ? idCondition('$gt', previous.at(-1)?._id)
        : from === undefined
          ? {}
          : idCondition('$gte', from);
      return (await collectionOf(sequence).find({ $and: [filter, bound] }, options)).toArray();
    },
    resumeFrom: ({ _id }) => _id,
  });
}
