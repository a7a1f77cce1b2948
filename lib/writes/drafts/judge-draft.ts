/** Tells, before an update is sent, whether it may issue a stored draft. */
import { dayFrom } from '../../model/dates';
import { hasSettings, type Sequence } from '../../model/sequence';
import { modelForData } from '../../model/sequences';
import { idAt, scopeOf } from '../../numbering/counter-id';
import { valueIn, type Slot } from '../../numbering/slot';
import { slotsOf } from '../../numbering/walk';
import { isDocument } from '../../seams/documents';
import { hasStateFromHooks } from '../../seams/path-reads';
import type { AnyModel } from '../../seams/types';
import { copyTree } from '../../support/data';
import { valueAt, type Segments } from '../../support/paths';
import { isBlank } from '../../values/values';
import { askWhen } from '../common/when-reads';
import { mayDiffer, type Expected } from './expected-changes';

/** The slots of these sequences that will have no number after the update. */
export function draftsIn(
  calledModel: AnyModel,
  sequences: readonly Sequence[],
  { data }: Expected,
): Slot[] {
  return slotsOf({ model: modelForData(calledModel, data), data }).filter(
    (slot) => isBlank(valueIn(slot)) && isAmong(slot.sequence, sequences),
  );
}

/**
 * Whether the sequence is in the list. It compares definitions, because a discriminator's sequence
 * shares its base's.
 */
export function isAmong({ definition }: Sequence, sequences: readonly Sequence[]): boolean {
  return sequences.some((other) => other.definition === definition);
}

/**
 * If all these drafts of one document will stay drafts, gives the paths that `when` has read to say so.
 * Gives undefined if one of them may be issued.
 */
export function pathsKeepingDrafts(
  drafts: readonly Slot[],
  expected: Expected,
): Segments[] | undefined {
  if (drafts.length === 0) return [];
  if (drafts.some(({ sequence }) => !sequence.definition.when)) return undefined;
  try {
    const owner = drafts[0].root.model.hydrate(copyTree(expected.data));
    // `when` may use what an `init` hook has computed, and the paths behind that are not known.
    if (hasStateFromHooks(owner)) return undefined;
    const whenPaths: Segments[] = [];
    for (const slot of drafts) {
      const document = valueAt(owner, slot.position);
      const answer = isDocument(document) ? askWhen(slot, document) : undefined;
      if (!answer || answer.isDue || mayDiffer(expected, answer.whenPaths)) return undefined;
      whenPaths.push(...answer.whenPaths);
    }
    return whenPaths;
  } catch {
    // This was only a forecast. If `when` throws for the stored document too, the call fails then.
    return undefined;
  }
}

/**
 * Throws if the update may issue a draft whose date or scope can get no number, such as a date in
 * the year 10000. A draft is numbered after its update is stored, so a later error would leave it
 * issued without a number. Nothing is refused if all the drafts will stay drafts.
 *
 * `otherDates` gives the dates that the writes may set, for when it is not known which of several
 * writes will match the document. Each of them is checked too.
 */
export function refuseUnusableDateOrScope(
  drafts: readonly Slot[],
  expected: Expected,
  otherDates: (sequence: Sequence) => unknown[] = () => [],
): void {
  try {
    for (const slot of drafts) requireCounterId(slot, expected, otherDates(slot.sequence));
  } catch (error) {
    if (!pathsKeepingDrafts(drafts, expected)) throw error;
  }
}

/** Throws if the draft's scope or one of its possible dates can't name a counter. */
function requireCounterId(slot: Slot, expected: Expected, otherDates: readonly unknown[]): void {
  const { sequence } = slot;
  if (sequence.readPaths.length === 0) return;
  // With the state 'numbered', `scopeOf` reads a missing path's default without writing it.
  const scope = scopeOf({ ...slot, state: 'numbered' });
  const { date } = sequence;
  const isDateKnown = date !== undefined && !mayDiffer(expected, [date.segments]);
  const ownDate = isDateKnown ? valueAt(expected.data, date.segments) : undefined;
  const isScopeKnown = !mayDiffer(
    expected,
    sequence.scope.map(({ segments }) => segments),
  );
  for (const value of [ownDate, ...otherDates]) {
    // Only the date is checked if the scope is unknown, or if its `settings` are yet to be applied.
    if (isScopeKnown && !hasSettings(sequence)) idAt(sequence, scope, value);
    else dayFrom(sequence, value);
  }
}
