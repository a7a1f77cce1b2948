import type { mongo } from 'mongoose';
import { collectionOf, inputsOf, type Sequence } from '../schema/sequences';
import { freshRead } from '../stored/fresh-read';
import { inTurn } from '../support/collections';
import type { Data } from '../support/data';
import { pathsOf } from '../writes/upserts/filters';
import { idCondition } from './id-ranges';

/** What numbering reads of a document. Only `when` needs all of it. */
export function projectionFor(sequence: Sequence): Data | undefined {
  if (sequence.definition.when) return undefined;
  const paths = ['_id', ...inputsOf(sequence).map(({ segments }) => segments[0])];
  return Object.fromEntries(paths.map((path) => [path, 1]));
}

/** Keeps the planner on the `_id` index, except for a text search, which needs its own. */
export function idHint(filter: Data): Data {
  return pathsOf(filter).includes('$text') ? {} : { hint: { _id: 1 } };
}

/** The matching documents in `_id` order, a page at a time, with the next page read ahead. */
export class Pages {
  readonly #read: (bound: Data) => Promise<Data[]>;
  readonly #batchSize: number;
  readonly #inTurn = inTurn();
  #next: Promise<Data[]>;
  #hasStarted = false;

  constructor(
    sequence: Sequence,
    filter: Data,
    from: unknown,
    options: { batchSize: number; readPreference: mongo.ReadPreferenceMode },
  ) {
    const { batchSize, readPreference } = options;
    const findOptions = {
      projection: projectionFor(sequence),
      sort: { _id: 1 },
      ...idHint(filter),
      ...freshRead(),
      limit: batchSize,
      // One more than the limit, so that the server closes the cursor with its first reply.
      batchSize: batchSize + 1,
      readPreference,
    } as const;
    this.#batchSize = batchSize;
    this.#read = (bound) => {
      const page = (async () =>
        (await collectionOf(sequence).find({ $and: [filter, bound] }, findOptions)).toArray())();
      // A failed read is thrown to whoever takes the page; after another failure nobody does.
      page.catch(() => undefined);
      return page;
    };
    this.#next = this.#read(from === undefined ? {} : idCondition('$gte', from));
  }

  /** The next page; undefined at the end, or if `shouldStop`. The first page is always given. */
  take(shouldStop: () => boolean): Promise<Data[] | undefined> {
    return this.#inTurn(async () => {
      const page = await this.#next;
      if (page.length === 0 || (this.#hasStarted && shouldStop())) return undefined;
      this.#hasStarted = true;
      const isLast = page.length < this.#batchSize;
      this.#next = isLast
        ? Promise.resolve([])
        : this.#read(idCondition('$gt', page[page.length - 1]._id));
      return page;
    });
  }

  /** The first page that was not taken. */
  peek(): Promise<Data[]> {
    return this.#next;
  }
}
