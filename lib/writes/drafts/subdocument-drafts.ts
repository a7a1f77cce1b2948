/** A stored subdocument that an update makes due, as with `'lines.$.status'`, is numbered straight after the update. */
import { type Sequence } from '../../model/sequence';
import { modelForData } from '../../model/sequences';
import { lacksNumber } from '../../numbering/decide';
import { numberSlots } from '../../numbering/number';
import { sendNumbered } from '../../numbering/recovery';
import { pathOfInput, valueIn, type Slot } from '../../numbering/slot';
import { keptChanging, TRIES } from '../../numbering/stored-documents';
import { slotsOf } from '../../numbering/walk';
import { copyTree, type Data } from '../../support/data';
import { valueAt } from '../../support/paths';
import { excluding } from '../../syntax/filters';
import { requireOwnTransaction } from '../../transactions/required';
import { BLANK, isBlank } from '../../values/values';
import { lookUpOptions, type DriverCall } from '../common/call';
import { ifNumberChanged } from '../common/stored-slots';
import { batchOptionsFor, findIds } from '../update-steps/candidates';
import type { QueryWrite } from '../update-steps/query-write';
import type { KnownTargets } from './document-drafts';

export class SubdocumentDrafts {
  #ids: unknown[] = [];

  private constructor(
    private readonly call: DriverCall,
    private readonly sequences: readonly Sequence[],
  ) {}

  static async find(
    call: DriverCall,
    all: readonly QueryWrite[],
    { match }: KnownTargets,
  ): Promise<SubdocumentDrafts> {
    const writes = all.filter(({ needs }) => needs?.subdocumentDrafts.length);
    const sequences = [...new Set(writes.flatMap(({ needs }) => needs!.subdocumentDrafts))];
    const drafts = new SubdocumentDrafts(call, sequences);
    if (!match)
      drafts.#ids = await findIds(call, writes, {
        $or: sequences.map(({ path }) => ({ [path]: BLANK })),
      });
    else if (drafts.#blanksIn(match).length > 0) drafts.#ids = [match._id];
    for (const sequence of drafts.#ids.length > 0 ? sequences : [])
      requireOwnTransaction(sequence, call);
    return drafts;
  }

  /** Gives the sequences whose values may have changed. */
  async finish(): Promise<readonly Sequence[]> {
    for (const _id of this.#ids) {
      for (let tries = 1; !(await this.#number(_id)); tries++)
        if (tries === TRIES) throw keptChanging(this.sequences[0], _id);
    }
    return this.#ids.length > 0 ? this.sequences : [];
  }

  /** Says whether it is done. It is not if the subdocuments changed after they were read. */
  async #number(_id: unknown): Promise<boolean> {
    const { call } = this;
    const filter = { _id: { $eq: _id } };
    const stored = await call.collection.findOne(filter, lookUpOptions(call));
    if (!stored) return true;
    const $set: Data = {};
    const hydrated = modelForData(call.model, stored).hydrate(copyTree(stored));
    const due = this.#blanksIn(copyTree(stored), $set)
      .map((slot): Slot => ({
        ...slot,
        state: 'draft',
        asStored: valueAt(hydrated, slot.position),
      }))
      .filter(lacksNumber);
    if (due.length === 0) return true;

    const unless = due.flatMap((slot) => [
      ...ifNumberChanged(slot),
      ...ifOtherSubdocument(slot, stored),
    ]);
    const { matchedCount } = await sendNumbered(await numberSlots(due, call), () =>
      call.collection.updateOne(
        excluding(filter, unless),
        { $set },
        { session: call.session, ...batchOptionsFor(call, filter).writeOptions },
      ),
    );
    return matchedCount !== 0;
  }

  #blanksIn(data: Data, assigned: Data = {}): Slot[] {
    return slotsOf({
      model: modelForData(this.call.model, data),
      data,
      onAssign: (path, value) => (assigned[path.join('.')] = value),
    }).filter(
      (slot) =>
        isBlank(valueIn(slot)) &&
        this.sequences.some(({ definition }) => definition === slot.sequence.definition),
    );
  }
}

/** The conditions under which another subdocument is in its place, or it counts by something else. */
function ifOtherSubdocument({ position, sequence, container }: Slot, stored: Data): Data[] {
  const identity = valueAt(container, ['_id']) === undefined ? position : [...position, '_id'];
  const inputs = sequence.inputs.map((input) => pathOfInput(position, input));
  return [identity, ...inputs].map((path) => ({
    [path.join('.')]: { $ne: valueAt(stored, path) ?? null },
  }));
}
