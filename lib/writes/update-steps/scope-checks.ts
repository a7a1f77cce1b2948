/** Describes, for the server, the numbered documents whose scope a write would change. */
import { sequenceError, type SequenceError } from '../../errors';
import { ANY_KEY, type ReadPath, type Sequence } from '../../model/sequence';
import { explicitFor, renumberFor } from '../../numbering/call-options';
import { scopeChanged } from '../../numbering/refusals';
import { spellingsOf } from '../../scan/selections';
import type { Data } from '../../support/data';
import type { Segments } from '../../support/paths';
import { conditionAt } from '../../syntax/element-conditions';
import { documentFromFilter, UNKNOWN } from '../../syntax/filters';
import { predictedValueAt } from '../../syntax/prediction';
import { isSameValue } from '../../values/scope';
import { isBlank } from '../../values/values';
import type { DriverCall } from '../common/call';
import { countedValue, isDocumentId, sequenceFilling } from '../common/series-change';
import { ifNumbered } from '../common/stored-slots';
import type { QueryWrite, ServerCheck } from './query-write';
import { differsFrom, isOtherCollation } from './server-checks';

/**
 * A scope path or the date, and the value that a write gives it. That is `UNKNOWN` if the server
 * computes it.
 */
export interface GivenValue {
  readonly sequence: Sequence;
  readonly readPath: ReadPath;
  readonly value: unknown;
  /** For a subdocument's own path: where the update says that the subdocument is. */
  readonly position?: Segments;
  /**
   * The constant that the write gives the field under `'keep'`. A document with another number may
   * change its scope.
   */
  readonly keptNumber?: unknown;
}

/**
 * Gives the check that no numbered match has another value at this read path. It gives undefined if
 * the write can't change the path, or if the call allows that.
 */
export function scopeCheckFor(
  call: DriverCall,
  write: QueryWrite,
  given: GivenValue,
): ServerCheck | undefined {
  const { sequence, readPath, position = [], keptNumber } = given;
  const renumber = renumberFor(sequence, call);
  if (renumber === false || isOutOfCallersHands(call, given) || isInFilter(write, given))
    return undefined;
  const conditionFor = (prefix: string): Data => {
    const field = position.length > 0 ? prefix + sequence.leaf.join('.') : sequence.path;
    const hasNumber =
      keptNumber === undefined ? ifHasNumber(field) : { [field]: { $eq: keptNumber } };
    return { $and: [hasNumber, ifOtherValue(prefix + readPath.segments.join('.'), given, write)] };
  };
  return {
    refusedIf: conditionAt(position, write, conditionFor),
    error: () =>
      renumber ? cannotRenumberUnread(sequence, readPath) : scopeChanged(sequence, readPath),
    scope: position.length === 0 ? given : undefined,
  };
}

/**
 * Whether the path is the `_id`, or another sequence's number, which that sequence's rule protects.
 */
function isOutOfCallersHands(call: DriverCall, { sequence, readPath, value }: GivenValue): boolean {
  if (isDocumentId(readPath)) return true;
  const filling = sequenceFilling(sequence, readPath);
  return filling !== undefined && (explicitFor(filling, call) !== 'keep' || isBlank(value));
}

/** Whether the filter matches only documents that have this value already. */
function isInFilter(write: QueryWrite, { sequence, readPath, value }: GivenValue): boolean {
  if (!readPath.inRoot || value === UNKNOWN || isBlank(value)) return false;
  if (isOtherCollation(write.matching.collation, sequence)) return false;
  return isSameValue(predictedValueAt(documentFromFilter(write.filter), readPath.segments), value);
}

/**
 * No condition can look under every key of a map. So a map that isn't empty is taken to have
 * numbers.
 */
function ifHasNumber(path: string): Data {
  const [map, inMap] = path.split(`.${ANY_KEY}`);
  if (inMap === undefined) return { $or: ifNumbered(path) };
  return { [map]: { $type: 'object', $ne: {} } };
}

/**
 * The condition that a document's value at `path` is not the given one. A missing path counts as
 * its constant default, or else as null.
 */
export function ifOtherValue(path: string, given: GivenValue, write: QueryWrite): Data {
  const { sequence, readPath, value } = given;
  if (value === UNKNOWN) return {};
  const counted = countedValue(readPath, value);
  const differs = differsFrom(spellingsOf(sequence, readPath, counted), sequence, write);
  const isSameAsMissing = isSameValue(counted, countedValue(readPath, undefined));
  if (isSameAsMissing) return { [path]: { $exists: true, ...differs } };
  return { $or: [{ [path]: { $exists: false } }, { [path]: differs }] };
}

/** The error for a write under `renumber` that would need a new number for each of its matches. */
export function cannotRenumberUnread(sequence: Sequence, readPath: ReadPath): SequenceError {
  const { name, path, containers, model } = sequence;
  const fix =
    containers.length > 0
      ? 'Load each document, change it, and call doc.save({ renumber: true }).'
      : `Send ${model.modelName}.updateOne({ _id }, update, { renumber: true }) for each document, with a plain value.`;
  return sequenceError(
    'UNSUPPORTED',
    name,
    `this update changes "${readPath.name}", and can't give each "${path}" that it reaches a new number. Nothing was written. ${fix}`,
  );
}
