/**
 * An update misses if its match changes after it was read, and is then tried again. This file ends
 * those retries when they take too long, or can never succeed.
 */
import { sequenceError } from '../../errors';
import { sequencesOfFamily } from '../../model/sequences';
import { DEFAULTS } from '../../options/options';
import type { Data } from '../../support/data';
import { excluding } from '../../syntax/filters';
import { isSameValue } from '../../values/scope';
import { lookUpOptions, type DriverCall } from '../common/call';

/**
 * After this many misses of one document, the plugin asks whether its own condition can ever be
 * met.
 */
const SUSPICIOUS_REPEATS = 3;

/** Watches the retries of one update. */
export class Misses {
  /** How many times in a row the same document has been read again. */
  repeats = 0;
  #lastMatch?: Data;
  #firstMissAt?: number;

  constructor(private readonly call: DriverCall) {}

  /**
   * Call this with each match that is read, and the conditions that will make the write miss it.
   */
  async refuseIfStuck(match: Data, missIf: readonly Data[]): Promise<void> {
    const last = this.#lastMatch;
    this.#lastMatch = match;
    if (!last) return;
    this.repeats = isSameValue(last._id, match._id) ? this.repeats + 1 : 0;
    this.#firstMissAt ??= performance.now();
    const { model } = this.call;
    const sequence = sequencesOfFamily(model).at(0);
    const name = sequence?.name ?? model.modelName;
    const definition = sequence?.definition ?? DEFAULTS;
    if (performance.now() - this.#firstMissAt > definition.timeoutMS) {
      throw sequenceError(
        'TIMEOUT',
        name,
        `for ${definition.timeoutMS} ms, other writes changed this update's match each time after it was read. Nothing was written. Try again.`,
      );
    }
    const looksStuck = this.repeats >= SUSPICIOUS_REPEATS && isSameValue(last, match);
    if (looksStuck && (await this.#alwaysMisses(match._id, missIf))) {
      throw sequenceError(
        'UNSUPPORTED',
        name,
        "the update can't find its document again by the values that were read, as where a scope is an object with keys that JavaScript reorders. Nothing was written. Count by a plain value, such as an id.",
      );
    }
  }

  /** Whether the conditions exclude the document even though it is unchanged since it was read. */
  async #alwaysMisses(_id: unknown, missIf: readonly Data[]): Promise<boolean> {
    if (missIf.length === 0) return false;
    const { call } = this;
    const filter = excluding({ _id: { $eq: _id } }, missIf);
    const options = { ...lookUpOptions(call), projection: { _id: 1 } };
    return (await call.collection.findOne(filter, options)) === null;
  }
}
