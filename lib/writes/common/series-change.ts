/**
 * Tells whether a write puts a numbered document into another series: another scope, or another
 * period.
 */
import { remembered, type WriteContext } from '../../model/context';
import { castScopeValue, constantDefaultOf } from '../../model/read-paths';
import { collationOf, collectionOf, type ReadPath, type Sequence } from '../../model/sequence';
import { sequencesOf } from '../../model/sequences';
import { assignmentOf } from '../../numbering/assignments';
import { explicitFor } from '../../numbering/call-options';
import { requestFor } from '../../numbering/request';
import { valueOfReadPath, valueIn, type Slot } from '../../numbering/slot';
import { freshRead } from '../../support/driver';
import { getOrCreate } from '../../support/maps';
import { valueAt } from '../../support/paths';
import { isSameValue, scopeJson } from '../../values/scope';
import { isBlank } from '../../values/values';

/** A numbered document or subdocument, before and after a write. */
export interface SeriesEdit {
  /** The slot as the write would leave it. */
  readonly slot: Slot;
  /** The slot as it is stored, with a number. */
  readonly storedSlot: Slot;
  /** Whether the caller gives this scope path or date a value, even the stored one. */
  gives(readPath: ReadPath): boolean;
  /** Whether only the server knows that value, as after `$inc`. */
  computes?(readPath: ReadPath): boolean;
}

/** Gives the first scope path to which the caller gives another value, if there is one. */
export async function changedScopePath(
  edit: SeriesEdit,
  context: WriteContext,
): Promise<ReadPath | undefined> {
  for (const readPath of scopeGivenBy(edit, context)) {
    if (edit.computes?.(readPath)) return readPath;
    const before = countedValue(readPath, valueOfReadPath(edit.storedSlot, readPath));
    const after = countedValue(readPath, valueOfReadPath(edit.slot, readPath));
    if (!(await isSameScopeValue(edit.storedSlot, before, after, context))) return readPath;
  }
  return undefined;
}

/**
 * Whether the write gives a scope or a date that belongs to another counter than the stored number
 * does. With `reset: 'year'` and the number '2025-7', a date in 2026 does, and one in 2025 doesn't.
 * `requestFor` only finds the counters here, and no number is drawn.
 */
export async function asksForOtherCounter(
  edit: SeriesEdit,
  context: WriteContext,
): Promise<boolean> {
  if (await changedScopePath(edit, context)) return true;
  const { slot, storedSlot } = edit;
  if (!hasPeriods(slot.sequence) || !givesDate(edit)) return false;
  const now = Date.now();
  const stored: Slot = { ...storedSlot, state: 'numbered' };
  // The stored date may have been edited since, so the period is read from the stored value, as
  // from a kept one. If that request has no number to continue after, the stored date decides.
  const byValue = await requestFor(stored, 'keep', context, now);
  const isReadable = byValue.atLeast !== undefined;
  const before = isReadable ? byValue : await requestFor(stored, 'generate', context, now);
  const date = valueOfReadPath(slot, slot.sequence.date!) as Date;
  const after = await requestFor({ ...stored, date }, 'generate', context, now);
  return before.counter.queueKey !== after.counter.queueKey;
}

/**
 * Whether a date can choose another counter. A scope's settings may give a `reset` of their own.
 */
export function hasPeriods({ definition }: Sequence): boolean {
  return definition.reset !== undefined || definition.settings !== undefined;
}

/** Whether the write gives `dateField` a value that is not blank. */
export function givesDate({ slot, gives, computes }: SeriesEdit): boolean {
  const { date } = slot.sequence;
  if (!date || !gives(date)) return false;
  return computes?.(date) || !isBlank(valueOfReadPath(slot, date));
}

function scopeGivenBy({ slot, gives }: SeriesEdit, context: WriteContext): ReadPath[] {
  return slot.sequence.scope.filter(
    (readPath) =>
      !isDocumentId(readPath) && gives(readPath) && !isWrittenByPlugin(slot, readPath, context),
  );
}

/** Whether the path is the `_id` of the top-level document, which no write can change. */
export function isDocumentId({ inRoot, path }: ReadPath): boolean {
  return inRoot && path === '_id';
}

/** Gives the value that a scope path counts as. A missing path counts as its constant default. */
export function countedValue(readPath: ReadPath, value: unknown): unknown {
  return castScopeValue(readPath, value === undefined ? constantDefaultOf(readPath) : value);
}

/**
 * Gives the sequence that fills this scope path, as where lines count by their invoice's number.
 */
export function sequenceFilling({ model }: Sequence, { path }: ReadPath): Sequence | undefined {
  return sequencesOf(model).find(({ writtenPaths }) =>
    writtenPaths.some((writtenPath) => writtenPath.path === path),
  );
}

/**
 * Whether another sequence decides this scope path's value. Say that lines count by their invoice's
 * number. When the plugin numbers the invoice, their scope changes, but the caller has not changed
 * it. The value is the caller's only under `'keep'`, and only if it is neither blank nor drawn by
 * the plugin.
 */
function isWrittenByPlugin(slot: Slot, readPath: ReadPath, context: WriteContext): boolean {
  const sequence = sequenceFilling(slot.sequence, readPath);
  if (!sequence) return false;
  const { root } = slot;
  const filled: Slot = readPath.inRoot
    ? { sequence, root, position: [], container: root.data, document: root.document, state: 'new' }
    : { ...slot, sequence };
  const isDrawn = assignmentOf(filled)?.number !== undefined;
  return explicitFor(sequence, context) !== 'keep' || isBlank(valueIn(filled)) || isDrawn;
}

/**
 * Whether two values are the same scope. Only the server can compare two texts under a collation,
 * so it is asked, once for each pair.
 */
async function isSameScopeValue(
  { sequence, root }: Slot,
  one: unknown,
  other: unknown,
  context: WriteContext,
): Promise<boolean> {
  if (isSameValue(one, other)) return true;
  const collation = collationOf(sequence);
  if (!collation || typeof one !== 'string' || typeof other !== 'string') return false;
  const answers = remembered(context, collation, () => new Map<string, Promise<boolean>>());
  return getOrCreate(answers, scopeJson([one, other]), async () => {
    // The `_id` only gives the server one document on which to run the comparison. It returns that
    // document if the two texts are equal.
    const filter = {
      _id: { $eq: valueAt(root.data, ['_id']) },
      $expr: { $eq: [{ $literal: one }, { $literal: other }] },
    };
    const options = { ...freshRead(context.session), collation, projection: { _id: 1 } };
    return (await collectionOf(sequence).findOne(filter, options)) !== null;
  });
}
