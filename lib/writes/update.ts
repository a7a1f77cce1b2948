import type { mongo } from 'mongoose';
import { numberSlots } from '../numbering/number';
import { sendNumbered } from '../numbering/recovery';
import { untyped } from '../seams/types';
import type { Data } from '../support/data';
import { matchingNothing } from '../syntax/filters';
import {
  isUnacknowledged,
  lookUpOptions,
  QUERY_METHODS,
  type DriverCall,
  type QueryMethod,
  type WriteResult,
} from './common/call';
import type { KnownTargets } from './drafts/document-drafts';
import { FollowUp, needsFollowUp } from './drafts/drafts-to-number';
import { screen } from './update-steps/check-before-reading';
import { planInsert, type PendingWrite } from './update-steps/insert-plan';
import { onlyUnnumbered, planMatch, raisePastKept } from './update-steps/match-plan';
import { Misses } from './update-steps/misses';
import { toSend, writeOf, type QueryWrite } from './update-steps/query-write';

/**
 * One update, replacement or upsert. An upsert runs as a plain update first, so a match uses no
 * number. Only a miss draws one, and the write that may then insert carries it.
 */
export class NumberedQuery {
  readonly #write: QueryWrite;

  constructor(
    private readonly call: DriverCall,
    private readonly method: QueryMethod,
    filter: Data,
    change: Data | Data[],
  ) {
    const key = QUERY_METHODS[method] === method ? 'update' : 'replacement';
    const write = writeOf(
      call,
      { ...call.options, filter, [key]: change },
      method === 'updateMany',
    );
    this.#write = screen(call, write, { isBlind: write.many, isInBulk: false });
  }

  run(): Promise<unknown> {
    const write = this.#write;
    if (write.many) return this.#runOnMany();
    return write.needs?.match || needsFollowUp(this.call.model, write)
      ? this.#runOnMatch()
      : this.#updateOrInsert(write);
  }

  /** `mustCount`: the result must say what was changed, even with `w: 0`. */
  async #updateOrInsert(write: QueryWrite, mustCount = false): Promise<unknown> {
    if (!write.upsert && !mustCount) return this.#send(write);
    const result = await this.#update(write);
    return !write.upsert || this.#hasMatched(result) ? result : this.#insert();
  }

  async #runOnMany(): Promise<unknown> {
    const { call } = this;
    const write = await onlyUnnumbered(call, this.#write);
    if (write.needs?.refusal) return this.#followed({}, () => this.#insert());
    await raisePastKept(call, write);
    return this.#followed({}, (followUp) =>
      this.#updateOrInsert(followUp?.adjust(write) ?? write, followUp !== undefined),
    );
  }

  async #runOnMatch(): Promise<unknown> {
    const [call, write] = [this.call, this.#write];
    const misses = new Misses(call.model);
    for (;;) {
      const match = await call.collection.findOne(write.filter, {
        ...write.matching,
        ...lookUpOptions(call),
      });
      if (!match && !write.upsert)
        return this.#send({ ...write, filter: matchingNothing(write.filter) });
      // The upsert may still match a document that has been inserted since.
      if (!match) return this.#followed({}, () => this.#insert());
      misses.refuseIfStuck(match);
      const result = await this.#followed({ match }, async () =>
        this.#number(await planMatch(call, write, match, true), (pinned) => this.#update(pinned)),
      );
      if (this.#hasMatched(result)) return result;
    }
  }

  async #followed(
    known: KnownTargets,
    send: (followUp?: FollowUp) => Promise<unknown>,
  ): Promise<unknown> {
    if (!needsFollowUp(this.call.model, this.#write)) return send();
    const followUp = await FollowUp.begin(this.call, [this.#write], known);
    const result = await send(followUp);
    if (known.match && !this.#hasMatched(result)) return result;
    const isOne = this.method.startsWith('findOne');
    const returnsNew = isOne && this.call.options.returnDocument === 'after';
    await followUp.finish(
      isOne ? null : (result as WriteResult),
      returnsNew ? this.#documentIn(result) : undefined,
    );
    return result;
  }

  #insert(): Promise<unknown> {
    return this.#number(planInsert(this.call, this.#write, 'none'), (write) => this.#send(write));
  }

  async #number(
    plan: PendingWrite,
    send: (write: QueryWrite) => Promise<unknown>,
  ): Promise<unknown> {
    return sendNumbered(await numberSlots(plan.slots, this.call), () => send(plan.finish()));
  }

  /** Never inserts, and always says whether it matched. */
  #update(write: QueryWrite): Promise<unknown> {
    const acknowledged = isUnacknowledged(this.call) && { writeConcern: { w: 1 } };
    return this.#send({ ...write, upsert: false }, { upsert: false, ...acknowledged });
  }

  #send(write: QueryWrite, overrides?: Data): Promise<unknown> {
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
      : (result as mongo.UpdateResult).matchedCount > 0;
  }

  #documentIn(result: unknown): Data {
    return (
      this.call.options.includeResultMetadata ? (result as mongo.ModifyResult).value : result
    ) as Data;
  }
}
