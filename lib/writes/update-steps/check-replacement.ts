/** Checks a replacement before anything is read. `check-before-reading.ts` explains that step. */
import type { Sequence } from '../../model/sequence';
import { modelForData } from '../../model/sequences';
import { explicitFor, renumberFor } from '../../numbering/call-options';
import { refuseArrayAround } from '../../numbering/decide';
import { changesCompanion, givesAnotherNumber } from '../../numbering/refusals';
import { slotsOf } from '../../numbering/walk';
import type { Data } from '../../support/data';
import { valueAt } from '../../support/paths';
import { isBlank } from '../../values/values';
import type { DriverCall } from '../common/call';
import { outcomeOf } from '../common/rule';
import { hasPeriods } from '../common/series-change';
import { kindKeyOf } from '../common/ways-around';
import { kindChecksFor } from './kind-check';
import {
  noNeeds,
  type Needs,
  type QueryWrite,
  type Replacement,
  type SendingMode,
} from './query-write';
import { scopeCheckFor } from './scope-checks';
import { differsFrom } from './server-checks';
import { lacksCompanions } from './unread-errors';

/** A replacement, and what has been found out about it so far. */
interface ReplacementCheck {
  readonly call: DriverCall;
  readonly write: QueryWrite;
  readonly body: Data;
  readonly matchesAreUnread: boolean;
  readonly needs: Needs;
}

/** Gives the write with its needs, or throws if it is refused. */
export function checkReplacement(
  call: DriverCall,
  write: QueryWrite,
  { body }: Replacement,
  { matchesAreUnread }: SendingMode,
): QueryWrite {
  const needs = noNeeds();
  const replacing = { call, write, body, matchesAreUnread, needs };
  const kindKey = kindKeyOf(call.model);
  if (kindKey) needs.checks.push(...kindChecksFor(call, write, body[kindKey]));
  const slots = slotsOf({ model: modelForData(call.model, body), data: body });
  for (const { sequence, position } of slots) {
    // Only the stored document tells which subdocuments are new.
    if (position.length > 0) {
      needs.mustReadMatch = true;
      continue;
    }
    refuseArrayAround(sequence, body);
    const keptNumber = checkNumber(replacing, sequence);
    checkSeries(replacing, sequence, keptNumber);
  }
  return { ...write, needs };
}

/**
 * Checks the body's values for one sequence's written paths. If the write will store a kept value
 * in a document that isn't read, this gives that value.
 */
function checkNumber(replacing: ReplacementCheck, sequence: Sequence): unknown {
  const { call, body, matchesAreUnread, needs } = replacing;
  const given = sequence.writtenPaths.filter(({ leaf }) => !isBlank(valueAt(body, leaf)));
  if (sequence.path === '_id' || given.length === 0) return undefined;
  const number = valueAt(body, sequence.leaf);
  const outcome = outcomeOf(isBlank(number) ? 'nothing' : 'another value', sequence, call);
  const explicit = explicitFor(sequence, call);
  // The replacement carries the stored values over, except for an immutable number under 'keep'.
  const isImmutableNumber = outcome === 'stays' && !isBlank(number) && explicit !== 'overwrite';
  if (!matchesAreUnread || isImmutableNumber) {
    needs.mustReadMatch = true;
  } else if (explicit === 'overwrite') {
    if (!isBlank(number)) needs.droppedValuesOf.push(sequence);
  } else if (outcome === 'changes' && given.length === sequence.writtenPaths.length) {
    needs.storesKeptValues = true;
    needs.changesUnreadNumbers = true;
    return number;
  } else {
    requireStoredValues(replacing, sequence, outcome === 'changes');
  }
  return undefined;
}

/** Adds the checks that the body's number and companion paths only repeat the stored values. */
function requireStoredValues(
  { write, body, needs }: ReplacementCheck,
  sequence: Sequence,
  isKeeping: boolean,
): void {
  needs.repeatsStoredNumber = true;
  for (const [index, writtenPath] of sequence.writtenPaths.entries()) {
    const value = valueAt(body, writtenPath.leaf);
    if (isBlank(value)) continue;
    const errorForField = isKeeping ? lacksCompanions : givesAnotherNumber;
    needs.checks.push({
      refusedIf: { [writtenPath.path]: differsFrom([value], sequence, write) },
      error: () =>
        index === 0 ? errorForField(sequence) : changesCompanion(sequence, writtenPath),
    });
  }
}

/**
 * Checks the scope and the date. A replacement sets every scope path, since what it omits is gone.
 */
function checkSeries(replacing: ReplacementCheck, sequence: Sequence, keptNumber: unknown): void {
  const { call, write, body, matchesAreUnread, needs } = replacing;
  const { scope, date } = sequence;
  if (renumberFor(sequence, call)) {
    const givesDate = date && hasPeriods(sequence) && !isBlank(valueAt(body, date.segments));
    if (matchesAreUnread) needs.mayChangePeriod ||= Boolean(givesDate);
    else needs.mustReadMatch ||= Boolean(givesDate) || scope.length > 0;
  }
  for (const readPath of scope) {
    const value = valueAt(body, readPath.segments);
    const check = scopeCheckFor(call, write, { sequence, readPath, value, keptNumber });
    if (check) needs.checks.push(check);
  }
}
