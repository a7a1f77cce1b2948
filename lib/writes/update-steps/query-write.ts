/**
 * A `QueryWrite` is the plugin's form of an update or a replacement, whether that comes from a
 * query or from a `bulkWrite`. This file makes one from the driver's arguments, and turns it back
 * into them.
 */
import type { mongo } from 'mongoose';
import type { ReadPath, Sequence } from '../../model/sequence';
import { modelForData, sequencesOf } from '../../model/sequences';
import { explicitFor } from '../../numbering/call-options';
import { literal } from '../../scan/expressions';
import { copyTree, withoutUndefined, type Data } from '../../support/data';
import { deleteValueAt, valueAt, type Segments } from '../../support/paths';
import { excluding, forReplacementPipeline } from '../../syntax/filters';
import { isBlank } from '../../values/values';
import type { DriverCall } from '../common/call';

/** An update or a replacement, cast, as Mongoose hands it to the driver. */
export interface QueryWrite {
  readonly filter: Data;
  /** The operators or the pipeline. A replacement has one only once its insert is numbered. */
  readonly update?: Data | Data[];
  readonly replacement?: Replacement;
  readonly upsert: boolean;
  readonly many: boolean;
  /** The options that decide, with the filter, which document the write matches. */
  readonly matching: Pick<mongo.FindOptions, 'sort' | 'collation' | 'hint' | 'let'>;
  /** These say which elements `$[name]` stands for. */
  readonly arrayFilters?: readonly Data[];
  /** This is absent if the write affects no number. */
  readonly needs?: Needs;
}

/** How a write is sent, which decides what the plugin can know of its matches. */
export interface SendingMode {
  /**
   * The plugin can't plan the write for one match that it has read. This is so for `updateMany`,
   * and for an operation of a `bulkWrite` whose filter is more than plain equalities.
   */
  readonly matchesAreUnread: boolean;
  readonly isInBulk: boolean;
}

/** What must still be done for a write, as `check-before-reading.ts` has found. */
export interface Needs {
  /** The write can't be planned until its match has been read. */
  mustReadMatch: boolean;
  /** If this is set, the write may only insert. It fails with this error if it has a match. */
  readonly errorIfMatched?: Error;
  /** These describe the documents for which the write is refused. */
  readonly checks: ServerCheck[];
  /**
   * The write gives a number as a constant, and its checks make sure that this is the stored one.
   */
  repeatsStoredNumber: boolean;
  /**
   * The write gives a date under `renumber`, but can't renumber its matches one by one. So it is
   * refused if the date would put one of them into another period.
   */
  mayChangePeriod: boolean;
  /** The write changes or removes the numbers of documents that the plugin doesn't read. */
  changesUnreadNumbers: boolean;
  /**
   * The write stores kept values in unread documents, so the counters must be raised past those.
   */
  storesKeptValues: boolean;
  /** The write sets a whole object around these sequences' numbers, as `meta` is for `meta.no`. */
  readonly mayEraseNumbersOf: Sequence[];
  /**
   * Under `explicit: 'overwrite'`, the caller's values for these sequences were taken out of the
   * write. A match without a number gets a generated one instead.
   */
  readonly droppedValuesOf: Sequence[];
  /**
   * The write changes stored subdocuments of these sequences, and so may issue a draft among them.
   */
  readonly mayIssueSubdocumentsOf: Sequence[];
  /** The paths of the arrays to which the write adds numbered subdocuments. */
  readonly addsToArrays: Segments[];
}

/**
 * One reason to refuse a write, which depends on the document that it matches. See
 * `server-checks.ts`.
 */
export interface ServerCheck {
  /** The condition that such a document meets. */
  readonly refusedIf: Data;
  error(): Error;
  /**
   * This is set if the check is about a top-level scope path. Once the match has been read, the
   * plugin compares the scopes itself, and more exactly: a stored '42' is in the scope 42.
   */
  readonly scope?: {
    readonly sequence: Sequence;
    readonly readPath: ReadPath;
    readonly value: unknown;
  };
}

/** The document that `replaceOne` or `findOneAndReplace` stores. */
export interface Replacement {
  readonly body: Data;
  /**
   * The written paths that are "carried over": they keep their stored values, whatever the body
   * has.
   */
  readonly carried: readonly string[];
}

