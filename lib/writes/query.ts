import { numberFields } from '../numbering/number-fields';
import { sendNumbered } from '../numbering/recovery';
import { untyped } from '../seams/types';
import { freshRead } from '../stored/fresh-read';
import type { Data } from '../support/data';
import { isUnacknowledged, type Call } from './call';
import { matchingNothing } from './upserts/filters';
import { planInsert, type WritePlan } from './upserts/insert-plan';
import { needsMatch, planMatch, refuseIfManyLoseNumbers } from './upserts/match-plan';
import { toSend, writeOf, type Write } from './upserts/write';

/** Each method, and the one that sends it as an update. */
export const QUERY_METHODS = {
  updateOne: 'updateOne',
  updateMany: 'updateMany',
  findOneAndUpdate: 'findOneAndUpdate',
  replaceOne: 'updateOne',
  findOneAndReplace: 'findOneAndUpdate',
} as const;

export type QueryMethod = keyof typeof QUERY_METHODS;

/** One update, replacement or upsert. */
export class Query {
  readonly write: Write;

  constructor(
    readonly call: Call,
    readonly method: QueryMethod,
    filter: Data,
    change: Data | Data[],
  ) {
    const key = QUERY_METHODS[method] === method ? 'update' : 'replacement';
    this.write = writeOf(call, { ...call.options, filter, [key]: change }, method === 'updateMany');
  }

  /**
   * An upsert runs as a plain update first, so a match uses no number. Only a miss draws one, and
   * the write that may then insert carries it: there is no moment for a match to vanish in.
   */
  async run(): Promise<unknown> {
    const { call, write } = this;
    const readsMatch = needsMatch(call.model, write);
    if (readsMatch && write.many) await refuseIfManyLoseNumbers(call, write);
    if (readsMatch && !write.many) return this.#runOnMatch();
    if (!write.upsert) return this.#send(write);
    const result = await this.#update(write);
    return this.#hasMatched(result) ? result : this.#insert();
  }

  async #runOnMatch(): Promise<unknown> {
    const { call, write } = this;
    // A miss means that someone else has changed the match, so each round follows another's success.
    for (;;) {
      const stored = await call.collection.findOne(write.filter, {
        ...write.matching,
        ...freshRead(call.session),
      });
      if (!stored)
        return write.upsert
          ? this.#insert()
          : this.#send({ ...write, filter: matchingNothing(write.filter) });
      const result = await this.#number(planMatch(call.model, write, stored), (pinned) =>
        this.#update(pinned),
      );
      if (this.#hasMatched(result)) return result;
    }
  }

  #insert(): Promise<unknown> {
    return this.#number(planInsert(this.call.model, this.write, 'none'), (write) =>
      this.#send(write),
    );
  }

  async #number(plan: WritePlan, send: (write: Write) => Promise<unknown>): Promise<unknown> {
    return sendNumbered(await numberFields(plan.fields, this.call), () => send(plan.finish()));
  }

  /** Never inserts, and always says whether it matched. */
  #update(write: Write): Promise<unknown> {
    const acknowledged = isUnacknowledged(this.call) && { writeConcern: { w: 1 } };
    return this.#send({ ...write, upsert: false }, { upsert: false, ...acknowledged });
  }

  #send(write: Write, overrides?: Data): Promise<unknown> {
    const { filter, update, replacement } = toSend(write);
    const method = update ? QUERY_METHODS[this.method] : this.method;
    return untyped(this.call.collection)[method](filter, update ?? replacement, {
      ...this.call.options,
      ...overrides,
    });
  }

  #hasMatched(result: unknown): boolean {
    if (!this.method.startsWith('findOne')) return untyped(result).matchedCount > 0;
    return (this.call.options.includeResultMetadata ? untyped(result).value : result) !== null;
  }
}
