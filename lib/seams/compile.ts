/**
 * Lets the plugin act when a model is compiled, and tells which pre-save hooks a schema has.
 *
 * Compiling is the first moment at which a schema is complete and known to belong to a model.
 * Mongoose then calls `Model.init()`, which emits the schema's `init` event. Neither is reliable:
 * an application may overwrite `init` or the schema's `statics`, and `schema.add()` doesn't copy
 * event listeners. So the plugin wraps `Model.compile`.
 *
 * The wrapper must then find the schema's definitions, also after `clone()`, `add()` or
 * `discriminator()`. Mongoose copies hooks in all of those cases. So each definition is attached as
 * a hook on a made-up event, and running that event collects them.
 */
import type { Data } from '../support/data';
import { changedInMongoose, untyped, type AnyModel, type AnySchema, type Untyped } from './types';

// The keys in this file are strings or `Symbol.for`, so that a second copy of this package finds
// the same things. A hot reload makes such a copy, and the command line may be one.
const HOOK = '$nextval';
const WRAPPED = Symbol.for('mongoose-nextval.compile');

/** Stores a value with the schema, and with every schema that is later made from it. */
export function attachToSchema(schema: AnySchema, attachment: unknown): void {
  untyped(schema).pre(HOOK, function (this: unknown[]) {
    this.push(attachment);
  });
}

/** Returns what was attached to the schema, once each. A base schema's attachments come first. */
export function attachmentsOf<T>(schema: AnySchema): T[] {
  const found: T[] = [];
  const baseSchema = untyped(schema)._baseSchema ?? schema;
  for (const source of [baseSchema, schema]) {
    const hooks = source.s?.hooks;
    if (!hooks?.execPreSync) throw changedInMongoose(schema, 'how it keeps hooks');
    hooks.execPreSync(HOOK, found, []);
  }
  return [...new Set(found)];
}

/** This runs in place of Mongoose's compile step. It must call `compile`, and return the model. */
export type Compiler = (schema: AnySchema, compile: () => AnyModel) => AnyModel;

/** Makes this schema's Mongoose compile every model through `around`. Later calls do nothing. */
export function aroundCompile(schema: AnySchema, around: Compiler): void {
  const { Model } = untyped(schema).base;
  const { compile } = Model;
  if (!compile) throw changedInMongoose(schema, 'how it compiles models');
  if (compile[WRAPPED]) return;
  Model.compile = function (name: unknown, compiled: AnySchema, ...rest: unknown[]) {
    return around(compiled, () => compile.call(this, name, compiled, ...rest));
  };
  Model.compile[WRAPPED] = true;
}

const ADDED_BY = Symbol.for('mongoose-nextval.addedBy');

/**
 * Lists the schema's pre-save hooks in order. `plugin` is the plugin that added the hook, if
 * `traceSaveHooks` saw that happen.
 */
export function saveHooksOf(schema: AnySchema): { hook: object; plugin?: object }[] {
  const hooks: Untyped[] = untyped(schema).s?.hooks?._pres?.get('save') ?? [];
  return hooks.map(({ fn }) => ({ hook: fn, plugin: fn[ADDED_BY] }));
}

/** Wraps `Schema.prototype.plugin`, to note from now on which plugin adds each pre-save hook. */
export function traceSaveHooks(schema: AnySchema): void {
  const { prototype } = untyped(schema).base.Schema;
  const { plugin } = prototype;
  if (plugin[ADDED_BY]) return;
  prototype.plugin = function (added: object, options: Data) {
    const before = new Set(saveHooksOf(this).map(({ hook }) => hook));
    const result = plugin.call(this, added, options);
    for (const { hook } of saveHooksOf(this)) {
      if (!before.has(hook)) Reflect.set(hook, ADDED_BY, added);
    }
    return result;
  };
  prototype.plugin[ADDED_BY] = true;
}

const OWN_HOOK = Symbol.for('mongoose-nextval.ownHook');

/**
 * Labels a function as this package's, so that `isOwnHook` knows it in any copy of the package.
 * Besides hooks, it labels getters, setters and the conditions of `required`.
 */
export function ownHook<Hook extends object>(hook: Hook): Hook {
  return Object.assign(hook, { [OWN_HOOK]: true });
}

export function isOwnHook(hook: object): boolean {
  return OWN_HOOK in hook;
}

let builtInHooks: Set<string> | undefined;

/**
 * Whether a pre-save hook of the application, or of another plugin, runs after this package's first
 * one. Mongoose's built-in hooks don't count. Such a hook may use the number, or change what it
 * depends on, after the document has been numbered.
 */
export function hasLaterHooks(schema: AnySchema): boolean {
  const hooks = saveHooksOf(schema).map(({ hook }) => hook);
  const laterHooks = hooks.slice(hooks.findIndex(isOwnHook) + 1);
  return laterHooks.some((hook) => isApplicationHook(schema, hook));
}

/** Whether the application, or one of its plugins, has any pre-save hook on this schema. */
export function hasApplicationHooks(schema: AnySchema): boolean {
  return saveHooksOf(schema).some(({ hook }) => isApplicationHook(schema, hook));
}

function isApplicationHook(schema: AnySchema, hook: object): boolean {
  builtInHooks ??= hooksOfMongoose(schema);
  return !isOwnHook(hook) && !builtInHooks.has(String(hook));
}

/**
 * Returns the source text of Mongoose's built-in pre-save hooks. The functions themselves can't be
 * compared, because Mongoose 8 makes new ones for each schema.
 */
function hooksOfMongoose(schema: AnySchema): Set<string> {
  const { base } = untyped(schema);
  const bare = new base.Schema({}, { timestamps: true });
  for (const [plugin] of new base.Mongoose().plugins) plugin(bare);
  return new Set(saveHooksOf(bare).map(({ hook }) => String(hook)));
}
