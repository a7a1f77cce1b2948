/**
 * Some updates are right for one document and wrong for another. `{ org: 'north' }` is harmless
 * where the document is in that scope already, and must be refused where it isn't.
 *
 * Reading every match would be slow. So the plugin describes the wrong documents as a condition,
 * and uses it twice. It asks the server for one such match, and refuses the update if there is one.
 * It also excludes them in the update's filter, in case one appears after that question.
 */
import type { mongo } from 'mongoose';
import { isDeepStrictEqual } from 'node:util';
import { collationOf, type Sequence } from '../../model/sequence';
import type { Data } from '../../support/data';
import { requiring } from '../../syntax/filters';
import { escapeRegex } from '../../values/format';
import type { DriverCall } from '../common/call';
import { NOT_NULL } from '../common/if-changed';
import { findOneMatching } from './candidates';
import { missingIf, type QueryWrite, type ServerCheck } from './query-write';

export function checksOf({ needs }: QueryWrite): readonly ServerCheck[] {
  return needs?.checks ?? [];
}

/** Narrows the write's filter, so that it skips the documents that it would be refused for. */
export function withoutRefused(write: QueryWrite): QueryWrite {
  const conditions = checksOf(write).map(({ refusedIf }) => refusedIf);
  return missingIf(write, conditions);
}

/**
 * Throws if one of these writes matches a document that it is refused for. The checks share one
 * query where their filters can be joined. If that finds a document, more queries tell which
 * check's error to throw.
 */
export async function refuseWrongMatches(
  call: DriverCall,
  writes: readonly QueryWrite[],
): Promise<void> {
  const found = await findOneMatching(call, writes.flatMap(wrongMatchesOf));
  if (found) throw found.check.error();
}

/** Gives a query for each of the write's checks, which finds the matches that the check refuses. */
export function wrongMatchesOf(write: QueryWrite): (QueryWrite & { check: ServerCheck })[] {
  return checksOf(write).map((check) => ({
    ...write,
    filter: requiring(write.filter, check.refusedIf),
    check,
  }));
}

/** The condition that a document has none of these values at a path. */
export function differsFrom(
  values: readonly unknown[],
  sequence: Sequence,
  { matching }: QueryWrite,
): Data {
  if (values.every((value) => value === undefined || value === null)) return NOT_NULL;
  const isLoose = isOtherCollation(matching.collation, sequence);
  // The call's own collation may hold two strings equal that have different counters. A regular
  // expression ignores the collation.
  const exactly = (value: unknown): unknown =>
    isLoose && typeof value === 'string' ? new RegExp(`^${escapeRegex(value)}$(?!\\n)`) : value;
  return { $nin: values.map((value) => exactly(value)) };
}

/** Whether the call has a collation of its own, which differs from the sequence's. */
export function isOtherCollation(
  collation: mongo.CollationOptions | undefined,
  sequence: Sequence,
): boolean {
  return (
    collation !== undefined && !isDeepStrictEqual({ ...collation }, { ...collationOf(sequence) })
  );
}
