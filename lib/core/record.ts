import { stateOf } from '../seams/documents';
import type { AnyDocument } from '../seams/types';
import type { Data } from '../support/data';
import type { Assignment } from './assignments';
import type { Reads } from './reads';

/** All that the plugin remembers about one Mongoose document or subdocument. */
export interface DocumentRecord {
  /** By the path of the sequence. */
  assignments?: Record<string, Assignment | undefined>;
  /** The latest `save()`. */
  save?: { readonly options: Data; wentUnseen(): boolean };
  /** Its pre-save hooks ran outside a `save()`, and no bulk write has taken it since. */
  awaitsBulkWrite?: boolean;
  /** `overwrite()` leaves the same changes as unsetting each path on purpose. */
  isOverwritten?: boolean;
  /** The scope and date paths that were set since the last save, here or in a subdocument. An equal value modifies nothing. */
  inputsSet?: Map<AnyDocument, Set<string>>;
  reads?: Reads;
}

// A shared name, so that a part of this package that a test runner loads anew finds the same record.
const RECORD = Symbol.for('mongoose-nextval.record.1');

export function recordOf(document: AnyDocument): DocumentRecord {
  return (stateOf(document)[RECORD] ??= {
    assignments: undefined,
    save: undefined,
    awaitsBulkWrite: false,
    isOverwritten: false,
    inputsSet: undefined,
    reads: undefined,
  });
}

/** Most documents are only read, and get none. */
export function existingRecordOf(document: AnyDocument): DocumentRecord | undefined {
  return stateOf(document)?.[RECORD];
}
