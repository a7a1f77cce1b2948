import type { mongo } from 'mongoose';
import type { ReadPath, Sequence } from '../../model/sequence';
import { modelForData, sequencesOf } from '../../model/sequences';
import { explicitFor } from '../../numbering/call-options';
import { literal } from '../../scan/expressions';
import { copyTree, withoutUndefined, type Data } from '../../support/data';
import { deleteValueAt, valueAt, type Segments } from '../../support/paths';
import { forReplacementPipeline } from '../../syntax/filters';
import { isBlank } from '../../values/values';
import type { DriverCall } from '../common/call';

/** An update or a replacement, cast, as Mongoose hands it to the driver. */
export interface QueryWrite {
  readonly filter: Data;
  /** Operators or a pipeline. Absent for a replacement. */
  readonly update?: Data | Data[];
  readonly replacement?: Replacement;
  readonly upsert: boolean;
  readonly many: boolean;
  /** What else decides which document it matches. */
  readonly matching: Pick<mongo.FindOptions, 'sort' | 'collation' | 'hint' | 'let'>;
  /** These say which elements `$[name]` stands for. */
  readonly arrayFilters?: readonly Data[];
  /** Absent where it reaches no number. */
  readonly needs?: Needs;
}

/** How a write is sent, which decides what the plugin can know of its matches. */
export interface SendingMode {
  /** The plugin doesn't read the documents that it will change, as in `updateMany`. */
  readonly matchesAreUnread: boolean;
  readonly isInBulk: boolean;
}

/** What `check-before-reading.ts` has found that a write still needs. */
export interface Needs {
  /** Its match must be read first. */
  mustReadMatch: boolean;
  /** It may only insert. This is its error if it has a match. */
  readonly errorIfMatched?: Error;
  /** The documents for which it is refused. */
  readonly checks: ServerCheck[];
  /** It gives a number as a constant, and its checks make sure that this is the stored one. */
  repeatsStoredNumber: boolean;
  /** It gives a date under `renumber`, and its matches are not read one by one. None may be of another period. */
  mayChangePeriod: boolean;
  /** It changes or removes the numbers of documents that it doesn't read. */
  changesUnreadNumbers: boolean;
  /** It stores the caller's values in documents that it doesn't read, and their counters must move past those. */
  storesKeptValues: boolean;
  /** It sets an object around these numbers. */
  readonly mayEraseNumbersOf: Sequence[];
  /** Its values for these were dropped. A match without a number gets a generated one instead. */
  readonly droppedValuesOf: Sequence[];
  /** It may make a subdocument of these due. */
  readonly mayIssueSubdocumentsOf: Sequence[];
  /** The arrays that it adds numbered subdocuments to. */
  readonly addsToArrays: Segments[];
}

/** One reason to refuse a write, which depends on the document that it matches. See `server-checks.ts`. */
export interface ServerCheck {
  /** The condition that such a document meets. */
  readonly refusedIf: Data;
  error(): Error;
  /**
   * The top-level scope path that it is about. Once the match has been read, the plugin judges that
   * itself, and more exactly: a stored '42' is in the scope 42.
   */
  readonly scope?: {
    readonly sequence: Sequence;
    readonly readPath: ReadPath;
    readonly value: unknown;
  };
}

export interface Replacement {
  readonly body: Data;
  /** The numbered paths that keep their stored values, whatever the body has there. */
  readonly carried: readonly string[];
}

/** As in a bulk operation: a `filter`, an `update` or a `replacement`, and options. */
export interface WriteSpec extends Pick<mongo.FindOptions, 'sort' | 'collation' | 'hint'> {
  readonly filter: Data;
  readonly update?: Data | Data[];
  readonly replacement?: Data;
  readonly upsert?: boolean;
  readonly arrayFilters?: readonly Data[];
}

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
  const carried = sequencesOf(modelForData(model, body))
    .filter(({ containers, path }) => containers.length === 0 && path !== '_id')
    .flatMap((sequence) =>
      sequence.writtenPaths.filter(
        ({ leaf }) =>
          explicitFor(sequence, call) !== 'keep' ||
          [sequence.leaf, leaf].some((one) => isBlank(valueAt(body, one))),
      ),
    )
    .map(({ path }) => path);
  return { ...write, replacement: { body, carried } };
}

/** What to send. A replacement that carries values over becomes an update. */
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

/** A replacement as a pipeline, which can carry stored values over in the same atomic write. */
export function replacementPipeline({ body, carried }: Replacement): Data[] {
  // Where nothing is stored at a carried path, the body's own value must not stand in for it.
  const rest = copyTree(body);
  for (const path of carried) deleteValueAt(rest, path.split('.'));
  const withId = { $mergeObjects: [{ _id: '$_id' }, literal(rest)] };
  if (carried.length === 0) return [{ $replaceWith: withId }];
  // Setting a nested path to nothing would still create the objects around it.
  const carry = (path: string): Data[] =>
    path.includes('.')
      ? [
          { $set: { plain: '$body' } },
          { $set: { [`body.${path}`]: `$stored.${path}` } },
          {
            $set: {
              body: {
                $cond: [{ $eq: [{ $type: `$stored.${path}` }, 'missing'] }, '$plain', '$body'],
              },
            },
          },
        ]
      : [{ $set: { [`body.${path}`]: `$stored.${path}` } }];
  return [
    { $replaceWith: { body: withId, stored: '$$ROOT' } },
    ...carried.flatMap(carry),
    { $replaceWith: '$body' },
  ];
}

/** What a write needs before it has been looked at. */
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
