/**
 * The plugin function. It checks the options, stores the definition on the schema and adds hooks.
 * The rest has to wait until a model is compiled, and is in model-setup.ts.
 */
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
 * Makes TypeScript reject a misspelt option.
 *
 * `schema.plugin()` infers the type of its options from the argument, and so accepts any extra key.
 * While TypeScript checks that inference, `this` is the inferred type. If that has an unknown key,
 * `valueOf` becomes `never`, which no object satisfies. The inference then fails, and the argument
 * is checked against the real options.
 */
interface ExactOptions extends AutoIncrementOptions {
  /** @deprecated Not an option: it makes TypeScript reject misspelt ones. */
  valueOf?: keyof this extends keyof ExactOptions ? unknown : never;
}

/**
 * A Mongoose plugin that gives a field the next number whenever a document is inserted, by
 * `save()`, `create()`, `insertMany()`, an upsert or a bulk write.
 *
 * Apply it before the model is compiled, and after any pre-save hook that sets a scope path or the
 * date.
 *
 * @example
 * // 1, 2, 3, …
 * schema.plugin(autoIncrement, { field: 'id' });
 *
 * // INV-2026-00001, INV-2026-00002, … for each tenant, starting again each year.
 * schema.plugin(autoIncrement, {
 *   field: 'number',
 *   format: 'INV-{YYYY}-{seq:5}',
 *   scope: 'tenant',
 *   reset: 'year',
 * });
 */
export function autoIncrement(schema: AnySchema, options: AutoIncrementOptions): void;
/** The same plugin. `schema.plugin()` uses this signature, which rejects a misspelt option. */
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
  if (existing) {
    redeclare(schema, existing, definition);
    return;
  }
  checkSchemaSeams(schema);
  checkDeclaredReadPaths(schema, definition);
  refuseIfCompiled(schema, options);

  prepareField(schema, definition);
  declare(schema, { definition, compile: compileModel });
  // A global plugin's hook runs after ours, and may set the scope. To choose when to draw, a save
  // must therefore know which plugin added each hook.
  if (definition.scope.length > 0) traceSaveHooks(schema);
  // Mongoose gets this wrapper only once, and compiles every model through it. After a hot reload it
  // may belong to an older copy of this package, so it takes `compileModel` from the declaration.
  aroundCompile(
    schema,
    (compiled, compile) =>
      anyDeclarationIn(compiled)?.compile(compiled, compile) ?? compileOther(compile),
  );
  if (earlier.length === 0) addGuard(schema);
  addNumberingHook(schema, definition.field);
}

function refuseIfCompiled(schema: AnySchema, options: AutoIncrementOptions): void {
  const [compiled] = modelsUsing(schema);
  if (!compiled) return;
  invalidOption(
    options,
    `the plugin was applied after "${compiled.modelName}" was compiled, so that model would not be numbered. ` +
      `Call schema.plugin(autoIncrement, …) before mongoose.model('${compiled.modelName}', schema). ` +
      `If "${compiled.modelName}" only keeps copies of numbered documents, give it a schema without the plugin.`,
  );
}

/**
 * Numbers the field at this point among the pre-save hooks, so that later hooks see the number.
 *
 * `bulkSave` runs the hooks too, but numbers its documents only afterwards. There this hook starts
 * to watch the field instead, so that the write fails if a later hook reads the missing number.
 */
function addNumberingHook(schema: AnySchema, field: string): void {
  schema.pre(
    'save',
    ownHook(function (this: AnyDocument) {
      const save = Save.of(ownerOf(this));
      return save ? save.numberEarly(this, field) : watchReads(this, field);
    }),
  );
}

/**
 * Handles a second `schema.plugin()` call for the same field. That is not always a mistake: a
 * global plugin may reach a schema that has it already, and an application that is built twice
 * passes the same options with new closures. The new functions then replace the old ones. Any other
 * difference is refused.
 */
function redeclare(schema: AnySchema, existing: Definition, definition: Definition): void {
  if (isDeepStrictEqual(existing, definition)) return;
  if (!isDeepStrictEqual(apartFromFunctions(existing), apartFromFunctions(definition))) {
    invalidOption(
      definition.options,
      '"field" has a sequence already, with other options. Remove one, or name another field.',
    );
  }
  declare(schema, { definition, compile: compileModel });
  for (const model of modelsUsing(schema).filter(isSetUp)) recordSequences(model);
}

/** Replaces each function with `true`, so that any two functions compare as equal. */
function apartFromFunctions(definition: Definition): Data {
  const comparable = (value: unknown): unknown => {
    if (Array.isArray(value)) return value.map(comparable);
    return typeof value === 'function' ? true : value;
  };
  return Object.fromEntries(
    Object.entries(definition).map(([name, value]) => [name, comparable(value)]),
  );
}

const schemasOf = new WeakMap<AnyModel, AnySchema[]>();

/** The models that were compiled from this very schema, or that embed it. */
function modelsUsing(schema: AnySchema): AnyModel[] {
  return modelsBeside(schema).filter((model) => {
    const schemas = getOrCreate(schemasOf, model, () => [
      model.schema,
      ...childSchemasOf(model.schema),
    ]);
    return schemas.includes(schema);
  });
}
