import { childSchemasOf, definitionsOf, withDiscriminators } from '../model/definitions';
import { prepareField } from '../model/field';
import { checkReadPaths, checkParentReadPaths } from '../model/read-paths';
import { isSetUp, recordSequences, sequencesOf } from '../model/sequences';
import { declareIndexes } from '../model/unique-index';
import { readsOf, recordOf } from '../numbering/record';
import { traceBulkSave, traceBulkWrite, traceInsertMany } from '../seams/bulk-documents';
import { interceptModelWrites, interceptSaves, unbindInsertMany } from '../seams/collections';
import { ownHook } from '../seams/compile';
import { onOverwrite, ownerOf, schemaOf } from '../seams/documents';
import { baseModelOf } from '../seams/schemas';
import type { AnyDocument, AnyModel, AnySchema } from '../seams/types';
import { prepareForBulkSave } from '../writes/bulk-save';
import { Save } from '../writes/save';
import { refuseConflicts } from './conflicts';
import { refuseOptionsWithoutArray } from './create-options';
import { numberedWrites } from './numbered-writes';
import { exemptCopies, watchReadPaths, watchWrittenPaths } from './watched-paths';

/** Compiles a model whose schema, or one that it embeds, has a sequence. */
export function compileModel(schema: AnySchema, compile: () => AnyModel): AnyModel {
  for (const definition of definitionsOf(schema)) {
    checkReadPaths(schema, definition);
    checkParentReadPaths(schema, definition);
    prepareField(schema, definition);
  }
  for (const child of childSchemasOf(schema))
    for (const definition of definitionsOf(child)) checkReadPaths(child, definition);
  // A schema that was compiled before has these hooks, and its own `indexes`.
  if (!Object.hasOwn(schema, 'indexes')) addLastHooks(schema);
  const model = compile();
  for (const one of [schema, ...childSchemasOf(schema)])
    for (const definition of definitionsOf(one)) watchWrittenPaths(one, definition);
  // A base model inserts its discriminators' documents too, without running their hooks.
  const base = baseModelOf(model);
  // A discriminator without a sequence can still turn its documents into a kind that has one.
  for (const kind of base ? withDiscriminators(base) : []) if (!isSetUp(kind)) setUp(kind);
  setUp(model);
  refuseConflicts(model);
  sequencesOf(model).forEach(watchReadPaths);
  declareIndexes(model);
  return model;
}

/** Compiles a model that has no sequence. It is left alone, unless another kind of its base model has one. */
export function compileOther(compile: () => AnyModel): AnyModel {
  const model = compile();
  const base = baseModelOf(model);
  if (base && isSetUp(base)) setUp(model);
  return model;
}

function addLastHooks(schema: AnySchema): void {
  // A schema that is made from this one inherits the hooks, but they are not the last there.
  const isLast = (document: AnyDocument): boolean =>
    schemaOf(document) === schema && ownerOf(document) === document;
  schema.pre(
    'save',
    ownHook(function (this: AnyDocument) {
      if (!isLast(this)) return undefined;
      const reads = readsOf(this);
      if (reads) reads.isClosed = true;
      return Save.of(this)?.numberLast();
    }),
  );
  schema.post('save', function (this: AnyDocument) {
    const record = recordOf(this);
    record.isOverwritten = false;
    record.readPathsSet = record.reads = undefined;
  });
  schema.post('save', { errorHandler: true }, async function (this: AnyDocument, error: Error) {
    recordOf(this).reads = undefined;
    if (isLast(this)) await Save.of(this)?.undoAfterFailure(error);
    throw error;
  });
}

function setUp(model: AnyModel): void {
  interceptModelWrites(model, numberedWrites);
  interceptSaves(model, (document, collection) => Save.of(document)?.overrides(collection));
  unbindInsertMany(model);
  refuseOptionsWithoutArray(model);
  exemptCopies(model);
  traceInsertMany(model);
  traceBulkWrite(model);
  traceBulkSave(
    model,
    prepareForBulkSave,
    (document) => (recordOf(document).awaitsBulkWrite = false),
  );
  onOverwrite(model, (document) => (recordOf(document).isOverwritten = true));
  recordSequences(model);
}
