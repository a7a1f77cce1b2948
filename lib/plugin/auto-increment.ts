import { isDeepStrictEqual } from 'node:util';
import { SequenceError } from '../errors';
import { anyDeclarationIn, childSchemasOf, declare, definitionsOf } from '../model/definitions';
import { declaredField, prepareField } from '../model/field';
import { checkDeclaredReadPaths } from '../model/read-paths';
import { isSetUp, recordSequences } from '../model/sequences';
import { watchReads } from '../numbering/record';
import type { AutoIncrementOptions, Definition } from '../options/options';
import { invalidOption, resolveOptions } from '../options/resolve-options';
import { aroundCompile, ownHook, traceSaveHooks } from '../seams/compile';
import { ownerOf } from '../seams/documents';
import { checkSchemaSeams, modelsBeside } from '../seams/schemas';
import type { AnyDocument, AnyModel, AnySchema } from '../seams/types';
import type { Data } from '../support/data';
import { getOrCreate } from '../support/maps';
import { Save } from '../writes/save';
import { addGuard } from './guard';
import { compileModel, compileOther } from './model-setup';

/**
 * `schema.plugin()` infers the type of its options, and so lets a misspelt key through. While
 * TypeScript checks that inference, `this` is the inferred type: an unknown key then fails a member
 * that every object has, and the call is checked against the options themselves.
 */
interface ExactOptions extends AutoIncrementOptions {
  /** @deprecated Not an option: it makes TypeScript reject misspelt ones. */
  valueOf?: keyof this extends keyof ExactOptions ? unknown : never;
}

/**
 * The plugin: numbers a field on every way of inserting a document. Apply it before the model is
 * compiled, and after any pre-save hook that sets a scope path or the date.
 *
 * @example
 * schema.plugin(autoIncrement, { field: 'id' }); // 1, 2, 3
 * schema.plugin(autoIncrement, { field: 'number', format: 'INV-{YYYY}-{seq:5}', reset: 'year' });
 */
export function autoIncrement(schema: AnySchema, options: AutoIncrementOptions): void;
export function autoIncrement(schema: AnySchema, options: ExactOptions): void;
export function autoIncrement(schema: AnySchema, options = {} as AutoIncrementOptions): void {
  if (typeof schema?.eachPath !== 'function') {
    throw new SequenceError(
      'INVALID_ARGUMENT',
      'autoIncrement takes a schema. Use schema.plugin(autoIncrement, options).',
    );
  }
  const definition = resolveOptions(options, (path, option) =>
    declaredField(schema, path, options, option),
  );
  const earlier = definitionsOf(schema);
  const existing = earlier.find(({ field }) => field === definition.field);
  if (existing) return redeclare(schema, existing, definition);
  checkSchemaSeams(schema);
  checkDeclaredReadPaths(schema, definition);
  const [compiled] = modelsUsing(schema);
  if (compiled) {
    invalidOption(
      options,
      `the plugin was applied after "${compiled.modelName}" was compiled, so that model would not be numbered. ` +
        `Call schema.plugin(autoIncrement, …) before mongoose.model('${compiled.modelName}', schema). ` +
        `If "${compiled.modelName}" only keeps copies of numbered documents, give it a schema without the plugin.`,
    );
  }

  prepareField(schema, definition);
  declare(schema, { definition, compile: compileModel });
  if (definition.scope.length > 0) traceSaveHooks(schema);
  aroundCompile(
    schema,
    (next, compile) => anyDeclarationIn(next)?.compile(next, compile) ?? compileOther(compile),
  );
  if (earlier.length === 0) addGuard(schema);
  const { field } = definition;
  schema.pre(
    'save',
    ownHook(function (this: AnyDocument) {
      const save = Save.of(ownerOf(this));
      return save ? save.numberEarly(this, field) : watchReads(this, field);
    }),
  );
}

/** A global plugin reaches a schema that may have it already. And an application that is built twice brings new closures. */
function redeclare(schema: AnySchema, existing: Definition, definition: Definition): void {
  if (isDeepStrictEqual(existing, definition)) return;
  const apartFromFunctions = (one: Definition): Data =>
    Object.fromEntries(
      Object.entries(one).map(([name, value]) => [name, typeof value === 'function' || value]),
    );
  if (!isDeepStrictEqual(apartFromFunctions(existing), apartFromFunctions(definition))) {
    invalidOption(
      definition.options,
      '"field" has a sequence already, with other options. Remove one, or name another field.',
    );
  }
  declare(schema, { definition, compile: compileModel });
  for (const model of modelsUsing(schema).filter(isSetUp)) recordSequences(model);
}

const schemasOf = new WeakMap<AnyModel, AnySchema[]>();

/** The models that were compiled from this very schema, or that embed it. */
function modelsUsing(schema: AnySchema): AnyModel[] {
  return modelsBeside(schema).filter((model) =>
    getOrCreate(schemasOf, model, () => [model.schema, ...childSchemasOf(model.schema)]).includes(
      schema,
    ),
  );
}
