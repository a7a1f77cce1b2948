/**
 * Sets a model up for numbering, at the moment when Mongoose compiles it.
 *
 * Much can't be done in `schema.plugin()`. Only now does the schema have all its paths and hooks,
 * and only now is there a model whose writes can be intercepted.
 */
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

/**
 * Compiles a model whose schema, or one that it embeds, has a sequence. `compile` is Mongoose's own
 * step.
 */
export function compileModel(schema: AnySchema, compile: () => AnyModel): AnyModel {
  prepareSchema(schema);
  const model = compile();

  for (const holder of [schema, ...childSchemasOf(schema)]) {
    for (const definition of definitionsOf(holder)) watchWrittenPaths(holder, definition);
  }
  setUpRelatives(model);
  setUp(model);
  refuseConflicts(model);
  sequencesOf(model).forEach(watchReadPaths);
  declareIndexes(model);
  return model;
}

/** Checks and prepares the finished schema, which may have gained paths since `schema.plugin()`. */
function prepareSchema(schema: AnySchema): void {
  for (const definition of definitionsOf(schema)) {
    checkReadPaths(schema, definition);
    checkParentReadPaths(schema, definition);
    prepareField(schema, definition);
  }
  for (const child of childSchemasOf(schema)) {
    for (const definition of definitionsOf(child)) checkReadPaths(child, definition);
  }
  // `declareIndexes` gives a schema its own `indexes`, so that shows that it has the hooks already.
  const wasCompiledBefore = Object.hasOwn(schema, 'indexes');
  if (!wasCompiledBefore) addLastHooks(schema);
}

/**
 * Sets up a discriminator's base model and the other discriminators, even if they have no sequence.
 * The base model can insert this discriminator's documents without running their hooks. Another
 * discriminator can turn its documents into this one's by changing their key.
 */
function setUpRelatives(model: AnyModel): void {
  const base = baseModelOf(model);
  if (!base) return;
  for (const relative of withDiscriminators(base)) {
    if (!isSetUp(relative)) setUp(relative);
  }
}

/**
 * Compiles a model that has no sequence. The model is left alone, unless it is a discriminator
 * whose base model is set up (see `setUpRelatives`).
 */
export function compileOther(compile: () => AnyModel): AnyModel {
  const model = compile();
  const base = baseModelOf(model);
  if (base && isSetUp(base)) setUp(model);
  return model;
}

/**
 * Adds the save hooks that must run after all of the application's hooks:
 *
 * - Before the write, one stops noting reads of the number, and numbers the slots that had to wait.
 * - After a success, one forgets what was noted for this save.
 * - After a failure, one gives back unused numbers that were drawn in a transaction, because the
 *   caller could still commit it and leave a gap.
 */
function addLastHooks(schema: AnySchema): void {
  // A schema that is made from this one inherits the hooks, but they are not the last there. Nor
  // are they the last in a subdocument, because the top-level document's save goes on.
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
    record.reads = undefined;
    record.readPathsSet = undefined;
  });
  schema.post('save', { errorHandler: true }, async function (this: AnyDocument, error: Error) {
    recordOf(this).reads = undefined;
    if (isLast(this)) await Save.of(this)?.undoAfterFailure(error);
    throw error;
  });
}

/** Routes all of the model's writes through numbering. */
function setUp(model: AnyModel): void {
  interceptModelWrites(model, numberedWrites);
  interceptSaves(model, (document, collection) => Save.of(document)?.overrides(collection));
  unbindInsertMany(model);
  refuseOptionsWithoutArray(model);
  exemptCopies(model);
  // The driver gets plain data. These three note which Mongoose document each item was made from.
  traceInsertMany(model);
  traceBulkWrite(model);
  traceBulkSave(model, prepareForBulkSave, (document) => {
    recordOf(document).awaitsBulkWrite = false;
  });
  // Mongoose's list of changes doesn't tell `overwrite()` from unsetting each path on purpose.
  onOverwrite(model, (document) => {
    recordOf(document).isOverwritten = true;
  });
  recordSequences(model);
}
