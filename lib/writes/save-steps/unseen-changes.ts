/**
 * The other steps of a save look only at the slots that the document has in memory. This one looks
 * at the update that Mongoose has built, and refuses it if it would harm a number in another way.
 */
import { sequenceError, type SequenceError } from '../../errors';
import { ownSequencesOf } from '../../model/all-sequences';
import type { ReadPath, Sequence } from '../../model/sequence';
import { modelForData } from '../../model/sequences';
import { renumberFor } from '../../numbering/call-options';
import { scopeChanged } from '../../numbering/refusals';
import { pathOf, rootOf, valueIn, type Slot } from '../../numbering/slot';
import { slotsOf } from '../../numbering/walk';
import { dataOf, modelOf } from '../../seams/documents';
import type { AnyDocument } from '../../seams/types';
import type { Data } from '../../support/data';
import { ancestorsOf, overlaps } from '../../support/paths';
import { pathsNamedBy } from '../../syntax/editable-update';
import { isBlank } from '../../values/values';
import { lookUpOptions, type DriverCall } from '../common/call';
import { changedScopePath } from '../common/series-change';
import {
  changesKind,
  kindKeyOf,
  kindsOf,
  refusePaddedPositions,
  sequenceOfOnlyOne,
} from '../common/ways-around';
import { cannotRenumberBesideOperator, hasOperatorAround } from './array-operators';

/** Throws if the update would change a number, or its scope, that numbering has not seen. */
export async function refuseUnseenChanges(
  call: DriverCall,
  document: AnyDocument,
  update: Data,
): Promise<void> {
  const paths = pathsNamedBy(update);
  refusePaddedPositions(modelOf(document), paths);
  refuseOtherKind(call, document, paths);
  await refuseChangedParent(call, document, update, paths);
}

/** Refuses a change of the discriminator key that would add or remove a sequence. */
function refuseOtherKind(call: DriverCall, document: AnyDocument, paths: readonly string[]): void {
  const model = modelOf(document);
  const key = kindKeyOf(model);
  if (!key || !paths.includes(key)) return;
  const [base] = kindsOf(model);
  const unshared = sequenceOfOnlyOne(model, modelForData(base, dataOf(document)), call);
  if (unshared) throw changesKind(unshared);
}

/**
 * Refuses a change of a `$parent.` scope path, if a stored subdocument that the save doesn't have
 * counts by it. Such a subdocument was not selected, or was added after the document was loaded.
 */
async function refuseChangedParent(
  call: DriverCall,
  document: AnyDocument,
  update: Data,
  paths: readonly string[],
): Promise<void> {
  const root = rootOf(document);
  const gives = ({ inRoot, segments, path }: ReadPath): boolean =>
    inRoot &&
    !document.$isDefault(path) &&
    paths.some((named) => overlaps(named.split('.'), segments));
  const isAffected = (sequence: Sequence): boolean =>
    sequence.containers.length > 0 &&
    renumberFor(sequence, call) !== false &&
    sequence.scope.some(gives);
  if (!ownSequencesOf(root.model).some(isAffected)) return;

  const filter = { _id: { $eq: dataOf(document)._id } };
  const data = await call.collection.findOne(filter, lookUpOptions(call));
  // An operator such as `$push` or `$pull` leaves an array's other items as they are stored.
  const rewritten = new Set(pathsNamedBy({ $set: update.$set ?? {}, $unset: update.$unset ?? {} }));
  const loaded = new Set(
    slotsOf(root)
      .filter((slot) => !slot.document?.isNew)
      .map((slot) => pathOf(slot).join('.')),
  );
  const storedSlots = data ? slotsOf({ model: root.model, data }) : [];
  for (const storedSlot of storedSlots) {
    const path = pathOf(storedSlot).join('.');
    // A push or a pull may move the items, so there a position doesn't show which one was loaded.
    const isBesideOperator = hasOperatorAround(update, pathOf(storedSlot));
    const isLoaded = loaded.has(path) && !isBesideOperator;
    const isSeen = isLoaded || ancestorsOf(path).some((around) => rewritten.has(around));
    if (isSeen || isBlank(valueIn(storedSlot)) || !isAffected(storedSlot.sequence)) continue;
    const slot: Slot = { ...storedSlot, root };
    const changed = await changedScopePath({ slot, storedSlot, gives }, call);
    if (!changed) continue;
    const { sequence } = storedSlot;
    if (!renumberFor(sequence, call)) throw scopeChanged(sequence, changed);
    throw isBesideOperator ? cannotRenumberBesideOperator(sequence) : notLoaded(sequence, changed);
  }
}

function notLoaded({ name, path }: Sequence, readPath: ReadPath): SequenceError {
  return sequenceError(
    'UNSUPPORTED',
    name,
    `this save changes "${readPath.path}", and some subdocuments with a "${path}" are not loaded, so they can't get new numbers. Nothing was written. Load the whole document again, and save that.`,
  );
}
