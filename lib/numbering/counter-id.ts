/** Which counter a slot draws from: its scope, and with `reset` the period of its date. */
import { sequenceError } from '../errors';
import { dayFrom, periodOn } from '../model/dates';
import { castScopeValue, constantDefaultOf } from '../model/read-paths';
import type { ReadPath, Sequence } from '../model/sequence';
import { requirementOf } from '../seams/schemas';
import { setValueAt } from '../support/paths';
import { show } from '../support/rules';
import { partsOf } from '../values/format';
import { scopeText, type DatedCounterId } from '../values/scope';
import { valueOfReadPath, fullPathOf, type Slot } from './slot';

/** The value of each scope path, as the schema reads it. */
export function scopeOf(slot: Slot): unknown[] {
  return slot.sequence.scope.map((readPath) => {
    const value = valueOfReadPath(slot, readPath);
    return castScopeValue(readPath, value ?? valueIfLacking(slot, readPath, value));
  });
}

/**
 * Plain data gets its `_id` from the driver, and its defaults when it is loaded, both too late for a
 * scope. A default is stored too, since the index takes a missing path for null.
 */
function valueIfLacking(slot: Slot, readPath: ReadPath, given: unknown): unknown {
  const { root, sequence, position, container } = slot;
  const needsId = readPath.path === '_id' && !root.document;
  const value = needsId
    ? new sequence.model.base.Types.ObjectId()
    : given === undefined
      ? constantDefaultOf(readPath)
      : undefined;
  if (value === undefined || slot.state === 'numbered') return value;
  const owner = readPath.inRoot ? root.data : container;
  setValueAt(owner, readPath.segments, value);
  root.onAssign?.(fullPathOf(position, readPath), value, owner);
  return value;
}

/** The counter for a new value of this date, and the day that the value shows. Without a date, the current time is used. */
export function idAt(sequence: Sequence, scope: readonly unknown[], date: unknown): DatedCounterId {
  const { template, formatter, reset } = sequence.definition;
  for (const part of template ? partsOf(template) : [])
    if (part.kind === 'scope') requireShowable(sequence, part.index, scope[part.index]);
  if (!reset && !formatter && !template?.dateTokens.length) return { scope, period: null };
  const dated = dayFrom(sequence, date);
  return { scope, date: dated.date, day: dated.day, period: periodOn(sequence, dated.day) };
}

function requireShowable(sequence: Sequence, index: number, value: unknown): void {
  const { name, type } = sequence.scope[index];
  // Lean inserts and upserts are not validated. A conditional `required` needs a document to ask.
  const isMissing =
    value === null && type?.isRequired && typeof requirementOf(type).condition !== 'function';
  if (!isMissing && scopeText(value) !== undefined) return;
  const problem = isMissing
    ? `the format shows "${name}", which is required and has no value. Give it one.`
    : `{${name}} can't show ${show(value)}. Use text, a number, a date or an id there.`;
  throw sequenceError('INVALID_ARGUMENT', sequence.name, problem);
}
