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
import { ownerOf } from '../../seams/documents';
import { pathsReadIn } from '../../seams/path-reads';
import type { AnyDocument } from '../../seams/types';
import type { Segments } from '../../support/paths';

export interface WhenAnswer {
  readonly isDue: boolean;
  /**
   * The paths that `when` has read, from the top-level document. An empty path stands for all of
   * it.
   */
  readonly whenPaths: Segments[];
}

/**
 * Asks `when` about `document`, which is the slot's document or subdocument as it will be stored.
 */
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
  // A subdocument's `when` may also read the top-level document, so both are watched during the one
  // call.
  const ownersPaths = pathsReadIn(owner, owner === document ? ask : askAboutSubdocument);
  return { isDue: answer, whenPaths: [...ownersPaths, ...ownPaths] };
}
