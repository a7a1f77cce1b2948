/** Finds the scope and the period of a slot, which together choose its counter. */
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

/** Gives the value of each scope path, cast as the schema would cast it. */
export function scopeOf(slot: Slot): unknown[] {
  return slot.sequence.scope.map((readPath) => {
    const value = valueOfReadPath(slot, readPath);
    return castScopeValue(readPath, value ?? valueIfLacking(slot, readPath, value));
  });
}

/**
 * Supplies a scope value that is missing, and puts it into the document. Plain data gets its `_id`
 * from the driver, and its defaults when it is loaded, and both come too late for a scope. The
 * default must be stored too, because the unique index takes a missing path for null.
 */
function valueIfLacking(slot: Slot, readPath: ReadPath, given: unknown): unknown {
  const { root, sequence, position, container } = slot;
  const needsId = readPath.path === '_id' && !root.document;
  let value: unknown;
  if (needsId) value = new sequence.model.base.Types.ObjectId();
  else if (given === undefined) value = constantDefaultOf(readPath);
  if (value === undefined || slot.state === 'numbered') return value;
  const owner = readPath.inRoot ? root.data : container;
  setValueAt(owner, readPath.segments, value);
  root.onAssign?.(fullPathOf(position, readPath), value, owner);
  return value;
}

/**
 * Gives the counter's id for a new number of this date, with the day that the number shows. Without
 * a date, the current time is used.
 */
export function idAt(sequence: Sequence, scope: readonly unknown[], date: unknown): DatedCounterId {
  const { template, formatter, reset } = sequence.definition;
  for (const part of template ? partsOf(template) : [])
    if (part.kind === 'scope') requireShowable(sequence, part.index, scope[part.index]);
  if (!reset && !formatter && !template?.dateTokens.length) return { scope, period: null };
  const dated = dayFrom(sequence, date);
  return { scope, date: dated.date, day: dated.day, period: periodOn(sequence, dated.day) };
}

/** Refuses a scope value that the format can't turn into text. */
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
