import type { Context } from '../../core/numberer';
import type { Root, Slot } from '../../core/slot';
import { modelOf } from '../../seams/documents';
import type { AnyDocument } from '../../seams/types';
import type { Data } from '../../support/data';
import { valueAt } from '../../support/paths';
import { withValues, type PathValue } from '../update-values';
import { slotsOf } from '../writer';

/** The save of one document, and what numbering adds to the update that Mongoose builds for it. */
export class Edit {
  readonly root: Root;
  /** The documents and subdocuments whose values numbering has changed. */
  private changed?: Set<object>;
  /** The paths that it has set or emptied. */
  private assigned?: Set<string>;

  constructor(document: AnyDocument, context?: Context) {
    const onAssign: Root['onAssign'] = document.isNew
      ? undefined
      : (path, _value, container) => {
          (this.changed ??= new Set()).add(container);
          (this.assigned ??= new Set()).add(path.join('.'));
        };
    this.root = { model: modelOf(document), data: document, document, context, onAssign };
  }

  get hasChanges(): boolean {
    return this.changed !== undefined;
  }

  /** Mongoose may have built the update before numbering, or left paths out of it. */
  update(original: Data): Data {
    if (!this.changed) return original;
    // Hooks may have moved subdocuments since they were numbered, so positions are found anew.
    const slots = slotsOf(this.root);
    const values = slots
      .filter(({ container }) => this.changed?.has(container))
      .flatMap(({ sequence, position, container }) =>
        sequence.outputs.map(({ leaf }): PathValue => [
          [...position, ...leaf],
          valueAt(container, leaf),
        ]),
      )
      .filter(([path, value]) => value !== undefined || this.assigned?.has(path.join('.')));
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

/** Makes a save match nothing if someone else has meanwhile numbered the draft, or changed what it counts by. */
export function guardAgainstRaces(filter: Data, slots: readonly Slot[]): Data {
  const conditions = slots.flatMap(({ unless }) => unless ?? []);
  if (conditions.length === 0) return filter;
  return { ...filter, $nor: [filter.$nor ?? [], conditions].flat() };
}

/**
 * Whether a draft's field must be marked before Mongoose builds the update. Without a change it
 * builds none, and a `$push` has no place for the number of an earlier item.
 */
export function needsMarking({ root, document, position }: Slot): boolean {
  return !root.document!.isModified() || (position.length > 0 && !document?.isNew);
}
