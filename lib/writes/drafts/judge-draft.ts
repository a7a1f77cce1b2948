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
  called: AnyModel,
  sequences: readonly Sequence[],
  { data }: Expected,
): Slot[] {
  return slotsOf({ model: modelForData(called, data), data }).filter(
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
 * A draft is numbered after its update is stored. So a date or a scope that can get no number must
 * be refused now, or the draft would be issued without one. `otherDates` may take its date's place.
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
  const scope = scopeOf({ ...slot, state: 'numbered' });
  const { date } = sequence;
  const isDateKnown = date !== undefined && !mayDiffer(expected, [date.segments]);
  const ownDate = isDateKnown ? valueAt(expected.data, date.segments) : undefined;
  const isScopeKnown = !mayDiffer(
    expected,
    sequence.scope.map(({ segments }) => segments),
  );
  for (const value of [ownDate, ...otherDates]) {
    if (isScopeKnown && !hasSettings(sequence)) idAt(sequence, scope, value);
    else dayFrom(sequence, value);
  }
}
