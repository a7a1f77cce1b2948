/**
 * Compiling is the first moment at which a schema is whole and known to be a model's. Mongoose
 * announces it only through `init` and `statics`, which applications overwrite, and through
 * listeners, which `schema.add()` drops. So definitions travel as hooks, which follow a schema
 * everywhere, and `Model.compile` is wrapped.
 */
import type { Data } from '../support/data';
import { changedInMongoose, untyped, type AnyModel, type AnySchema, type Untyped } from './types';

// Shared names let a reloaded copy of this package, or the command line's, find the same things.
const HOOK = '$nextval';
const WRAPPED = Symbol.for('mongoose-nextval.compile');

export function attachToSchema(schema: AnySchema, attachment: unknown): void {
  untyped(schema).pre(HOOK, function (this: unknown[]) {
    this.push(attachment);
  });
}

/** What was attached to the schema, or to those that it was made from, in that order. */
export function attachmentsOf<T>(schema: AnySchema): T[] {
  const found: T[] = [];
  for (const { s } of [untyped(schema)._baseSchema ?? schema, schema]) {
    if (!s?.hooks?.execPreSync) throw changedInMongoose(schema, 'how it keeps hooks');
    s.hooks.execPreSync(HOOK, found, []);
  }
  return [...new Set(found)];
}

export type Compiler = (schema: AnySchema, compile: () => AnyModel) => AnyModel;

/** Puts `around` around the compiling of every model of this schema's Mongoose. */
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

/** The schema's pre-save hooks in order, each with the plugin that added it, if that was traced. */
export function saveHooksOf(schema: AnySchema): { hook: object; plugin?: object }[] {
  const hooks: Untyped[] = untyped(schema).s?.hooks?._pres?.get('save') ?? [];
  return hooks.map(({ fn }) => ({ hook: fn, plugin: fn[ADDED_BY] }));
}

/** From now on, notes which plugin adds each pre-save hook. */
export function traceSaveHooks(schema: AnySchema): void {
  const { prototype } = untyped(schema).base.Schema;
  const { plugin } = prototype;
  if (plugin[ADDED_BY]) return;
  prototype.plugin = function (added: object, options: Data) {
    const before = new Set(saveHooksOf(this).map(({ hook }) => hook));
    const result = plugin.call(this, added, options);
    for (const { hook } of saveHooksOf(this))
      if (!before.has(hook)) Reflect.set(hook, ADDED_BY, added);
    return result;
  };
  prototype.plugin[ADDED_BY] = true;
}

const OWN_HOOK = Symbol.for('mongoose-nextval.ownHook');

/** Marks a hook as one of this package's, in whichever copy. */
export function ownHook<Hook extends object>(hook: Hook): Hook {
  return Object.assign(hook, { [OWN_HOOK]: true });
}

export function isOwnHook(hook: object): boolean {
  return OWN_HOOK in hook;
}

let builtInHooks: Set<string> | undefined;

/** Whether a pre-save hook of the application, or of one of its plugins, runs after one of this package's. */
export function hasLaterHooks(schema: AnySchema): boolean {
  const hooks = saveHooksOf(schema).map(({ hook }) => hook);
  const known = (builtInHooks ??= hooksOfMongoose(schema));
  return hooks
    .slice(hooks.findIndex(isOwnHook) + 1)
    .some((hook) => !isOwnHook(hook) && !known.has(String(hook)));
}

/** As source text, since Mongoose 8 makes them anew for each schema. */
function hooksOfMongoose(schema: AnySchema): Set<string> {
  const { base } = untyped(schema);
  const bare = new base.Schema({}, { timestamps: true });
  for (const [plugin] of new base.Mongoose().plugins) plugin(bare);
  return new Set(saveHooksOf(bare).map(({ hook }) => String(hook)));
}
