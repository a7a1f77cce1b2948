/**
 * Puts the results of numbering into the write that Mongoose builds for a save.
 *
 * Mongoose may build the update before a number is drawn, as in `bulkSave` or under
 * `gapless: 'auto'`. So each value that numbering assigns is noted, and added as the write is sent.
 */
import type { WriteContext } from '../../model/context';
import type { Slot, TopDocument } from '../../numbering/slot';
import { slotsOf } from '../../numbering/walk';
import { modelOf } from '../../seams/documents';
import type { AnyDocument } from '../../seams/types';
import type { Data } from '../../support/data';
import { putValueAt, valueAt } from '../../support/paths';
import { excluding } from '../../syntax/filters';
import { withoutPaths, withValues, type PathValue } from '../../syntax/update-values';
import { withFewPositions } from '../common/if-changed';
import { onlyRemovesAround } from './array-operators';

/** The save of one document, and what numbering adds to the update that Mongoose builds for it. */
export class SaveUpdate {
  readonly root: TopDocument;
  /** The documents and subdocuments whose values numbering has changed. */
  private changed?: Set<object>;
  /** The paths that numbering has set or emptied. */
  private assigned?: Set<string>;
  /**
   * The paths that earlier attempts assigned. A scope's default from then may not hold any more, so
   * only their numbers are sent.
   */
  private assignedBefore: readonly string[] = [];

  constructor(document: AnyDocument, context?: WriteContext) {
    const onAssign: TopDocument['onAssign'] = document.isNew
      ? undefined
      : (path, _value, container) => {
          this.changed ??= new Set();
          this.changed.add(container);
          this.assigned ??= new Set();
          this.assigned.add(path.join('.'));
        };
    this.root = {
      model: modelOf(document),
      data: document,
      document,
      context,
      onAssign,
      missIf: [],
      mustStayEmpty: [],
      leftOut: new Set(),
    };
  }

  /**
   * Takes over the notes of an earlier attempt. A write that runs again has the same update as the
   * first time, but its document has the first attempt's changes.
   */
  continuing(earlier: SaveUpdate | undefined): this {
    this.changed = earlier?.changed;
    this.assignedBefore = [...(earlier?.assignedBefore ?? []), ...(earlier?.assigned ?? [])];
    return this;
  }

  /**
   * Gives Mongoose's update with the values that numbering has assigned, and without the paths that
   * must not be written.
   */
  update(built: Data): Data {
    const original = withoutPaths(built, this.root.leftOut!);
    if (!this.changed) return original;
    // Hooks may have moved subdocuments since they were numbered, so positions are found anew.
    const slots = slotsOf(this.root);
    // Beside a `$pull`, a value can only be a stored one that was put back into a stale copy.
    const numbers = this.numbersIn(slots).filter(([path]) => !onlyRemovesAround(original, path));
    const values = [...numbers, ...this.scopeDefaultsIn(slots)];
    return values.length > 0 ? withValues(original, values, '$set', this.root.data) : original;
  }

  /** Lists the field and the companion paths of each slot that numbering has changed. */
  private numbersIn(slots: readonly Slot[]): PathValue[] {
    const assigned = new Set([...this.assignedBefore, ...(this.assigned ?? [])]);
    const values: PathValue[] = [];
    for (const { sequence, position, container } of slots) {
      if (!this.changed?.has(container)) continue;
      for (const { leaf } of sequence.writtenPaths) {
        const path = [...position, ...leaf];
        const value = valueAt(container, leaf);
        // An empty path is unset only if numbering has emptied it.
        if (value !== undefined || assigned.has(path.join('.'))) values.push([path, value]);
      }
    }
    return values;
  }

  /** Lists the scope paths that were given their default, which is stored with the number. */
  private scopeDefaultsIn(slots: readonly Slot[]): PathValue[] {
    return slots
      .flatMap(({ sequence }) => sequence.scope)
      .filter(({ inRoot, path }) => inRoot && this.assigned?.has(path))
      .map(({ segments }): PathValue => [segments, valueAt(this.root.data, segments)]);
  }
}

/**
 * Gives a root for numbering after Mongoose has built the insert. Each value goes into `data` too.
 */
export function sentRoot(root: TopDocument, data: Data): TopDocument {
  const onAssign: TopDocument['onAssign'] = (path, value) => putValueAt(data, path, value);
  return { ...root, isSent: true, onAssign };
}

/**
 * Makes a save match nothing if someone else has meanwhile numbered the draft, or changed what it
 * counts by.
 */
export function guardAgainstRaces(filter: Data, root: TopDocument, slots: readonly Slot[]): Data {
  const conditions = [root, ...slots].flatMap(({ missIf }) => missIf ?? []);
  if (!root.stored) return excluding(filter, conditions);
  const unchangedPaths = root.mustStayEmpty;
  return excluding(filter, withFewPositions(conditions, root.stored, { unchangedPaths }));
}
