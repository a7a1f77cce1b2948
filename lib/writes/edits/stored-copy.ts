import { valueIn, type Root, type Slot } from '../../core/slot';
import { dataOf, isDocument, populatedPathsOf, savedPathsOf } from '../../seams/documents';
import type { AnyDocument } from '../../seams/types';
import { scopeJson } from '../../sequence/scope';
import { isBlank } from '../../sequence/values';
import { groupBy } from '../../support/batches';
import { copyTree, type Data } from '../../support/data';
import { deleteValueAt, setValueAt, valueAt, type Segments } from '../../support/paths';
import { slotsOf } from '../writer';
import { isSaved } from './changes';

/** The stored form of a document that is being edited or replaced. */
export class StoredCopy {
  readonly #twins: Map<string, Slot[]>;
  readonly #values: Set<string>;
  #afterSaving?: AnyDocument;

  constructor(
    { model }: Root,
    readonly data: Data,
  ) {
    const slots = slotsOf({ model, data });
    this.#twins = groupBy(slots, identityOf);
    this.#values = new Set(slots.map(valueKeyOf));
  }

  /** The field's stored form: in the subdocument of the same `_id`, or else at the same position. */
  twinOf(slot: Slot): Slot | undefined {
    return this.#twins.get(identityOf(slot))?.[0];
  }

  /** The twin's value, if it has one. */
  valueFor(slot: Slot): unknown {
    const twin = this.twinOf(slot);
    return twin && !isBlank(valueIn(twin)) ? valueIn(twin) : undefined;
  }

  /** The twin's value, `numberField` and `periodField`, as far as it has them. */
  outputsFor(slot: Slot, outputs = slot.sequence.outputs): [leaf: Segments, value: unknown][] {
    const { container } = this.twinOf(slot) ?? {};
    return outputs
      .map(({ leaf }): [Segments, unknown] => [leaf, valueAt(container, leaf)])
      .filter(([, value]) => !isBlank(value));
  }

  /** The slot's document as the save will leave it, with the caller's modified paths, locals and populated paths. */
  afterSaving({ root, position }: Slot): unknown {
    return valueAt((this.#afterSaving ??= mergedWith(root, this.data)), position);
  }

  /** Whether the field's value is stored already, in this or another subdocument. */
  holds(slot: Slot): boolean {
    return !isBlank(valueIn(slot)) && this.#values.has(valueKeyOf(slot));
  }
}

function mergedWith({ model, document }: Root, stored: Data): AnyDocument {
  const callers = document!;
  const saved = savedPathsOf(callers);
  const modified = callers
    .directModifiedPaths()
    .filter((path) => !saved || isSaved(saved, path.split('.')));
  const data = copyTree(stored);
  // A dotted path may lie in an array, whose stored items are elsewhere by now.
  const throughArray = (path: string): string => path.replace(/\.\d+(\..*)?$/, '');
  for (const path of modified.map((one) => throughArray(one).split('.'))) {
    const value = valueAt(callers, path);
    if (value === undefined) deleteValueAt(data, path);
    else setValueAt(data, path, copyTree(callers.populated(path.join('.')) ?? value));
  }
  const merged: AnyDocument = model.hydrate(data);
  for (const path of populatedPathsOf(callers)) {
    merged.$set(path, callers.get(path, null, { getters: false }), { overwriteImmutable: true });
    merged.unmarkModified(path);
  }
  for (const path of modified) {
    merged.markModified(path);
    // Each subdocument on the way has modified paths of its own.
    const segments = path.split('.');
    segments.forEach((_, depth) => {
      const inner = depth > 0 && valueAt(merged, segments.slice(0, depth));
      if (isDocument(inner)) inner.markModified(segments.slice(depth).join('.'));
    });
  }
  const extras = Object.entries(callers).filter(([key]) => !(key in merged));
  return Object.assign(merged, Object.fromEntries(extras), { $locals: callers.$locals });
}

/** Whether the caller gave the subdocument its `_id`, so that it may be a stored one. */
export function hasGivenId({ container, document }: Slot): boolean {
  return dataOf(container)._id !== undefined && !document?.$isDefault('_id');
}

export function isInArray({ position }: Slot): boolean {
  return /^\d+$/.test(position.at(-1) ?? '');
}

function identityOf(slot: Slot): string {
  const id = isInArray(slot) ? valueAt(slot.container, ['_id']) : undefined;
  return scopeJson([slot.sequence.path, id ?? slot.position]);
}

function valueKeyOf(slot: Slot): string {
  return scopeJson([slot.sequence.path, valueIn(slot)]);
}
