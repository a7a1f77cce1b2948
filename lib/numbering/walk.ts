/** Finds the slots of a document. */
import type { Sequence } from '../model/sequence';
import { isDocument } from '../seams/documents';
import type { AnyDocument } from '../seams/types';
import { valueAt, type Segments } from '../support/paths';
import type { Slot, TopDocument } from './slot';

/** The slots of these sequences, in array order within each. */
export function slotsFor(root: TopDocument, sequences: readonly Sequence[]): Slot[] {
  const slots: Slot[] = [];
  for (const sequence of sequences) descend(slots, root, sequence, root.data, AT_ROOT, 0);
  return slots;
}

const AT_ROOT: Segments = [];

/** `value` is at `position`, behind `depth` of the sequence's containers. */
export function descend(
  slots: Slot[],
  root: TopDocument,
  sequence: Sequence,
  value: unknown,
  position: Segments,
  depth: number,
): void {
  if (typeof value !== 'object' || value === null) return;
  if (Array.isArray(value)) {
    value.forEach((item, index) =>
      descend(slots, root, sequence, item, [...position, String(index)], depth),
    );
  } else if (depth < sequence.containers.length) {
    const next = sequence.containers[depth];
    descend(slots, root, sequence, valueAt(value, next), [...position, ...next], depth + 1);
  } else {
    const callers =
      depth === 0
        ? root.document
        : root.document === root.data
          ? value
          : valueAt(root.document, position);
    const document = depth === 0 || isDocument(callers) ? (callers as AnyDocument) : undefined;
    slots.push({ sequence, root, position, container: value, document, state: 'new' });
  }
}
