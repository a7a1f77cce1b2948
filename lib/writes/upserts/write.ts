import type { Slot } from '../../core/slot';
import { modelForData, sequencesOf } from '../../schema/sequences';
import type { Untyped } from '../../seams/types';
import { isBlank } from '../../sequence/values';
import { literal } from '../../stored/expressions';
import { copyTree, withoutUndefined, type Data } from '../../support/data';
import { valueAt } from '../../support/paths';
import type { Call } from '../call';
import { forReplacementPipeline } from './filters';

/** An update or a replacement, cast, as Mongoose hands it to the driver. */
export interface Write {
  readonly filter: Data;
  /** Operators or a pipeline. Absent for a replacement. */
  readonly update?: Data | Data[];
  readonly replacement?: Replacement;
  readonly upsert: boolean;
  readonly many: boolean;
  /** What else decides which document it matches. */
  readonly matching: Untyped;
  readonly pushes?: Pushes;
}

/** Subdocuments that an update adds, and that need numbers. */
export interface Pushes {
  /** Their slots, where the update changes this document. Numbering them changes `update`, which must be a copy. */
  slotsIn(update: Data, match: Data): Slot[];
  /** For an upsert that inserts: the pushed items are all that their arrays hold. */
  addTo(inserted: Data): void;
}

export interface Replacement {
  readonly body: Data;
  /** The numbered paths that the body lacks, which keep their stored values. */
  readonly carried: readonly string[];
}

/** `spec` has the shape of a bulk operation: a `filter`, an `update` or a `replacement`, and options. */
export function writeOf({ model, options }: Call, spec: Untyped, many: boolean): Write {
  const ignoresUndefined =
    options.ignoreUndefined ?? model.db.getClient()?.bsonOptions.ignoreUndefined;
  const asSent = <T>(value: T): T => (ignoresUndefined ? withoutUndefined(value) : value);
  const { sort, collation, hint } = spec;
  const matching = withoutUndefined({ sort, collation, hint, let: options.let });
  const write = { filter: asSent(spec.filter), upsert: Boolean(spec.upsert), many, matching };
  if (!spec.replacement) return { ...write, update: asSent(spec.update) };
  const body = asSent(copyTree(spec.replacement));
  const carried = sequencesOf(modelForData(model, body))
    .filter(({ containers, path }) => containers.length === 0 && path !== '_id')
    .flatMap((sequence) =>
      sequence.outputs.filter(({ leaf }) =>
        [sequence.leaf, leaf].some((one) => isBlank(valueAt(body, one))),
      ),
    )
    .map(({ path }) => path);
  return { ...write, replacement: { body, carried } };
}

/** What to send. A replacement that carries values over becomes an update. */
export function toSend({ filter, update, replacement, upsert }: Write): {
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
  const withId = { $mergeObjects: [{ _id: '$_id' }, literal(body)] };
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
