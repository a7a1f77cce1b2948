/** Gives values to documents that are already stored, a batch at a time. */
import { SequenceError, sequenceError } from '../errors';
import { collectionOf, type ReadPath, type Sequence } from '../model/sequence';
import { modelForData, sequencesOf } from '../model/sequences';
import type { AnyModel } from '../seams/types';
import { copyTree, type Data } from '../support/data';
import { codeOf, freshRead } from '../support/driver';
import { deleteValueAt, valueAt } from '../support/paths';
import { show } from '../support/rules';
import { isSameValue, scopeJson } from '../values/scope';
import { idAt, scopeOf } from './counter-id';
import { isDue } from './decide';
import { numberSlots } from './number';
import { sendNumbered } from './recovery';
import { copyToNumber, valueOfReadPath, type Slot } from './slot';
import { storeNumbers, type BatchOptions, type DocumentToFill } from './store-numbers';
import { slotsFor } from './walk';

/** How many times a document is tried. If another writer changes it each time, the call fails. */
export const TRIES = 3;

/**
 * Gives the projection for what numbering reads of a document. There is none if `when`, a format
 * function or a discriminator's own sequence may need all of it.
 */
export function projectionFor({
  definition,
  model,
  writtenPaths,
  readPaths,
}: Sequence): Data | undefined {
  if (definition.when || definition.formatter || model.discriminators) return undefined;
  const paths = ['_id', ...[...writtenPaths, ...readPaths].map(({ path }) => path.split('.')[0])];
  return Object.fromEntries(paths.map((path) => [path, 1]));
}

/**
 * Pairs each document with its slot at the sequence's path, in a copy of the document. A
 * discriminator's document gets the sequence that its own model has there.
 */
export function documentsToFill(
  sequence: Sequence,
  documents: readonly Data[],
  base = sequence.model,
): DocumentToFill[] {
  const { connection, path } = sequence;
  const byModel = new Map<AnyModel, Sequence[]>([[sequence.model, [sequence]]]);
  const stored: DocumentToFill[] = [];
  for (const data of documents) {
    const model = modelForData(base, data);
    let own = byModel.get(model);
    if (!own) {
      own = sequencesOf(model)
        .filter((other) => other.path === path)
        .map((other) => (other.connection === connection ? other : { ...other, connection }));
      byModel.set(model, own);
    }
    for (const slot of slotsFor({ model, data: copyToNumber(data, own) }, own))
      stored.push({ data, slot });
  }
  return stored;
}

/** Whether a stored document should have a number, according to `when`. */
export function isDueStored({ data, slot }: DocumentToFill): boolean {
  const { definition, model } = slot.sequence;
  return !definition.when || isDue({ ...slot, asStored: model.hydrate(copyTree(data)) });
}

/** Reads the documents with these `_id`s that match the filter, in the order of `ids`. */
export async function readByIds(
  sequence: Sequence,
  ids: readonly unknown[],
  { filter, context }: BatchOptions,
): Promise<Data[]> {
  const options = {
    projection: projectionFor(sequence),
    ...freshRead(context.session),
    batchSize: ids.length + 1,
  };
  const cursor = await collectionOf(sequence).find(
    { $and: [{ _id: { $in: ids } }, filter] },
    options,
  );
  const byId = new Map((await cursor.toArray()).map((data) => [scopeJson(data._id), data]));
  return ids.flatMap((id) => byId.get(scopeJson(id)) ?? []);
}

/**
 * Numbers the documents that `select` picks, in their order, and gives how many it wrote. A
 * document that another writer has changed meanwhile is read again, and gets another try.
 */
export async function numberStored(
  sequence: Sequence,
  documents: readonly Data[],
  select: (documents: readonly Data[]) => Promise<DocumentToFill[]>,
  options: BatchOptions,
): Promise<number> {
  let pending = await select(documents);
  let numbered = 0;
  for (let tries = 1; tries <= TRIES && pending.length > 0; tries++) {
    const written = await numberOnce(pending, options);
    numbered += written;
    if (written === pending.length) return numbered;
    const ids = pending.map(({ data }) => data._id);
    const reread = await readByIds(sequence, ids, options);
    pending = await select(reread);
  }
  if (pending.length > 0) throw keptChanging(sequence, pending[0].data._id);
  return numbered;
}

export function keptChanging({ name }: Sequence, _id: unknown): SequenceError {
  return sequenceError(
    'UNSUPPORTED',
    name,
    `the document with _id ${show(_id)} got no number, because another writer kept changing it. The numbers of other documents are stored. Try again once it has stopped.`,
  );
}

async function numberOnce(
  pending: readonly DocumentToFill[],
  options: BatchOptions,
): Promise<number> {
  const { context, inOrder = (draw) => draw(), dateOf, lackingScopeOf } = options;
  const slots = pending.map(({ data, slot }): Slot => {
    const { scope, writtenPaths } = slot.sequence;
    for (const { leaf } of writtenPaths) deleteValueAt(slot.container, leaf);
    const counted = lackingScopeOf?.(data);
    const readValueOf =
      counted &&
      ((readPath: ReadPath): unknown =>
        valueAt(data, readPath.segments) ?? counted[scope.indexOf(readPath)] ?? null);
    return Object.assign(slot, { date: dateOf?.(data), readValueOf, action: 'generate' });
  });
  const assignments = await inOrder(() => numberSlots(slots, context)).catch((error) => {
    if (codeOf(error) === 'INVALID_ARGUMENT') slots.forEach(requireUsableScopeAndDate);
    throw error;
  });
  return sendNumbered(assignments, () => storeNumbers(pending, options));
}

/** Makes `numberField` and `periodField` agree with the field. Gives how many documents changed. */
export async function fillStored(
  stored: readonly DocumentToFill[],
  options: BatchOptions,
): Promise<number> {
  const slots = stored.map(({ slot }): Slot => Object.assign(slot, { state: 'numbered' }));
  await numberSlots(slots, options.context);
  const changed = stored.filter(({ data, slot }) =>
    slot.sequence.writtenPaths.some(
      ({ leaf }) => !isSameValue(valueAt(data, leaf), valueAt(slot.container, leaf)),
    ),
  );
  return storeNumbers(changed, options);
}

/** Throws the error for a slot's bad scope or date again, with the `_id` of its document. */
function requireUsableScopeAndDate(slot: Slot): void {
  const { sequence } = slot;
  try {
    const date = slot.date ?? (sequence.date && valueOfReadPath(slot, sequence.date));
    idAt(sequence, scopeOf(slot), date);
  } catch (error) {
    if (!(error instanceof SequenceError)) throw error;
    const id = show(valueAt(slot.container, ['_id']));
    throw new SequenceError(
      error.code,
      `${error.message} The document has _id ${id}. Mend it, or leave it out with a filter.`,
    );
  }
}
