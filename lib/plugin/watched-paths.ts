/**
 * Notes what the application does with the paths of a sequence, where Mongoose keeps no record of
 * it. The plugin adds a setter to each read path and a getter to each written path. Neither changes
 * the value.
 */
import { locate } from '../model/locate';
import type { Sequence } from '../model/sequence';
import { readsOf, recordOf } from '../numbering/record';
import type { Definition } from '../options/options';
import { aroundToObject, isDocument, ownerOf } from '../seams/documents';
import { addOnce } from '../seams/schemas';
import type { AnyDocument, AnyModel, AnySchema } from '../seams/types';
import { getOrCreate } from '../support/maps';

/**
 * Notes each read path that the application sets on a stored document, even to the value that it
 * had. Mongoose doesn't count that as a change, but a save with `renumber` must know whether the
 * caller gave the scope or the date.
 */
export function watchReadPaths({ readPaths }: Sequence): void {
  for (const { type } of readPaths) {
    if (!type) continue;
    addOnce(type, 'set', function noteReadPathSet(this: unknown, value: unknown, prior?: unknown) {
      // Mongoose 8 runs a default through the setters while it loads a document. It passes no
      // prior value then, and that is not the application setting the path.
      if (!isDocument(this) || this.isNew || prior === undefined) return value;
      const record = recordOf(ownerOf(this));
      record.readPathsSet ??= new Map();
      getOrCreate(record.readPathsSet, this, () => new Set()).add(type.path);
      return value;
    });
  }
}

/**
 * Notes when a pre-save hook reads the field or one of its companion paths. Some writes draw the
 * number only after the hooks have run. A hook that read it would then store something like
 * 'undefined.pdf', so such a write must fail.
 */
export function watchWrittenPaths(
  root: AnySchema,
  { field, numberField, periodField }: Definition,
): void {
  for (const name of [field, numberField, periodField]) {
    if (name === undefined) continue;
    const { schema, path, containers } = locate(root, name);
    function noteNumberRead(this: unknown, value: unknown): unknown {
      if (!isDocument(this)) return value;
      const reads = readsOf(this);
      if (!reads) return value;
      // Go up to the document whose schema has the definition.
      const declaring = containers.reduce<AnyDocument>((inner) => inner.$parent() ?? inner, this);
      reads.note(declaring, this, field);
      return value;
    }
    addOnce(schema.paths[path], 'get', noteNumberRead);
    // The `id` virtual reads `_id` without running its getters.
    const idVirtual = path === '_id' && schema.virtualpath('id');
    if (idVirtual) addOnce(idVirtual, 'get', noteNumberRead);
  }
}

/**
 * Stops a copy of the document, such as `toObject({ getters: true })`, from counting as a read of
 * the number. A copy runs every getter, so it doesn't show which paths the hook needs.
 *
 * The copy itself is still noted. The plugin can then warn that it was made without the number, and
 * won't replace a number that the copy may hold.
 */
export function exemptCopies(model: AnyModel): void {
  aroundToObject(model, (document, copy) => {
    const reads = readsOf(document);
    if (!reads || reads.isClosed) return copy();
    reads.noteCopy();
    return reads.exempt(copy);
  });
}
