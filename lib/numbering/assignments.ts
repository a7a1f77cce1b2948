import type { ClientSession } from 'mongoose';
import { Attempt } from '../counter/attempt';
import type { Counter } from '../counter/counter';
import { dataOf, schemaOf } from '../seams/documents';
import type { AnyDocument } from '../seams/types';
import { hiddenField } from '../support/hidden-field';
import { emptyField, valueIn, type NumberedField } from './fields';

/** What a counter did for one field, so that a second save tells this from a value of the caller's. */
export interface Assignment {
  readonly value: unknown;
  /** The key of the field's scope and period. `counter` may be that of another spelling. */
  readonly key: string;
  readonly counter: Counter;
  /** The number drawn. Undefined where the caller's own value was kept. */
  readonly number?: bigint;
  /** The clock, for a document without a date. */
  readonly at: Date;
  /** The transaction whose abort takes the number back. */
  readonly attempt?: Attempt;
  /** When the number was asked for, by `performance.now()`. */
  readonly drawnAt: number;
  /** It was sent, and the server is not known to have refused it. */
  mayBeStored: boolean;
}

export type Assignments = Map<NumberedField, Assignment>;

interface Remembered {
  readonly assignment: Assignment;
  readonly rootId: unknown;
  readonly undoSave?: () => void;
}

/** For each Mongoose document or subdocument, by its sequence's path. */
const remembered = hiddenField<AnyDocument, Record<string, Remembered | undefined>>();

export function remember(
  { document, root, sequence }: NumberedField,
  assignment: Assignment,
): void {
  if (!document || !root.document) return;
  const undoSave =
    assignment.attempt && !assignment.attempt.own ? snapshot(document, root.document) : undefined;
  const entry = { assignment, rootId: dataOf(root.document)._id, undoSave };
  remembered.set(document, { ...remembered.get(document), [sequence.path]: entry });
}

function entryFor(field: NumberedField): Remembered | undefined {
  const entry = field.document && remembered.get(field.document)?.[field.sequence.path];
  return entry?.assignment.value === valueIn(field) ? entry : undefined;
}

/** What the field was assigned before, unless the caller has since put in a value of their own. */
export function assignmentOf(field: NumberedField): Assignment | undefined {
  const entry = entryFor(field);
  if (entry?.rootId === undefined || entry.assignment.number === undefined)
    return entry?.assignment;
  // A document that was given another _id is a copy.
  const { _id } = dataOf(field.root.data);
  const isCopy =
    field.position.length === 0 && entry.rootId !== _id && String(entry.rootId) !== String(_id);
  return isCopy ? undefined : entry.assignment;
}

/** Empties a field whose number is not its own any more. */
export function clearNumber(field: NumberedField): void {
  const entry = entryFor(field);
  if (!entry || !field.document) return;
  remembered.set(field.document, {
    ...remembered.get(field.document),
    [field.sequence.path]: undefined,
  });
  if (entry.assignment.number !== undefined) emptyField(field);
}

/** Empties the field if its number was drawn in a transaction that didn't commit. Says whether it did. */
export function clearIfAborted(field: NumberedField, session: ClientSession | undefined): boolean {
  const entry = entryFor(field);
  const attempt = entry?.assignment.attempt;
  if (!attempt || attempt.outcome !== 'open' || attempt === Attempt.of(session)) return false;
  entry.undoSave?.();
  clearNumber(field);
  return true;
}

/**
 * Mongoose resets a document after an abort only if `save` got the session of a
 * `connection.transaction()`. Otherwise it believes the document stored, and would write the new
 * number without the changes that it was drawn for.
 */
function snapshot(document: AnyDocument, owner: AnyDocument): () => void {
  const [wasNew, ownerWasNew] = [document.isNew, owner.isNew];
  const modified = ownerWasNew ? [] : owner.directModifiedPaths();
  const versionKey = String(schemaOf(owner).get('versionKey'));
  const version = ownerWasNew ? undefined : dataOf(owner)[versionKey];
  return () => {
    [document.isNew, owner.isNew] = [wasNew, ownerWasNew];
    const still = new Set(owner.directModifiedPaths());
    for (const path of modified) if (!still.has(path)) owner.markModified(path);
    if (version !== undefined) dataOf(owner)[versionKey] = version;
  };
}
