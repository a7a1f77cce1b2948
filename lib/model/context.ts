/** The state that belongs to one write, such as one save() or one insertMany(). */
import type { ClientSession } from 'mongoose';
import type { Explicit } from '../options/options';
import { getOrCreate } from '../support/maps';

/** What all the steps that number one write have in common. */
export interface WriteContext {
  readonly session?: ClientSession;
  /** The `explicit` option of this call, which overrides the option of each sequence. */
  readonly explicit?: Explicit;
  /**
   * Whether a document that goes to another series gets a new number. A list names the fields that
   * get one.
   */
  readonly renumber?: boolean | readonly string[];
  /** The call only looks, so finding a counter must write nothing. */
  readonly isReadOnly?: boolean;
  /**
   * The caller is a routine such as backfill(). It draws exactly the numbers that it needs, and
   * reserves none ahead.
   */
  readonly isRoutine?: boolean;
  /** Holds the values of `remembered`. Most writes need none, so it is created on first use. */
  memo?: Map<object, unknown>;
}

/** Calls `create` once for each write and key, and returns the same value from then on. */
export function remembered<Value>(context: WriteContext, key: object, create: () => Value): Value {
  context.memo ??= new Map();
  return getOrCreate(context.memo, key, create) as Value;
}
