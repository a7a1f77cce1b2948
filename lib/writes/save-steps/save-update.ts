import type { WriteContext } from '../../model/context';
import type { Slot, TopDocument } from '../../numbering/slot';
import { slotsOf } from '../../numbering/walk';
import { isOnlyAppendedTo, modelOf } from '../../seams/documents';
import type { AnyDocument } from '../../seams/types';
import type { Data } from '../../support/data';
import { putValueAt, valueAt } from '../../support/paths';
import { excluding } from '../../syntax/filters';
import { withoutPaths, withValues, type PathValue } from '../../syntax/update-values';
import { withFewPositions } from '../common/if-changed';
import type { ModifiedPaths } from './modified-paths';

/** The save of one document, and what numbering adds to the update that Mongoose builds for it. */
export class SaveUpdate {
  readonly root: TopDocument;
  /** The documents and subdocuments whose values numbering has changed. */
  private changed?: Set<object>;
  /** The paths that it has set or emptied. */
  private assigned?: Set<string>;
  /** Those of earlier attempts. Their scope's default may not hold any more, so only their numbers are sent. */
  private assignedBefore: readonly string[] = [];

  constructor(document: AnyDocument, context?: WriteContext) {
    const onAssign: TopDocument['onAssign'] = document.isNew
      ? undefined
      : (path, _value, container) => {
          (this.changed ??= new Set()).add(container);
          (this.assigned ??= new Set()).add(path.join('.'));
        };
    this.root = {
      model: modelOf(document),
      data: document,
      document,
      context,
      onAssign,
      missIf: [],
      leftOut: new Set(),
    };
  }

  /** For a write that runs again: its update is the first one, but the document has the first attempt's changes. */
  continuing(earlier: SaveUpdate | undefined): this {
    this.changed = earlier?.changed;
    this.assignedBefore = [...(earlier?.assignedBefore ?? []), ...(earlier?.assigned ?? [])];
    return this;
  }

  /** Mongoose may have built the update before numbering, or left paths out of it. */
  update(built: Data): Data {
    const original = withoutPaths(built, this.root.leftOut!);
    if (!this.changed) return original;
    // Hooks may have moved subdocuments since they were numbered, so positions are found anew.
    const slots = slotsOf(this.root);
    const assigned = new Set([...this.assignedBefore, ...(this.assigned ?? [])]);
    const values = slots
      .filter(({ container }) => this.changed?.has(container))
      .flatMap(({ sequence, position, container }) =>
        sequence.writtenPaths.map(({ leaf }): PathValue => [
          [...position, ...leaf],
          valueAt(container, leaf),
        ]),
      )
      .filter(([path, value]) => value !== undefined || assigned.has(path.join('.')));
    // A scope's default is stored with the number.
    const defaults = slots
      .flatMap(({ sequence }) => sequence.scope)
      .filter(({ inRoot, path }) => inRoot && this.assigned?.has(path));
    values.push(
      ...defaults.map(({ segments }): PathValue => [segments, valueAt(this.root.data, segments)]),
    );
    return values.length > 0 ? withValues(original, values, '$set', this.root.data) : original;
  }
}

/** For numbering after Mongoose has built the insert: `data` gets each value too. */
export function sentRoot(root: TopDocument, data: Data): TopDocument {
  const onAssign: TopDocument['onAssign'] = (path, value) => putValueAt(data, path, value);
  return { ...root, isSent: true, onAssign };
}

/** Makes a save match nothing if someone else has meanwhile numbered the draft, or changed what it counts by. */
export function guardAgainstRaces(filter: Data, root: TopDocument, slots: readonly Slot[]): Data {
  const conditions = [root, ...slots].flatMap(({ missIf }) => missIf ?? []);
  return excluding(filter, root.stored ? withFewPositions(conditions, root.stored) : conditions);
}

/**
 * Whether a draft's field must be marked before Mongoose builds the update. Without a change it
 * builds none, and a `$push` has no place for the number of an earlier item.
 */
export function mustMarkModified(
  { root, document, position }: Slot,
  modifiedPaths: ModifiedPaths,
): boolean {
  const isAppendedTo = (_: string, depth: number): boolean =>
    isOnlyAppendedTo(valueAt(root.data, position.slice(0, depth)));
  return (
    !modifiedPaths.isAnyModified(root.document!) || (!document?.isNew && position.some(isAppendedTo))
  );
}
