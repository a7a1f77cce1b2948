/**
 * The hooks of global plugins always come after the plugin's, and tenant plugins set the scope in
 * one. So a save whose scope is missing waits for them. But the schema's own later hooks may need
 * the number. Then it is drawn at once, and again if a hook sets the scope and none has read it.
 */
import type { WriteContext } from '../model/context';
import { dependsOn } from '../model/order';
import type { Sequence } from '../model/sequence';
import { sequencesOf } from '../model/sequences';
import { isOwnHook, saveHooksOf } from '../seams/compile';
import { globalPluginsOf } from '../seams/schemas';
import { getOrCreate, hiddenField } from '../support/maps';
import type { Assignment } from './record';
import { valueOfReadPath, type Slot } from './slot';

type Timing = 'at once' | 'again if moved' | 'last';

const timings = hiddenField<Sequence, Timing>();

/** Whether the slot must be numbered after all pre-save hooks, and not in the plugin's own. */
export function waitsForHooks(slot: Slot, { session }: WriteContext): boolean {
  const { sequence, root } = slot;
  // A retry of the plugin's transaction draws again, so no pre hook may see the number.
  if (sequence.definition.gapless === 'auto' && !session?.inTransaction()) return true;
  // A subdocument's hooks run before its owner's, so a number of the owner's isn't there yet.
  const isOwners = (other: Sequence): boolean =>
    other.containers.length === 0 && dependsOn(sequence, other);
  if (sequence.containers.length > 0 && sequencesOf(root.model).some(isOwners)) return true;
  return sequence.scope.some(
    (readPath) =>
      timingOf(sequence) === 'last' && (valueOfReadPath(slot, readPath) ?? null) === null,
  );
}

/** Whether a save may draw again, where a later hook has set its scope and none has read the number. */
export function forgivesMove({ slot, target }: Assignment): boolean {
  return target.id.scope.includes(null) && timingOf(slot.sequence) !== 'at once';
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
