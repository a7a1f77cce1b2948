import type { ClientSession } from 'mongoose';
import { requireReplicaSet } from '../counter/gapless';
import { ownTransaction } from '../counter/own-transaction';
import { SequenceError } from '../errors';
import { isDue } from '../numbering/actions';
import { fieldsOf } from '../numbering/collect';
import { valueIn, type NumberedField } from '../numbering/fields';
import { numberFields } from '../numbering/number-fields';
import { planField } from '../numbering/plan';
import { collectionOf, inputsOf, type Sequence } from '../schema/sequences';
import { cond, literal, withVariables } from '../stored/expressions';
import { freshRead } from '../stored/fresh-read';
import type { inTurn } from '../support/collections';
import { copyTree, type Data } from '../support/data';
import { valueAt } from '../support/paths';
import { show } from '../support/rules';
import { idHint, projectionFor } from './backfill-pages';

type Turns = ReturnType<typeof inTurn>;

/** A document whose scope changes under each of these attempts is left for the next run. */
const ATTEMPTS = 3;

export function dueAmong(sequence: Sequence, documents: readonly Data[]): Data[] {
  if (!sequence.definition.when) return [...documents];
  return documents.filter((data) =>
    isDue({ ...fieldIn(sequence, data), document: sequence.model.hydrate(copyTree(data)) }),
  );
}

function fieldIn(sequence: Sequence, data: Data): NumberedField {
  return fieldsOf({ model: sequence.model, data }, [sequence])[0];
}

/** Numbers those of the page that still match `filter`, and gives how many that was. */
export async function numberBatch(
  sequence: Sequence,
  page: readonly Data[],
  filter: Data,
  drawsInOrder: Turns,
): Promise<number> {
  const readAgain = async (
    documents: readonly Data[],
    session?: ClientSession,
  ): Promise<Data[]> => {
    const options = {
      projection: projectionFor(sequence),
      sort: { _id: 1 },
      ...freshRead(session),
    } as const;
    return dueAmong(
      sequence,
      await collectionOf(sequence)
        .find({ $and: [idsOf(documents), filter] }, options)
        .toArray(),
    );
  };
  if (sequence.definition.gapless) {
    // In the transaction's snapshot, each document that is read unnumbered is written or conflicts.
    requireReplicaSet(sequence);
    return ownTransaction(sequence.connection, async (session) => {
      const due = await readAgain(page, session);
      return write(sequence, due, await valuesFor(sequence, due, session), filter, session);
    });
  }
  let [due, numbered] = [dueAmong(sequence, page), 0];
  for (let attempt = 1; attempt <= ATTEMPTS && due.length > 0; attempt++) {
    const batch = due;
    const written = await write(
      sequence,
      batch,
      await drawsInOrder(() => valuesFor(sequence, batch)),
      filter,
    );
    numbered += written;
    due = written < batch.length ? await readAgain(batch) : [];
  }
  return numbered;
}

function idsOf(documents: readonly Data[]): Data {
  return { _id: { $in: documents.map(({ _id }) => _id) } };
}

async function valuesFor(
  sequence: Sequence,
  documents: readonly Data[],
  session?: ClientSession,
): Promise<unknown[]> {
  // They are known to be due.
  const due = { ...sequence, definition: { ...sequence.definition, when: undefined } };
  const fields = documents.map((data) => fieldIn(due, copyTree(data)));
  await numberFields(fields, { session, inSeries: true }).catch((error) => {
    if (error?.code === 'INVALID_ARGUMENT') fields.forEach(requirePlannable);
    throw error;
  });
  return fields.map(valueIn);
}

/** Says which document it is that can't be numbered. */
function requirePlannable(field: NumberedField): void {
  try {
    planField(field, 'generate', new Date());
  } catch (error) {
    if (!(error instanceof SequenceError)) throw error;
    const id = show(valueAt(field.container, ['_id']));
    throw new SequenceError(
      error.code,
      `${error.message} Mend the document with _id ${id}, or leave it out with "filter".`,
    );
  }
}

/**
 * One pipeline update for the batch, which the server runs about twice as fast as an update for
 * each document. It leaves out a document whose scope or date is no longer what was read.
 */
async function write(
  sequence: Sequence,
  documents: readonly Data[],
  values: readonly unknown[],
  filter: Data,
  session?: ClientSession,
): Promise<number> {
  if (documents.length === 0) return 0;
  const itsOwn = (list: readonly unknown[]): Data => ({ $arrayElemAt: [literal(list), '$$index'] });
  const unchanged = inputsOf(sequence).map(({ path, segments }) => ({
    $eq: [
      { $ifNull: [`$${path}`, null] },
      itsOwn(documents.map((data) => valueAt(data, segments) ?? null)),
    ],
  }));
  const value = withVariables(
    { index: { $indexOfArray: [literal(documents.map(({ _id }) => _id)), '$_id'] } },
    unchanged.length === 0
      ? itsOwn(values)
      : cond({ $and: unchanged }, itsOwn(values), `$${sequence.path}`),
  );
  const result = await collectionOf(sequence).updateMany(
    { $and: [idsOf(documents), filter] },
    [{ $set: { [sequence.path]: value } }],
    { session, ...idHint(filter), ...(!session && acknowledged(sequence)) },
  );
  return result.modifiedCount;
}

/** With the connection's `w: 0`, the server wouldn't say how many documents it numbered. */
function acknowledged({ connection }: Sequence): Data | false {
  return connection.getClient().writeConcern?.w === 0 && { writeConcern: { w: 1 } };
}
