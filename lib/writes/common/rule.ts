/** What becomes of a stored number when a write names it. Every write path asks here. */
import type { Explicit } from '../../options/options';

/**
 * What a write gives the field.
 *
 * - `nothing`: it is left out, null, `''` or the stored value.
 * - `move`: an unset, and a scope value or a date that gives another counter.
 * - `unset in place`: an unset, and a scope value or a date that doesn't.
 */
export type Given = 'nothing' | 'another value' | 'move' | 'unset in place' | 'unset alone';

export type Outcome = 'stays' | 'refused' | 'changes' | 'new number' | 'goes';

export interface Rules {
  readonly explicit: Explicit;
  readonly isGapless: boolean;
  readonly isImmutable: boolean;
  /** What `when` says of the document after the write. Undefined without `when`. */
  readonly when?: boolean;
}

export function outcomeOf(
  given: Given,
  { explicit, isGapless, isImmutable, when }: Rules,
): Outcome {
  const table: Record<Given, Record<Explicit, Outcome>> = {
    nothing: { reject: 'stays', overwrite: 'stays', keep: 'stays' },
    'another value': { reject: 'refused', overwrite: 'stays', keep: 'changes' },
    // A move leaves a gap in the old counter.
    move: isGapless
      ? { reject: 'refused', overwrite: 'stays', keep: 'new number' }
      : { reject: 'new number', overwrite: 'new number', keep: 'new number' },
    'unset in place': { reject: 'stays', overwrite: 'stays', keep: 'stays' },
    'unset alone': {
      reject: when === undefined ? 'refused' : 'stays',
      overwrite: 'stays',
      keep: when ? 'stays' : 'goes',
    },
  };
  return isImmutable ? 'stays' : table[given][explicit];
}

/** For `numberField` or `periodField`, where the field stays and the write gives that path another value. */
export function helperOutcomeOf(
  explicit: Explicit,
  isEmpty: boolean,
): 'stays' | 'refused' | 'changes' {
  if (explicit === 'overwrite') return 'stays';
  return explicit === 'keep' && isEmpty ? 'changes' : 'refused';
}
