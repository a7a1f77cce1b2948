import type { ClientSession } from 'mongoose';
import type { Explicit } from '../options/options';
import { getOrCreate } from '../support/maps';

/** What the numbering of one write shares. */
export interface WriteContext {
  readonly session?: ClientSession;
  /** The call's own, in place of each sequence's. */
  readonly explicit?: Explicit;
  /** Whether a document that goes to another series gets a new number. A list names the fields that do. */
  readonly renumber?: boolean | readonly string[];
  /** The call only looks, so finding a counter must write nothing. */
  readonly isReadOnly?: boolean;
  /** A routine draws exactly what it needs, and reserves nothing ahead. */
  readonly isRoutine?: boolean;
  /** What features remember for the length of the write, each under a key of its own. */
  memo?: Map<object, unknown>;
}

export function remembered<Value>(context: WriteContext, key: object, create: () => Value): Value {
  return getOrCreate((context.memo ??= new Map()), key, create) as Value;
}
