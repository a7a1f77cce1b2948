/**
 * Decides when a save draws its number, if a later pre-save hook may still set the scope.
 *
 * Tenant plugins set the scope in a hook, and the hooks of global plugins always run after ours. A
 * number drawn before them would come from the counter for "no tenant". But the schema's own later
 * hooks may need the number, so waiting for all hooks is not always right either.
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

/** When a save whose scope is still missing draws its number. */
type Timing =
  /** No global plugin of the application's has a later hook, so there is nothing to wait for. */
  | 'at once'
  /** It draws at once, and again if a hook sets the scope and no hook has read the number. */
  | 'again if scope is set'
  /** It draws after all hooks. */
  | 'last';

const timings = hiddenField<Sequence, Timing>();

/** Whether the slot must be numbered after all pre-save hooks, and not in the plugin's own. */
export function waitsForHooks(slot: Slot, { session }: WriteContext): boolean {
  const { sequence, root } = slot;
  // A retry of the plugin's transaction draws again, so no pre hook may see the number.
  if (sequence.definition.gapless === 'auto' && !session?.inTransaction()) return true;
  // A subdocument's hooks run before its parent's, so the parent has no number yet.
  const isNeededFromParent = (other: Sequence): boolean =>
    other.containers.length === 0 && dependsOn(sequence, other);
  if (sequence.containers.length > 0 && sequencesOf(root.model).some(isNeededFromParent))
    return true;
  return sequence.scope.some(
    (readPath) =>
      timingOf(sequence) === 'last' && (valueOfReadPath(slot, readPath) ?? null) === null,
  );
}

/**
 * Whether a save may draw again, where a later hook has set its scope and none has read the number.
 */
export function mayDrawAgain({ slot, target }: Assignment): boolean {
  return target.id.scope.includes(null) && timingOf(slot.sequence) !== 'at once';
}

function timingOf(sequence: Sequence): Timing {
  return getOrCreate(timings, sequence, () => {
    const { model, scope, definition } = sequence;
    const { all, applications } = globalPluginsOf(model.schema);
    const hooks = saveHooksOf(model.schema);
    const ownIndex = hooks.findIndex(({ hook }) => isOwnHook(hook));
    const laterHooks = hooks.slice(ownIndex + 1).filter(({ hook }) => !isOwnHook(hook));
    const hasGlobalHook = laterHooks.some(({ plugin }) => applications.includes(plugin!));
    if (!hasGlobalHook) return 'at once';
    // Neither `settings` nor a format that shows a required path can do without the scope.
    const needsScope = definition.settings || scope.some(({ type }) => type?.isRequired);
    if (needsScope) return 'last';
    const hasSchemaHook = laterHooks.some(({ plugin }) => !all.includes(plugin!));
    return hasSchemaHook ? 'again if scope is set' : 'last';
  });
}
