import { requireTransactionOrOwn } from '../counter/gapless';
import { numberFields } from '../numbering/number-fields';
import { sendNumbered } from '../numbering/recovery';
import { untyped } from '../seams/types';
import { freshRead } from '../stored/fresh-read';
import type { Data } from '../support/data';
import { isUnacknowledged, type Call } from './call';
import { Drafts, draftSequencesOf } from './updates/drafts';
import { pushesOf, refusePushes } from './updates/pushes';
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

/**
 * One update, replacement or upsert. An upsert runs as a plain update first, so a match uses no
 * number. Only a miss draws one, and the write that may then insert carries it.
 */
export class Query {
  readonly #write: Write;

  constructor(
    private readonly call: Call,
    private readonly method: QueryMethod,
    filter: Data,
    change: Data | Data[],
  ) {
    const key = QUERY_METHODS[method] === method ? 'update' : 'replacement';
    this.#write = writeOf(
      call,
      { ...call.options, filter, [key]: change },
      method === 'updateMany',
    );
  }

  run(): Promise<unknown> {
    const [{ model }, write] = [this.call, this.#write];
    const hasDrafts = draftSequencesOf(model).length > 0;
    if (write.many) return this.#runOnMany(hasDrafts);
    return hasDrafts || needsMatch(model, write) ? this.#runOnMatch() : this.#updateOrInsert(write);
  }

  async #updateOrInsert(write: Write, isFollowed = false): Promise<unknown> {
    if (!write.upsert && !isFollowed) return this.#send(write);
    const result = await this.#update(write);
    return !write.upsert || this.#hasMatched(result) ? result : this.#insert();
  }

  async #runOnMany(hasDrafts: boolean): Promise<unknown> {
    const [call, write] = [this.call, this.#write];
    refusePushes(call.model, write, 'in updateMany');
    await refuseIfManyLoseNumbers(call, write);
    const drafts = await Drafts.find(call, [write]);
    const result = await this.#updateOrInsert(drafts.guard(write), hasDrafts);
    await drafts.number();
    return result;
  }

  async #runOnMatch(): Promise<unknown> {
    const [call, write] = [this.call, this.#write];
    for (const { sequence } of pushesOf(call.model, write.update))
      requireTransactionOrOwn(sequence, call.session);
    // A miss means that someone else has changed the match, so each round follows another's success.
    for (;;) {
      const match = await call.collection.findOne(write.filter, {
        ...write.matching,
        ...freshRead(call.session),
      });
      if (!match)
        return write.upsert
          ? this.#insert()
          : this.#send({ ...write, filter: matchingNothing(write.filter) });
      const drafts = Drafts.of(call, match);
      const plan = planMatch(call.model, drafts.guard(write), match, true);
      const result = await this.#number(plan, (pinned) => this.#update(pinned));
      if (!this.#hasMatched(result)) continue;
      const returnsNew =
        this.method.startsWith('findOne') && call.options.returnDocument === 'after';
      if ((await drafts.number()) && returnsNew) await drafts.refresh(this.#documentIn(result));
      return result;
    }
  }

  #insert(): Promise<unknown> {
    return this.#number(planInsert(this.call.model, this.#write, 'none'), (write) =>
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
    return this.method.startsWith('findOne')
      ? this.#documentIn(result) !== null
      : untyped(result).matchedCount > 0;
  }

  #documentIn(result: unknown): Data {
    return this.call.options.includeResultMetadata ? untyped(result).value : untyped(result);
  }
}
