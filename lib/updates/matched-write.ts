/** What an update and a replacement have in common, once the document that they match is read. */
import { explicitFor } from '../numbering/explicit';
import { isEdited, valueIn, type Slot } from '../numbering/slot';
import type { Data } from '../support/data';
import { deleteValueAt, setValueAt } from '../support/paths';
import { isBlank } from '../values/values';
import type { DriverCall } from '../writes/call';
import { applyTable, type NumberEdit } from '../writes/edits/apply-table';
import { ifNumberChanged, isPosition } from '../writes/edits/twins';
import type { QueryWrite } from '../writes/upserts/write';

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
      restore: ({ leaf }, stored) =>
        stored === undefined
          ? deleteValueAt(slot.container, leaf)
          : setValueAt(slot.container, leaf, stored),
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
    // Only the stored result can tell `when`, so `drafts.ts` numbers it afterwards.
    const waits = sequence.definition.when && explicitFor(sequence, this.call) === 'overwrite';
    return this.unnumbered({ ...slot, state: 'draft', action: waits ? 'clear' : undefined }, twin);
  }

  protected relyOn(twin: Slot): void {
    this.unless.push(...ifNumberChanged(twin));
  }
}
