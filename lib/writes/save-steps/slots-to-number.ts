/** A loaded document may be stale or partial. So when in doubt, what is stored is read, and decides. */
import { remembered, type WriteContext } from '../../model/context';
import { collectionOf, type Sequence } from '../../model/sequence';
import { assignmentOf } from '../../numbering/assignments';
import { renumberFor } from '../../numbering/call-options';
import { isDue } from '../../numbering/decide';
import { clearRolledBackNumbers } from '../../numbering/rollback';
import { valueIn, type Slot, type TopDocument } from '../../numbering/slot';
import { dataOf, isProjected, savedPathsOf } from '../../seams/documents';
import { groupBy, inBatches } from '../../support/batches';
import { freshRead } from '../../support/driver';
import { scopeJson } from '../../values/scope';
import { isBlank } from '../../values/values';
import { isElement } from '../common/stored-slots';
import { compareWithStored } from './compare-with-stored';
import { ModifiedPaths } from './modified-paths';
import { StoredCopy } from './stored-copy';

/** The slots of documents being saved that need anything, each in its true state. */
export async function slotsToNumber(
  slots: readonly Slot[],
  context: WriteContext,
): Promise<readonly Slot[]> {
  await clearRolledBackNumbers(slots, context);
  return slots.every(isInserted) ? slots : compareWhereNeeded(slots, context);
}

function isInserted({ root }: Slot): boolean {
  return root.document !== root.data || Boolean(root.document?.isNew);
}

async function compareWhereNeeded(slots: readonly Slot[], context: WriteContext): Promise<Slot[]> {
  const { modifiedPaths } = memoryOf(context);
  const changing = new Set<TopDocument>();
  const cases = slots.map((slot) => {
    const need = needOf(slot, modifiedPaths, changing.has(slot.root), context);
    if (need !== 'nothing') changing.add(slot.root);
    return { slot, need };
  });
  const inDoubt = cases.flatMap(({ slot, need }) => (need === 'read' ? slot : []));
  const copies = inDoubt.length > 0 ? await readStored(inDoubt, context) : undefined;
  const resolved: Slot[] = [];
  for (const { slot, need } of cases) {
    // A deleted document's save fails as it would without the plugin, and uses no number.
    const stored = need === 'read' ? copies?.get(slot.root) : undefined;
    const own =
      need === 'new' ? slot : stored && (await compareWithStored(slot, stored, modifiedPaths, context));
    if (own) resolved.push(own);
  }
  return resolved;
}

/** `followsOther`: an earlier sequence may number the same document in this write. */
function needOf(
  slot: Slot,
  modifiedPaths: ModifiedPaths,
  followsOther: boolean,
  context: WriteContext,
): 'new' | 'read' | 'nothing' {
  if (isInserted(slot)) return 'new';
  if (!modifiedPaths.reaches(slot)) return 'nothing';
  if (!slot.document || slot.document.isNew || modifiedPaths.pushes(slot))
    return isAppended(slot, modifiedPaths) ? 'new' : 'read';
  const { scope, readPaths, writtenPaths } = slot.sequence;
  const mayRenumber = renumberFor(slot.sequence, context) === true;
  const isTouched =
    modifiedPaths.rewritesAround(slot) ||
    writtenPaths.some(({ leaf }) => modifiedPaths.sets(slot, leaf)) ||
    scope.some((readPath) => modifiedPaths.writesReadPath(slot, readPath)) ||
    (mayRenumber && readPaths.some((readPath) => modifiedPaths.givesReadPath(slot, readPath)));
  return isTouched || mayBeDue(slot, modifiedPaths, followsOther) ? 'read' : 'nothing';
}

/** Setting an array or an object from plain data makes new subdocuments of stored ones. */
function isAppended(slot: Slot, modifiedPaths: ModifiedPaths): boolean {
  const owner = slot.root.document!;
  const knowsReadPaths = slot.sequence.readPaths.every(
    (readPath) =>
      modifiedPaths.writesReadPath(slot, readPath) ||
      (owner.isSelected(readPath.path) && !savedPathsOf(owner)),
  );
  const hasGivenId = dataOf(slot.container)._id !== undefined && !slot.document?.$isDefault('_id');
  const isFresh =
    modifiedPaths.pushes(slot) ||
    (isBlank(valueIn(slot)) ? isElement(slot) && !hasGivenId : assignmentOf(slot) !== undefined);
  return knowsReadPaths && isFresh;
}

/** The copy in memory may be stale or partial, so any change may issue the stored draft. */
function mayBeDue(slot: Slot, modifiedPaths: ModifiedPaths, followsOther: boolean): boolean {
  const owner = slot.root.document!;
  if (!slot.sequence.definition.when || !isBlank(valueIn(slot))) return false;
  return (
    modifiedPaths.isAnyModified(owner) ||
    (followsOther && slot.sequence.stage > 0) ||
    isProjected(owner) ||
    savedPathsOf(owner) !== undefined ||
    isDue(slot)
  );
}

/** A save resolves slots in the hook of each subdocument. These hooks share what they have found out. */
interface SaveMemory {
  modifiedPaths: ModifiedPaths;
  readonly copies: Map<TopDocument, StoredCopy>;
  /** The read of each document, which may still be under way. */
  readonly reads: Map<TopDocument, Promise<void>>;
}

function memoryOf(context: WriteContext): SaveMemory {
  return remembered(context, StoredCopy, () => ({
    modifiedPaths: new ModifiedPaths(),
    copies: new Map(),
    reads: new Map(),
  }));
}

/** Call this before a save's slots are resolved again, where hooks of the top-level document have run meanwhile. */
export function noteLaterHooks(context: WriteContext): void {
  const memory = memoryOf(context);
  memory.modifiedPaths = new ModifiedPaths();
  for (const copy of memory.copies.values()) copy.forgetChanges();
}

async function readStored(
  slots: readonly Slot[],
  context: WriteContext,
): Promise<Map<TopDocument, StoredCopy>> {
  const { copies, reads } = memoryOf(context);
  const roots = [...new Set(slots.map(({ root }) => root))];
  const unread = roots.filter((root) => !reads.has(root));
  if (unread.length > 0) {
    const reading = readInto(copies, unread, slots[0].sequence, context);
    for (const root of unread) reads.set(root, reading);
  }
  for (const reading of new Set(roots.map((root) => reads.get(root)))) await reading;
  return copies;
}

async function readInto(
  copies: Map<TopDocument, StoredCopy>,
  roots: readonly TopDocument[],
  sequence: Sequence,
  { session }: WriteContext,
): Promise<void> {
  const byId = groupBy(roots, ({ data }) => scopeJson(dataOf(data)._id));
  for await (const batch of inBatches(byId.values())) {
    const ids = batch.map(([{ data }]) => dataOf(data)._id);
    const options = { ...freshRead(session), batchSize: ids.length + 1 };
    for await (const data of await collectionOf(sequence).find({ _id: { $in: ids } }, options))
      for (const root of byId.get(scopeJson(data._id)) ?? [])
        copies.set(root, new StoredCopy(root, data));
  }
}
