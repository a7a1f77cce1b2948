/**
 * Only a write to a path that `when` reads can issue a draft. So the plugin notes which paths that
 * are. With `when: (doc) => doc.paid && doc.approved`:
 *
 *     stored                              when reads        so a write can issue it by naming
 *     { paid: false }                     paid              paid
 *     { paid: true, approved: false }     paid, approved    paid or approved
 *
 * The answer holds only while those paths keep their values. A write that relies on it says so in
 * its filter, or looks again afterwards.
 */
import { isDue } from '../../numbering/decide';
import type { Slot } from '../../numbering/slot';
import { dataOf, ownerOf } from '../../seams/documents';
import { pathsReadIn } from '../../seams/path-reads';
import type { AnyDocument } from '../../seams/types';
import { copyTree, type Data } from '../../support/data';
import { valueAt, type Segments } from '../../support/paths';

export interface WhenAnswer {
  readonly isDue: boolean;
  /** From the top-level document. An empty path stands for all of it. */
  readonly readPaths: Segments[];
}

/** Asks `when` about `document`, which is the slot's document or subdocument as it will be stored. */
export function askWhen(slot: Slot, document: AnyDocument): WhenAnswer {
  const owner = ownerOf(document);
  let answer = false;
  let ownPaths: Segments[] = [];
  const ask = (): void => {
    answer = isDue(document === slot.document ? slot : { ...slot, asStored: document });
  };
  const askAboutSubdocument = (): void => {
    ownPaths = pathsReadIn(document, ask).map((path) => [...slot.position, ...path]);
  };
  const ownersPaths = pathsReadIn(owner, owner === document ? ask : askAboutSubdocument);
  return { isDue: answer, readPaths: [...ownersPaths, ...ownPaths] };
}

/** The server looks for each array position from the array's start, so more conditions than this are slow. */
const MOST_CONDITIONS = 100;

/** The conditions, one of which a document meets if it doesn't have the values of `data` at these paths. */
export function ifChanged(paths: readonly Segments[], data: object): Data[] {
  const named = paths.flatMap((path) =>
    path.length > 0 ? [path] : Object.keys(dataOf(data)).map((key) => [key]),
  );
  const compared = named.length > MOST_CONDITIONS ? named.map((path) => path.slice(0, 1)) : named;
  const byName = new Map(compared.map((path) => [path.join('.'), path]));
  return [...byName].map(([name, path]) => ({
    [name]: { $not: { $eq: copyTree(valueAt(data, path)) ?? null } },
  }));
}
