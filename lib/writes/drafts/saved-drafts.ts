/**
 * A save judges a draft by the stored document and its own changes. That is not enough for two saves
 * at the same moment. Say that `when` needs `paid` and `approved`, and each save sets one: each
 * sees a draft, and together they issue it.
 *
 * So if a path that `when` read has changed by the time of the write, the draft is read again
 * afterwards, and numbered if it is due. The save neither fails nor runs its hooks twice.
 */
import type { mongo } from 'mongoose';
import { valueIn, type Slot, type TopDocument } from '../../numbering/slot';
import { slotsOf } from '../../numbering/walk';
import { dataOf, isDocument } from '../../seams/documents';
import { groupBy } from '../../support/batches';
import type { Data } from '../../support/data';
import { putValueAt, valueAt, type Segments } from '../../support/paths';
import { excluding } from '../../syntax/filters';
import { scopeJson } from '../../values/scope';
import { isBlank } from '../../values/values';
import { isUnacknowledged, type DriverCall } from '../common/call';
import { ifChanged } from '../common/if-changed';
import { pairWithStored } from '../common/stored-slots';
import { askWhen } from '../common/when-reads';
import { findIds, findMatching } from '../update-steps/candidates';
import { numberIssuedDrafts } from './drafts-to-number';

/** The drafts of one document, and what the save took for granted when it left them drafts. */
interface JudgedDocument {
  readonly root: TopDocument;
  readonly drafts: readonly Slot[];
  readonly whenPaths: readonly Segments[];
}

/** The stored drafts that some saves leave without a number. */
export class SavedDrafts {
  private constructor(private readonly documents: readonly JudgedDocument[]) {}

  /** Call this once the slots are numbered. It gives undefined if no stored draft is left. */
  static among(slots: readonly Slot[]): SavedDrafts | undefined {
    const drafts = slots.filter((slot) => slot.judgedOn && isBlank(valueIn(slot)));
    const documents = [...groupBy(drafts, ({ root }) => root)]
      .map(([root, own]) => ({
        root,
        drafts: own,
        whenPaths: own.flatMap(pathsAtRisk),
      }))
      .filter(({ whenPaths }) => whenPaths.length > 0);
    return documents.length > 0 ? new SavedDrafts(documents) : undefined;
  }

  /**
   * Sends the save of one document. It first tries with the condition that nothing which `when`
   * read has changed. Only if that misses must the draft be read again afterwards.
   */
  async send(
    call: DriverCall,
    filter: Data,
    sendWith: (filter: Data) => Promise<mongo.UpdateResult>,
  ): Promise<mongo.UpdateResult> {
    if (call.session?.inTransaction()) return sendWith(filter);
    const [{ root, whenPaths }] = this.documents;
    if (!isUnacknowledged(call)) {
      const guarded = await sendWith(excluding(filter, ifChanged(whenPaths, root.stored!)));
      if (guarded.matchedCount > 0) return guarded;
    }
    const result = await sendWith(filter);
    if (result.matchedCount !== 0) await this.numberIfIssued(call);
    return result;
  }

  /**
   * Numbers the drafts that the saves have issued together with other writes. Call it after them.
   */
  async numberIfIssued(call: DriverCall): Promise<void> {
    // In a transaction, another's write of the same document is a conflict.
    if (call.session?.inTransaction()) return;
    // `judgedOn` is the document with the save's changes, as `when` saw it. If the stored document
    // differs from that at a path which `when` read, another write has changed it.
    const changedSince = this.documents.map(({ root, whenPaths, drafts: [{ judgedOn }] }) => ({
      filter: {
        _id: { $eq: dataOf(root.data)._id },
        $or: ifChanged(whenPaths, judgedOn!),
      },
      matching: {},
    }));
    const ids = await findIds(call, changedSince, {});
    const drafts = this.documents.flatMap((document) => document.drafts);
    const sequences = [...new Set(drafts.map(({ sequence }) => sequence))];
    const changed = await numberIssuedDrafts(call, [{ sequences, ids }]);
    if (changed.length > 0) await this.#showNumbers(call, ids);
  }

  /** Gives the callers' documents the numbers that are stored now. */
  async #showNumbers(call: DriverCall, ids: readonly unknown[]): Promise<void> {
    const byId = groupBy(this.documents, ({ root }) => scopeJson(dataOf(root.data)._id));
    const queries = ids.map((_id) => ({ filter: { _id: { $eq: _id } }, matching: {} }));
    for await (const data of findMatching(call, queries, {})) {
      for (const { root, drafts } of byId.get(scopeJson(data._id)) ?? []) {
        const storedSlots = slotsOf({ model: root.model, data });
        for (const [slot, storedSlot] of pairWithStored(drafts, storedSlots)) {
          for (const { leaf } of slot.sequence.writtenPaths)
            putValueAt(slot.container, leaf, valueAt(storedSlot.container, leaf));
        }
      }
    }
  }
}

/**
 * Lists the paths that `when` read to say that this is still a draft. Another write that changes
 * one of them may issue it.
 */
function pathsAtRisk(slot: Slot): Segments[] {
  const judged = slot.asStored ?? slot.document;
  if (!isDocument(judged)) return [];
  const { isDue, whenPaths } = askWhen(slot, judged);
  // Under `gapless: 'auto'`, a draft that is due gets its number as the save is sent.
  return isDue ? [] : whenPaths;
}
