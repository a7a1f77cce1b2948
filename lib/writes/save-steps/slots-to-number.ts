/**
 * Finds the slots of a save that need a counter.
 *
 * A loaded document may be stale or partial, so only the stored one can say whether a slot has a
 * number. Reading it costs a command, and most saves don't need that. With `scope: 'org'`:
 *
 *     doc.title = 'Hello'        'nothing'   no number can change
 *     doc.lines.push({})         'new'       the line is certain not to be stored
 *     doc.org = 'south'          'read'      see compare-with-stored.ts
 */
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

/**
 * Gives the slots that may need a counter. Each has the `state` that follows from what is stored:
 * 'new', 'unnumbered' or 'numbered'.
 */
export async function slotsToNumber(
  slots: readonly Slot[],
  context: WriteContext,
): Promise<readonly Slot[]> {
  await clearRolledBackNumbers(slots, context);
  return slots.every(isInserted) ? slots : compareWhereNeeded(slots, context);
}

/**
 * Whether the slot's top-level document is being inserted, so that nothing stored needs reading.
 * Either it is a new Mongoose document, or `root.data` is plain data, as in the `insertOne` of a
 * `bulkWrite`.
 */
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
  const slotsToRead = cases.flatMap(({ slot, need }) => (need === 'read' ? slot : []));
  const copies = slotsToRead.length > 0 ? await readStored(slotsToRead, context) : undefined;
  const toNumber: Slot[] = [];
  for (const { slot, need } of cases) {
    if (need === 'new') toNumber.push(slot);
    if (need !== 'read') continue;
    const stored = copies?.get(slot.root);
    // A deleted document's save fails as it would without the plugin, and uses no number.
    if (!stored) continue;
    const compared = await compareWithStored(slot, stored, modifiedPaths, context);
    if (compared) toNumber.push(compared);
  }
  return toNumber;
}

/**
 * Tells from the caller's copy whether the slot is new, needs the stored document, or needs
 * nothing. `followsOther` says that an earlier sequence may number the same document in this write.
 */
function needOf(
  slot: Slot,
  modifiedPaths: ModifiedPaths,
  followsOther: boolean,
  context: WriteContext,
): 'new' | 'read' | 'nothing' {
  if (isInserted(slot)) return 'new';
  if (!modifiedPaths.reaches(slot)) return 'nothing';
  if (!slot.document || slot.document.isNew || modifiedPaths.pushes(slot))
    return isCertainlyNew(slot, modifiedPaths) ? 'new' : 'read';
  const { scope, readPaths, writtenPaths } = slot.sequence;
  const mayRenumber = renumberFor(slot.sequence, context) === true;
  const isTouched =
    modifiedPaths.rewritesAround(slot) ||
    writtenPaths.some(({ leaf }) => modifiedPaths.sets(slot, leaf)) ||
    scope.some((readPath) => modifiedPaths.writesReadPath(slot, readPath)) ||
    (mayRenumber && readPaths.some((readPath) => modifiedPaths.givesReadPath(slot, readPath)));
  return isTouched || mayBeDue(slot, modifiedPaths, followsOther) ? 'read' : 'nothing';
}

/**
 * Whether a subdocument can be numbered without reading the stored document. For that, it must be
 * certain to be new, and the caller's copy must have its scope and date.
 *
 * `isNew` is not enough: when an array is set from plain data, Mongoose makes new subdocuments of
 * stored ones. Such data could name a stored one by its `_id`, its number or, outside an array, its
 * path. So a subdocument counts as new only if it is pushed, or is an array element with no number
 * and no `_id` of the caller's, or has a value that numbering has already put there or accepted.
 */
function isCertainlyNew(slot: Slot, modifiedPaths: ModifiedPaths): boolean {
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

/**
 * Whether the save may issue a draft. The caller's copy may be stale or partial, so `when` can be
 * false for it and still true for the stored document with this save's changes. Any change
 * therefore counts. `when` is asked here only about a document that is unchanged, and loaded and
 * saved whole.
 */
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

/**
 * What the hooks of one save have found out. Each subdocument runs its own hook, and they share
 * this.
 */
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

/** Forgets which paths are modified. Call it when hooks may have changed the document since. */
export function forgetModifiedPaths(context: WriteContext): void {
  const memory = memoryOf(context);
  memory.modifiedPaths = new ModifiedPaths();
  for (const copy of memory.copies.values()) copy.forgetChanges();
}

/** Reads the stored documents of these slots, each at most once in a save. */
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
    const cursor = await collectionOf(sequence).find({ _id: { $in: ids } }, options);
    for await (const data of cursor) {
      const rootsWithId = byId.get(scopeJson(data._id)) ?? [];
      for (const root of rootsWithId) copies.set(root, new StoredCopy(root, data));
    }
  }
}
