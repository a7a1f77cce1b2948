import type { Slot, TopDocument } from '../../numbering/slot';
import { slotsOf } from '../../numbering/walk';
import { isDocument, populatedPathsOf, savedPathsOf } from '../../seams/documents';
import type { AnyDocument } from '../../seams/types';
import { copyTree, type Data } from '../../support/data';
import { getOrCreate } from '../../support/maps';
import { deleteValueAt, setValueAt, valueAt } from '../../support/paths';
import { pairTwins } from '../common/stored-slots';
import { isSaved, type Changes } from './modified-paths';

/** The stored form of a document that is being saved. */
export class StoredCopy {
  readonly #unclaimed: Set<Slot>;
  /** By container and path. A save asks in each of its hooks, and a hook may add subdocuments. */
  readonly #twins = new Map<object, Map<string, Slot | undefined>>();
  #afterSaving?: AnyDocument;

  constructor(
    { model }: TopDocument,
    readonly data: Data,
  ) {
    this.#unclaimed = new Set(slotsOf({ model, data }));
  }

  twinOf(slot: Slot, changes: Changes): Slot | undefined {
    if (!this.#isPaired(slot)) this.#pair(slot.root, changes);
    return this.#twins.get(slot.container)?.get(slot.sequence.path);
  }

  /** The slot's document as the save will leave it, with the caller's modified paths, locals and populated paths. */
  afterSaving({ root, position }: Slot): unknown {
    return valueAt((this.#afterSaving ??= mergedWith(root, this.data)), position);
  }

  #isPaired({ container, sequence }: Slot): boolean {
    return this.#twins.get(container)?.has(sequence.path) ?? false;
  }

  #pair(root: TopDocument, changes: Changes): void {
    const isLoaded = ({ document }: Slot): boolean => document?.isNew === false;
    const open = slotsOf(root).filter((slot) => !this.#isPaired(slot));
    // A subdocument that was loaded has the first claim. One that is pushed takes the place of none.
    const claiming = open
      .filter((slot) => !changes.pushes(slot))
      .sort((a, b) => Number(isLoaded(b)) - Number(isLoaded(a)));
    const twins = pairTwins(
      claiming,
      this.#unclaimed,
      (slot) => isLoaded(slot) && !changes.rewritesContainer(slot),
    );
    for (const slot of open)
      getOrCreate(this.#twins, slot.container, () => new Map()).set(
        slot.sequence.path,
        twins.get(slot),
      );
    for (const twin of twins.values()) this.#unclaimed.delete(twin);
  }
}

function mergedWith({ model, document }: TopDocument, stored: Data): AnyDocument {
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
