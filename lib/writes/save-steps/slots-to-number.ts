/** A loaded document may be stale or partial. So when in doubt, what is stored is read, and decides. */
import { remembered, type WriteContext } from '../../model/context';
import { collectionOf } from '../../model/sequence';
import { assignmentOf } from '../../numbering/assignments';
import { renumberFor } from '../../numbering/call-options';
import { isDue } from '../../numbering/decide';
import { dropVoidNumbers } from '../../numbering/rollback';
import { valueIn, type Slot, type TopDocument } from '../../numbering/slot';
import { dataOf, isProjected, savedPathsOf } from '../../seams/documents';
import { groupBy, inBatches } from '../../support/batches';
import { freshRead } from '../../support/driver';
import { scopeJson } from '../../values/scope';
import { isBlank } from '../../values/values';
import { isElement } from '../common/stored-slots';
import { reconcile } from './compare-with-stored';
import { Changes } from './modified-paths';
import { StoredCopy } from './stored-copy';

/** The slots of documents being saved that need anything, each in its true state. */
export async function resolveStored(
  slots: readonly Slot[],
  context: WriteContext,
): Promise<readonly Slot[]> {
  await dropVoidNumbers(slots, context);
  return slots.every(isInserted) ? slots : resolveEdits(slots, context);
}

function isInserted({ root }: Slot): boolean {
  return root.document !== root.data || Boolean(root.document?.isNew);
}

async function resolveEdits(slots: readonly Slot[], context: WriteContext): Promise<Slot[]> {
  const changes = new Changes();
  const changing = new Set<TopDocument>();
  const cases = slots.map((slot) => {
    const need = needOf(slot, changes, changing.has(slot.root), context);
    if (need !== 'nothing') changing.add(slot.root);
    return { slot, need };
  });
  const inDoubt = cases.flatMap(({ slot, need }) => (need === 'read' ? slot : []));
  const copies = await readStored(inDoubt, context);
  const resolved: Slot[] = [];
  for (const { slot, need } of cases) {
    // A deleted document's save fails as it would without the plugin, and uses no number.
    const stored = need === 'read' ? copies.get(slot.root) : undefined;
    const own = need === 'new' ? slot : stored && (await reconcile(slot, stored, changes, context));
    if (own) resolved.push(own);
  }
  return resolved;
}

/** `followsOther`: an earlier sequence may number the same document in this write. */
function needOf(
  slot: Slot,
  changes: Changes,
  followsOther: boolean,
  context: WriteContext,
): 'new' | 'read' | 'nothing' {
  if (isInserted(slot)) return 'new';
  if (!changes.reaches(slot)) return 'nothing';
  if (!slot.document || slot.document.isNew || changes.pushes(slot))
    return isAppended(slot, changes) ? 'new' : 'read';
  const { scope, inputs, outputs } = slot.sequence;
  const mayRenumber = renumberFor(slot.sequence, context) === true;
  const isTouched =
    changes.rewritesAround(slot) ||
    outputs.some(({ leaf }) => changes.sets(slot, leaf)) ||
    scope.some((input) => changes.writesInput(slot, input)) ||
    (mayRenumber && inputs.some((input) => changes.givesInput(slot, input)));
  return isTouched || mayBeDue(slot, followsOther) ? 'read' : 'nothing';
}

/** Setting an array or an object from plain data makes new subdocuments of stored ones. */
function isAppended(slot: Slot, changes: Changes): boolean {
  const owner = slot.root.document!;
  const hasInputs = slot.sequence.inputs.every(
    (input) =>
      changes.writesInput(slot, input) || (owner.isSelected(input.path) && !savedPathsOf(owner)),
  );
  const hasGivenId = dataOf(slot.container)._id !== undefined && !slot.document?.$isDefault('_id');
  const isFresh =
    changes.pushes(slot) ||
    (isBlank(valueIn(slot)) ? isElement(slot) && !hasGivenId : assignmentOf(slot) !== undefined);
  return hasInputs && isFresh;
}

/** A draft that is not whole in memory can't be judged there. */
function mayBeDue(slot: Slot, followsOther: boolean): boolean {
  const owner = slot.root.document!;
  if (!slot.sequence.definition.when || !isBlank(valueIn(slot))) return false;
  return (
    (followsOther && slot.sequence.stage > 0) ||
    isProjected(owner) ||
    savedPathsOf(owner) !== undefined ||
    isDue(slot)
  );
}

async function readStored(
  slots: readonly Slot[],
  context: WriteContext,
): Promise<Map<TopDocument, StoredCopy>> {
  // A save asks in each of its hooks.
  const copies = remembered(context, StoredCopy, () => new Map<TopDocument, StoredCopy>());
  const roots = groupBy(
    new Set(slots.map(({ root }) => root).filter((root) => !copies.has(root))),
    ({ data }) => scopeJson(dataOf(data)._id),
  );
  for await (const batch of inBatches(roots.values())) {
    const ids = batch.map(([{ data }]) => dataOf(data)._id);
    const cursor = await collectionOf(slots[0].sequence).find(
      { _id: { $in: ids } },
      freshRead(context.session),
    );
    for await (const data of cursor)
      for (const root of roots.get(scopeJson(data._id)) ?? [])
        copies.set(root, new StoredCopy(root, data));
  }
  return copies;
}