/** The driver's arguments for a write, in the shape that they have in a bulk operation. */
export interface WriteSpec extends Pick<mongo.FindOptions, 'sort' | 'collation' | 'hint'> {
  readonly filter: Data;
  readonly update?: Data | Data[];
  readonly replacement?: Data;
  readonly upsert?: boolean;
  readonly arrayFilters?: readonly Data[];
}

/**
 * Makes a `QueryWrite` of the driver's arguments. `many` is true for `updateMany` and `deleteMany`.
 */
export function writeOf(call: DriverCall, spec: WriteSpec, many: boolean): QueryWrite {
  const { model, options } = call;
  const ignoresUndefined =
    options.ignoreUndefined ?? model.db.getClient()?.bsonOptions.ignoreUndefined;
  const asSent = <T>(value: T): T => (ignoresUndefined ? withoutUndefined(value) : value);
  const { sort, collation, hint, arrayFilters } = spec;
  const matching = withoutUndefined({ sort, collation, hint, let: options.let });
  const filter = asSent(spec.filter);
  const write = { filter, upsert: Boolean(spec.upsert), many, matching, arrayFilters };
  if (!spec.replacement) return { ...write, update: asSent(spec.update) };
  const body = asSent(copyTree(spec.replacement));
  return { ...write, replacement: { body, carried: pathsToCarryOver(call, body) } };
}

/** A replacement keeps all stored top-level numbers, except those for which it has a kept value. */
function pathsToCarryOver(call: DriverCall, body: Data): string[] {
  const carried: string[] = [];
  for (const sequence of sequencesOf(modelForData(call.model, body))) {
    if (sequence.containers.length > 0 || sequence.path === '_id') continue;
    const hasKeptValue =
      explicitFor(sequence, call) === 'keep' && !isBlank(valueAt(body, sequence.leaf));
    for (const { leaf, path } of sequence.writtenPaths) {
      if (!hasKeptValue || isBlank(valueAt(body, leaf))) carried.push(path);
    }
  }
  return carried;
}

/** Makes the write miss a document that meets one of these conditions. */
export function missingIf(write: QueryWrite, conditions: readonly Data[]): QueryWrite {
  return { ...write, filter: excluding(write.filter, conditions) };
}

/** Gives the arguments for the driver. A replacement that carries values over becomes an update. */
export function toSend({ filter, update, replacement, upsert }: QueryWrite): {
  filter: Data;
  update?: Data | Data[];
  replacement?: Data;
} {
  if (replacement?.carried.length === 0 && !update)
    return { filter, replacement: replacement.body };
  if (!replacement) return { filter, update };
  return {
    filter: upsert ? forReplacementPipeline(filter) : filter,
    update: update ?? replacementPipeline(replacement),
  };
}

/**
 * Writes a replacement as a pipeline, which can carry stored values over in the same atomic write.
 * The pipeline puts the new `body` beside the `stored` document, copies each carried path across,
 * and then keeps only the body.
 */
export function replacementPipeline({ body, carried }: Replacement): Data[] {
  // Where nothing is stored at a carried path, the body's own value must not stand in for it.
  const rest = copyTree(body);
  for (const path of carried) deleteValueAt(rest, path.split('.'));
  const withId = { $mergeObjects: [{ _id: '$_id' }, literal(rest)] };
  if (carried.length === 0) return [{ $replaceWith: withId }];
  return [
    { $replaceWith: { body: withId, stored: '$$ROOT' } },
    ...carried.flatMap(stagesToCarryOver),
    { $replaceWith: '$body' },
  ];
}

function stagesToCarryOver(path: string): Data[] {
  const copy = { $set: { [`body.${path}`]: `$stored.${path}` } };
  if (!path.includes('.')) return [copy];
  // Copying a nested path that is missing would still create the objects around it, so that is
  // undone.
  const isMissing = { $eq: [{ $type: `$stored.${path}` }, 'missing'] };
  return [
    { $set: { plain: '$body' } },
    copy,
    { $set: { body: { $cond: [isMissing, '$plain', '$body'] } } },
  ];
}

/** Gives empty needs, for the checks to fill in. */
export function noNeeds(): Needs {
  return {
    mustReadMatch: false,
    checks: [],
    repeatsStoredNumber: false,
    mayChangePeriod: false,
    changesUnreadNumbers: false,
    storesKeptValues: false,
    mayEraseNumbersOf: [],
    droppedValuesOf: [],
    mayIssueSubdocumentsOf: [],
    addsToArrays: [],
  };
}
