import { isDeepStrictEqual } from 'node:util';
import { SequenceError } from '../errors';
import { anyDeclarationIn, declare, definitionsOf } from '../schema/definitions';
import { declaredField, prepareField } from '../schema/field';
import { checkInputs } from '../schema/inputs';
import { awaitsPlugins, watchPlugins } from '../schema/later-plugins';
import { aroundCompile } from '../seams/compile';
import { ownerOf } from '../seams/documents';
import { modelsOf } from '../seams/schemas';
import type { AnyDocument, AnySchema } from '../seams/types';
import type { AutoIncrementOptions } from '../sequence/options';
import { invalidOption, resolveOptions } from '../sequence/resolve-options';
import { warnOnce } from '../warnings';
import { Save } from '../writes/save';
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
  // A global plugin reaches a schema that may have it already.
  if (isDeepStrictEqual(existing, definition)) return;
  if (existing) {
    invalidOption(
      options,
      '"field" has a sequence already, with other options. Remove one, or name another field.',
    );
  }
  checkInputs(schema, definition, () => awaitsPlugins(schema, autoIncrement));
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
  watchPlugins(schema, autoIncrement);
  aroundCompile(
    schema,
    (next, compile) => anyDeclarationIn(next)?.compile(next, compile) ?? compile(),
  );
  if (earlier.length === 0 && compiled.length === 0) addGuard(schema);
  schema.pre('save', function (this: AnyDocument) {
    return Save.of(ownerOf(this))?.numberEarly(this, definition);
  });
}
