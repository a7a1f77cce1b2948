/** Notes what the application does with the paths of a sequence, where Mongoose keeps no record. */
import { locate } from '../model/locate';
import type { Sequence } from '../model/sequence';
import { readsOf, recordOf } from '../numbering/record';
import type { Definition } from '../options/options';
import { aroundCopies, isDocument, ownerOf } from '../seams/documents';
import { addOnce } from '../seams/schemas';
import type { AnyDocument, AnyModel, AnySchema } from '../seams/types';
import { getOrCreate } from '../support/maps';

export function watchReadPaths({ readPaths }: Sequence): void {
  for (const { type } of readPaths) {
    if (!type) continue;
    addOnce(type, 'set', function noteInputSet(this: unknown, value: unknown, prior?: unknown) {
      // Mongoose 8 runs a default through the setters while it loads a document.
      if (!isDocument(this) || this.isNew || prior === undefined) return value;
      const set = (recordOf(ownerOf(this)).readPathsSet ??= new Map());
      getOrCreate(set, this, () => new Set()).add(type.path);
      return value;
    });
  }
}

export function watchWrittenPaths(
  root: AnySchema,
  { field, numberField, periodField }: Definition,
): void {
  for (const name of [field, numberField, periodField].filter((one) => one !== undefined)) {
    const { schema, path, containers } = locate(root, name);
    function noteNumberRead(this: unknown, value: unknown): unknown {
      const reads = isDocument(this) ? readsOf(this) : undefined;
      const holder = this as AnyDocument;
      reads?.note(
        containers.reduce((inner) => inner.$parent() ?? inner, holder),
        holder,
        field,
      );
      return value;
    }
    addOnce(schema.paths[path], 'get', noteNumberRead);
    // The `id` virtual goes around the getters of `_id`.
    const mirror = path === '_id' && schema.virtualpath('id');
    if (mirror) addOnce(mirror, 'get', noteNumberRead);
  }
}

/** A copy with getters reads every path, and says nothing of what the hook needs. */
export function exemptCopies(model: AnyModel): void {
  aroundCopies(model, (document, copy) => {
    const reads = readsOf(document);
    if (!reads || reads.isClosed) return copy();
    reads.noteCopy();
    return reads.exempt(copy);
  });
}
