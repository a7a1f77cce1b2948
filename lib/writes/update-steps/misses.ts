import { sequenceError } from '../../errors';
import { sequencesOfFamily } from '../../model/sequences';
import { DEFAULTS } from '../../options/options';
import type { AnyModel } from '../../seams/types';
import type { Data } from '../../support/data';
import { isSameValue } from '../../values/scope';

/** Three misses of a document that stays the same are no race. */
const SAME_MATCH_LIMIT = 3;

/**
 * Bounds the retries of an update that is pinned to what was read. A miss normally means that
 * someone else has changed the match, so each round follows another's success.
 */
export class Misses {
  #previous?: Data;
  #repeats = 0;
  #since?: number;

  constructor(private readonly model: AnyModel) {}

  /** Takes each match that is read. */
  refuseIfStuck(match: Data): void {
    const previous = this.#previous;
    this.#previous = match;
    if (!previous) return;
    const [{ name, definition } = { name: this.model.modelName, definition: DEFAULTS }] =
      sequencesOfFamily(this.model);
    this.#repeats = isSameValue(previous, match) ? this.#repeats + 1 : 0;
    if (this.#repeats === SAME_MATCH_LIMIT) {
      throw sequenceError(
        'UNSUPPORTED',
        name,
        "the update can't find its document again by the values that were read, as where a scope is an object with keys that JavaScript reorders. Nothing was written. Count by a plain value, such as an id.",
      );
    }
    // Under a queue of updates that each take their own document, the match is another each time.
    if (this.#since === undefined || !isSameValue(previous._id, match._id))
      this.#since = performance.now();
    if (performance.now() - this.#since > definition.timeoutMS) {
      throw sequenceError(
        'TIMEOUT',
        name,
        `the document kept changing for ${definition.timeoutMS} ms while it was being numbered. Nothing was written. Try again.`,
      );
    }
  }
}
