import { modelForData } from '../model/sequences';
import { valueIn, type Slot } from '../numbering/slot';
import { slotsOf } from '../numbering/subdocuments';
import { copyTree, type Data } from '../support/data';
import { valueAt } from '../support/paths';
import { isBlank } from '../values/values';
import type { DriverCall } from '../writes/call';
import { pairTwins } from '../writes/edits/twins';
import type { QueryWrite, Replacement } from '../writes/upserts/write';
import { MatchedWrite } from './matched-write';

/** A replacement, and the document that it matches. */
export class MatchedReplacement extends MatchedWrite {
  readonly #body: Data;
  /** What the body leaves blank is carried over on the server, unless numbering fills it. */
  readonly #carried: Set<string>;

  constructor(call: DriverCall, { body, carried }: Replacement, match: Data) {
    super(call, match);
    this.#body = { ...copyTree(body), _id: body._id ?? match._id };
    this.#carried = new Set(carried.filter((path) => isBlank(valueAt(body, path.split('.')))));
  }

  async slots(): Promise<Slot[]> {
    const model = modelForData(this.call.model, this.#body);
    const found = slotsOf({
      model,
      data: this.#body,
      onAssign: (path) => this.#carried.delete(path.join('.')),
    })
      .filter(({ sequence }) => sequence.path !== '_id')
      // Subdocuments may count by the document's own number.
      .sort((a, b) => Math.sign(a.position.length) - Math.sign(b.position.length));
    const twins = pairTwins(found, slotsOf({ model, data: this.match }));
    const slots: (Slot | undefined)[] = [];
    for (const slot of found) {
      const twin = twins.get(slot);
      if (slot.position.length > 0 || !isBlank(valueIn(twin!)))
        slots.push(await this.whole(slot, twin));
      else if (!isBlank(valueIn(slot))) slots.push(this.givenValue(slot, twin));
    }
    return slots.filter((slot) => slot !== undefined);
  }

  finish(): Pick<QueryWrite, 'replacement'> {
    return { replacement: { body: this.#body, carried: [...this.#carried] } };
  }
}
