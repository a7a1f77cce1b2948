/** What an update and a replacement have in common, once the document that they match is read. */
import { modelForData } from '../../model/sequences';
import { explicitFor } from '../../numbering/explicit';
import { isEdited, valueIn, type Slot } from '../../numbering/slot';
import { slotsOf } from '../../numbering/walk';
import { copyTree, type Data } from '../../support/data';
import { putValueAt, valueAt } from '../../support/paths';
import { isBlank } from '../../values/values';
import { applyTable, type NumberEdit } from '../common/apply-rule';
import type { DriverCall } from '../common/call';
import { ifNumberChanged, isPosition, pairTwins } from '../common/stored-slots';
import type { QueryWrite, Replacement } from './query-write';

export abstract class MatchedWrite {
  /** The write must miss if the document meets one of these by then. */
  readonly unless: Data[] = [];
  /** A later operation of the same batch then can't rely on what was read. */
  changesNumbers = false;

  constructor(
    protected readonly call: DriverCall,
    protected readonly match: Data,
  ) {}

  /** Applies the table, and gives the slots that are left to number. */
  abstract slots(): Promise<Slot[]>;

  /** What to send, once those are numbered. */
  abstract finish(): Pick<QueryWrite, 'update' | 'replacement'>;

  /** For a document or subdocument that the write gives whole. */
  protected async whole(slot: Slot, twin: Slot | undefined): Promise<Slot | undefined> {
    if (!twin || isBlank(valueIn(twin))) return this.unnumbered(slot, twin);
    const edited = await this.edit({
      slot,
      twin,
      isUnset: false,
      writes: () => true,
      // A change of scope moves a counter only in a save, and for subdocuments, which have no index.
      gives: (input) => slot.position.length > 0 || input === slot.sequence.date,
      restore: ({ leaf }, stored) => putValueAt(slot.container, leaf, stored),
    });
    // Elements shift as others come and go, and each carries its own number with it.
    if (isEdited(edited) || !twin.position.some(isPosition)) this.relyOn(twin);
    return edited;
  }

  protected async edit(edit: NumberEdit): Promise<Slot | undefined> {
    const slot = await applyTable(edit, this.call);
    this.changesNumbers ||= isEdited(slot) || isBlank(valueIn(edit.slot));
    return slot;
  }

  protected unnumbered(slot: Slot, twin: Slot | undefined): Slot {
    if (twin) this.relyOn(twin);
    this.changesNumbers ||= twin !== undefined;
    return slot;
  }

  /** For a stored document without a number, which the write gives a value. */
  protected givenValue(slot: Slot, twin: Slot | undefined): Slot {
    const { sequence } = slot;
    // Only the stored result can tell `when`, so `document-drafts.ts` numbers it afterwards.
    const waits = sequence.definition.when && explicitFor(sequence, this.call) === 'overwrite';
    return this.unnumbered({ ...slot, state: 'draft', action: waits ? 'clear' : undefined }, twin);
  }

  protected relyOn(twin: Slot): void {
    this.unless.push(...ifNumberChanged(twin));
  }
}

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
