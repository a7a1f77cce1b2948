import { isDeepStrictEqual } from 'node:util';
import { SequenceError } from '../errors';
import { anyDeclarationIn, declare, definitionsOf } from '../schema/definitions';
import { declaredField, prepareField } from '../schema/field';
import { checkInputs } from '../schema/inputs';
import { isSetUp, recordSequences } from '../schema/sequences';
import { aroundCompile, ownHook, traceSaveHooks } from '../seams/compile';
import { ownerOf } from '../seams/documents';
import { checkSchemaSeams, globalPluginsOf, modelsOf } from '../seams/schemas';
import type { AnyDocument, AnySchema } from '../seams/types';
import type { AutoIncrementOptions, Definition } from '../sequence/options';
import { invalidOption, resolveOptions } from '../sequence/resolve-options';
import type { Data } from '../support/data';
import { warnOnce } from '../warnings';
import { Save } from '../writes/save';
import { numbererFor } from './features';
import { addGuard } from './guard';
import { compileModel } from './model-setup';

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
export function autoIncrement(schema: AnySchema, options?: AutoIncrementOptions): void;
export function autoIncrement(schema: AnySchema, options: ExactOptions): void;
export function autoIncrement(schema: AnySchema, options: AutoIncrementOptions = {}): void {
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
  checkInputs(schema, definition, () =>
    globalPluginsOf(schema).applications.some((one) => one !== autoIncrement),
  );
  const compiled = modelsOf(schema);
  if (compiled.length > 0) {
    warnOnce(
      'NEXTVAL_LATE_PLUGIN',
      { name: definition.field, definition },
      `the plugin was applied after "${compiled.map(({ modelName }) => modelName).join('", "')}" was compiled, so that model is not numbered. Call schema.plugin() before mongoose.model().`,
    );
  }

  prepareField(schema, definition);
  declare(schema, { definition, compile: compileModel });
  if (definition.scope.length > 0) traceSaveHooks(schema);
  aroundCompile(
    schema,
    (next, compile) => anyDeclarationIn(next)?.compile(next, compile) ?? compile(),
  );
  if (earlier.length === 0 && compiled.length === 0) addGuard(schema);
  const { field } = definition;
  schema.pre(
    'save',
    ownHook(function (this: AnyDocument) {
      return Save.of(ownerOf(this))?.numberEarly(this, field);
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
  for (const model of modelsOf(schema).filter(isSetUp)) recordSequences(model, numbererFor);
}
