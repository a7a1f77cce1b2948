/**
 * The hooks of global plugins always come after the plugin's, and tenant plugins set the scope in
 * one. So a save whose scope is missing waits for them. But the schema's own later hooks may need
 * the number. Then it is drawn at once, and again if a hook sets the scope and none has read it.
 */
import type { Numberer } from '../../core/numberer';
import { inputIn } from '../../core/slot';
import type { Sequence } from '../../schema/sequences';
import { isOwnHook, saveHooksOf } from '../../seams/compile';
import { globalPluginsOf } from '../../seams/schemas';
import { getOrCreate } from '../../support/batches';
import { hiddenField } from '../../support/hidden-field';

type Timing = 'at once' | 'again if moved' | 'last';

const timings = hiddenField<Sequence, Timing>();

export function laterHooks(inner: Numberer): Pick<Numberer, 'waits' | 'forgivesMove'> {
  return {
    waits: (slot, context) =>
      inner.waits?.(slot, context) ||
      (timingOf(slot.sequence) === 'last' &&
        slot.sequence.scope.some((input) => (inputIn(slot, input) ?? null) === null)),
    forgivesMove: ({ slot, target }) =>
      timingOf(slot.sequence) !== 'at once' && target.id.scope.includes(null),
  };
}

function timingOf(sequence: Sequence): Timing {
  return getOrCreate(timings, sequence, () => {
    const { model, scope, definition } = sequence;
    const { all, applications } = globalPluginsOf(model.schema);
    const hooks = saveHooksOf(model.schema);
    const others = hooks
      .slice(hooks.findIndex(({ hook }) => isOwnHook(hook)) + 1)
      .filter(({ hook }) => !isOwnHook(hook));
    if (!others.some(({ plugin }) => applications.includes(plugin!))) return 'at once';
    // Neither `settings` nor a format that shows a required path can do without the scope.
    const needsScope = definition.settings || scope.some(({ type }) => type?.isRequired);
    return !needsScope && others.some(({ plugin }) => !all.includes(plugin!))
      ? 'again if moved'
      : 'last';
  });
}
