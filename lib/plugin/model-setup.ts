import { recordOf } from '../core/record';
import { definitionsOf } from '../schema/definitions';
import { prepareField } from '../schema/field';
import { checkInputs, checkParentInputs } from '../schema/inputs';
import { isSetUp, recordSequences, sequencesOf } from '../schema/sequences';
import { declareIndexes } from '../schema/unique-index';
import { traceBulkSave, traceBulkWrite, traceInsertMany } from '../seams/bulk-documents';
import { interceptModelWrites, interceptSaves, unbindInsertMany } from '../seams/collections';
import { onSaveErrorFirst, ownHook } from '../seams/compile';
import { onOverwrite, ownerOf, schemaOf } from '../seams/documents';
import { baseModelOf } from '../seams/schemas';
import type { AnyDocument, AnyModel, AnySchema } from '../seams/types';
import { prepareForBulkSave } from '../writes/bulk/bulk-save';
import { Save } from '../writes/save';
import { setWriter } from '../writes/writer';
import { numbererFor, writerFor } from './features';
import { numberedWrites } from './numbered-writes';
import { warnOfSharedPaths } from './shared-paths';

/** Compiles a model whose schema, or one that it embeds, has a sequence. */
export function compileModel(schema: AnySchema, compile: () => AnyModel): AnyModel {
  for (const definition of definitionsOf(schema)) {
    checkInputs(schema, definition);
    checkParentInputs(schema, definition);
    prepareField(schema, definition);
  }
  // A schema that was compiled before has these hooks, and its own `indexes`.
  if (!Object.hasOwn(schema, 'indexes')) addLastHooks(schema);
  const model = compile();
  // A base model inserts its discriminators' documents too, without running their hooks.
  const base = baseModelOf(model);
  if (base) {
    if (!isSetUp(base)) setUp(base);
    const kinds = Object.values(base.discriminators ?? {}).map((kind) => kind.schema);
    setWriter(base, writerFor([base.schema, ...kinds, schema]));
  }
  setUp(model);
  warnOfSharedPaths(sequencesOf(model));
  declareIndexes(model);
  return model;
}

function addLastHooks(schema: AnySchema): void {
  // A schema that is made from this one inherits the hooks, but they are not the last there.
  const saveOf = (document: AnyDocument): Save | undefined =>
    schemaOf(document) === schema && ownerOf(document) === document ? Save.of(document) : undefined;
  schema.pre(
    'save',
    ownHook(function (this: AnyDocument) {
      return saveOf(this)?.numberLast();
    }),
  );
  schema.post('save', function (this: AnyDocument) {
    recordOf(this).isOverwritten = false;
  });
  onSaveErrorFirst(schema, async function (error) {
    await saveOf(this)?.recover(error);
    throw error;
  });
  schema.post('save', { errorHandler: true }, async function (this: AnyDocument, error: Error) {
    await saveOf(this)?.returnToCounters(error);
    throw error;
  });
}

function setUp(model: AnyModel): void {
  interceptModelWrites(model, numberedWrites);
  interceptSaves(model, (document, collection) => Save.of(document)?.overrides(collection));
  unbindInsertMany(model);
  traceInsertMany(model);
  traceBulkWrite(model);
  traceBulkSave(
    model,
    prepareForBulkSave,
    (document) => (recordOf(document).awaitsBulkWrite = false),
  );
  onOverwrite(model, (document) => (recordOf(document).isOverwritten = true));
  recordSequences(model, numbererFor);
  setWriter(model, writerFor([model.schema]));
}
