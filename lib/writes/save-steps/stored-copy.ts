/**
 * Holds the stored form of a document that is being saved. It finds the stored slot for each of the
 * caller's, and predicts the document after the save, for `when` and a `format` function.
 */
import type { Slot, TopDocument } from '../../numbering/slot';
import { slotsOf } from '../../numbering/walk';
import {
  isDocument,
  isOnlyAppendedTo,
  loadedIndexesOf,
  populatedPathsOf,
  savedPathsOf,
} from '../../seams/documents';
import type { AnyDocument } from '../../seams/types';
import { copyTree, isPlainObject, type Data } from '../../support/data';
import { getOrCreate } from '../../support/maps';
import { putValueAt, valueAt } from '../../support/paths';
import { scopeJson } from '../../values/scope';
import { pairWithStored } from '../common/stored-slots';
import { isSaved, type ModifiedPaths } from './modified-paths';

/** The stored document with a save's changes applied. */
export interface AfterSaving {
  readonly data: Data;
  /**
   * `data` as a Mongoose document, with the caller's modified paths, locals and populated paths.
   */
  readonly document: AnyDocument;
}

/** The stored form of a document that is being saved. */
export class StoredCopy {
  /** The stored slots that no slot of the caller's has been paired with. */
  readonly #unclaimed: Set<Slot>;
  /**
   * The pairs so far, by the caller's container and the sequence's path. They are kept because a
   * save asks in each of its hooks, and a hook may add subdocuments.
   */
  readonly #storedSlots = new Map<object, Map<string, Slot | undefined>>();
  #afterSaving?: AfterSaving;

  constructor(
    private readonly root: TopDocument,
    readonly data: Data,
  ) {
    this.#unclaimed = new Set(slotsOf({ model: root.model, data }));
  }

  storedSlotOf(slot: Slot, modifiedPaths: ModifiedPaths): Slot | undefined {
    if (!this.#isPaired(slot)) this.#pair(slot.root, modifiedPaths);
    return this.#storedSlots.get(slot.container)?.get(slot.sequence.path);
  }

  afterSaving(): AfterSaving {
    this.#afterSaving ??= predictAfterSaving(this.root, this.data);
    return this.#afterSaving;
  }

  /** Call this where hooks may have changed the caller's document. */
  forgetChanges(): void {
    this.#afterSaving = undefined;
  }

  #isPaired({ container, sequence }: Slot): boolean {
    return this.#storedSlots.get(container)?.has(sequence.path) ?? false;
  }

  #pair(root: TopDocument, modifiedPaths: ModifiedPaths): void {
    const isLoaded = ({ document }: Slot): boolean => document?.isNew === false;
    const unpaired = slotsOf(root).filter((slot) => !this.#isPaired(slot));
    // Each stored slot is paired only once, so loaded subdocuments go before those made from plain
    // data. A pushed subdocument replaces no stored one, so it gets no stored slot.
    const claiming = unpaired
      .filter((slot) => !modifiedPaths.pushes(slot))
      .sort((a, b) => Number(isLoaded(b)) - Number(isLoaded(a)));
    const storedSlots = pairWithStored(claiming, this.#unclaimed, (slot) =>
      isLoaded(slot) ? modifiedPaths.loadedPositionOf(slot) : undefined,
    );
    for (const slot of unpaired) {
      const byPath = getOrCreate(this.#storedSlots, slot.container, () => new Map());
      byPath.set(slot.sequence.path, storedSlots.get(slot));
    }
    for (const storedSlot of storedSlots.values()) this.#unclaimed.delete(storedSlot);
  }
}

function savedChangesOf(document: AnyDocument): string[] {
  const saved = savedPathsOf(document);
  const modified = document.directModifiedPaths();
  return saved ? modified.filter((path) => isSaved(saved, path.split('.'))) : modified;
}

/**
 * Copies the stored document, with the save's changes. Its arrays get the order of the caller's.
 */
function applyChanges(document: AnyDocument, modified: readonly string[], stored: Data): Data {
  const data = copyTree(stored);
  const valueOf = (path: string): unknown => {
    const value = valueAt(document, path.split('.'));
    return value === undefined ? value : copyTree(document.populated(path) ?? value);
  };
  const isAppendedTo = (path: string): boolean =>
    isOnlyAppendedTo(valueAt(document, path.split('.')));
  // The save leaves the other paths of these arrays' items as they are stored.
  const editedArrays = modified.flatMap((path) => {
    const [, array] = /^(.*?)\.\d+(\.|$)/.exec(path) ?? [];
    return array ?? (isAppendedTo(path) ? path : []);
  });
  for (const array of new Set(editedArrays)) {
    const path = array.split('.');
    const items = withStoredItems(valueOf(array), valueAt(data, path), valueAt(document, path));
    putValueAt(data, path, items);
  }
  for (const path of modified.filter((path) => !isAppendedTo(path)))
    putValueAt(data, path.split('.'), valueOf(path));
  return data;
}

/**
 * Gives `items`, a plain copy of the caller's array, with the stored form of each subdocument. They
 * are matched by `_id`, because one may be stored at another position by now. One without an `_id`
 * is matched by the position at which it was loaded.
 */
function withStoredItems(items: unknown, storedItems: unknown, callersArray: unknown): unknown {
  if (!Array.isArray(items) || !Array.isArray(storedItems)) return items;
  const keyOf = (item: unknown, index?: number): string =>
    scopeJson(valueAt(item, ['_id']) ?? [index ?? 'added']);
  const byKey = new Map(storedItems.map((item, index) => [keyOf(item, index), item]));
  const loadedIndexes = loadedIndexesOf(callersArray as unknown[]);
  return items.map((item, index) => {
    if (!isPlainObject(item)) return item;
    return byKey.get(keyOf(item, loadedIndexes[index])) || item;
  });
}

function predictAfterSaving({ model, document }: TopDocument, stored: Data): AfterSaving {
  const callers = document!;
  const modified = savedChangesOf(callers);
  const data = applyChanges(callers, modified, stored);
  const merged: AnyDocument = model.hydrate(copyTree(data));
  for (const path of populatedPathsOf(callers)) {
    merged.$set(path, callers.get(path, null, { getters: false }), { overwriteImmutable: true });
    merged.unmarkModified(path);
  }
  for (const path of modified) markModifiedAtEachLevel(merged, path);
  // The application may have put properties of its own on the document.
  const extras = Object.entries(callers).filter(([key]) => !(key in merged));
  Object.assign(merged, Object.fromEntries(extras), { $locals: callers.$locals });
  return { data, document: merged };
}

/** Each subdocument on the way to a path has its own list of modified paths. */
function markModifiedAtEachLevel(document: AnyDocument, path: string): void {
  document.markModified(path);
  const segments = path.split('.');
  for (let depth = 1; depth < segments.length; depth++) {
    const inner = valueAt(document, segments.slice(0, depth));
    if (isDocument(inner)) inner.markModified(segments.slice(depth).join('.'));
  }
}
