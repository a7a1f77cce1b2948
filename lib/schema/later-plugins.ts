/** Global and connection plugins are applied when a model is compiled, after this plugin. */
import { onSaveHookPlugin } from '../seams/compile';
import { globalPluginsOf } from '../seams/schemas';
import { untyped, type AnyModel, type AnySchema } from '../seams/types';

// On the objects themselves, so that a reloaded copy of this package finds them.
const ADDS_SAVE_HOOK = Symbol.for('mongoose-nextval.addsSaveHook');
const HAS_LATER_HOOKS = Symbol.for('mongoose-nextval.hasLaterSaveHooks');

/** From now on, notes which plugins but `own` add a pre-save hook. */
export function watchPlugins(schema: AnySchema, own: object): void {
  onSaveHookPlugin(schema, (plugin) => plugin === own || Reflect.set(plugin, ADDS_SAVE_HOOK, true));
}

/** Whether a plugin that is still to come could declare a path. */
export function awaitsPlugins(schema: AnySchema, own: object): boolean {
  return globalPluginsOf(schema).some((plugin) => plugin !== own);
}

export function hasLaterSaveHooks({ schema }: AnyModel): boolean {
  return (untyped(schema)[HAS_LATER_HOOKS] ??= globalPluginsOf(schema).some(
    (plugin) =>
      ADDS_SAVE_HOOK in plugin &&
      untyped(schema).plugins.some(({ fn }: { fn: object }) => fn === plugin),
  ));
}
