import { literal } from '../../stored/expressions';
import type { Data } from '../../support/data';

/** An update or a replacement, cast, as Mongoose hands it to the driver. */
export interface Write {
  readonly filter: Data;
  /** Operators or a pipeline. Absent for a replacement. */
  readonly update?: Data | Data[];
  readonly replacement?: Replacement;
  readonly upsert: boolean;
  readonly many: boolean;
  readonly collation?: unknown;
}

export interface Replacement {
  readonly body: Data;
  /** The numbered paths that the body lacks, which keep their stored values. */
  readonly carried: readonly string[];
  /** Its subdocuments were numbered for the document that it matched. */
  readonly hasNumberedSubdocuments: boolean;
}

/** What to send as an update. Undefined for a replacement that can be sent as it is. */
export function updateOf({ update, replacement }: Write): Data | Data[] | undefined {
  return replacement?.carried.length ? replacementPipeline(replacement) : update;
}

/** A replacement as a pipeline, which can carry stored values over in the same atomic write. */
export function replacementPipeline({ body, carried }: Replacement): Data[] {
  const withId = { $mergeObjects: [{ _id: '$_id' }, literal(body)] };
  if (carried.length === 0) return [{ $replaceWith: withId }];
  return [
    { $replaceWith: { body: withId, stored: '$$ROOT' } },
    { $set: Object.fromEntries(carried.map((path) => [`body.${path}`, `$stored.${path}`])) },
    { $replaceWith: '$body' },
  ];
}
