/**
 * Runs one of the application's writes in a transaction of the plugin's own, as `gapless: 'auto'`
 * needs. If the write fails, its error is corrected to say that nothing was written.
 */
import type { Counter } from '../../counter/counter';
import type { Sequence } from '../../model/sequence';
import { sourceDocumentOf } from '../../seams/bulk-documents';
import { untyped } from '../../seams/types';
import {
  bulkResultOf,
  codeOf,
  NO_SUCH_TRANSACTION,
  withoutBulkResult,
  WRITE_CONFLICT,
} from '../../support/driver';
import { isContainer } from '../../support/paths';
import { durabilityFor } from '../../transactions/commit';
import { TransactionNeeded } from '../../transactions/required';
import { Transaction } from '../../transactions/transaction';
import type { DriverCall } from './call';

/** A transaction has its own concerns, and naming one on an operation inside it is an error. */
const CONCERNS = [
  'writeConcern',
  'w',
  'j',
  'journal',
  'wtimeout',
  'wtimeoutMS',
  'readConcern',
  'readPreference',
];

/**
 * Runs the write, in a transaction only if it draws a gapless number. Only the write can tell that.
 * It then throws `TransactionNeeded` before it has written anything, and is run again.
 */
export async function withTransactionIfNeeded<T>(
  call: DriverCall,
  write: (call: DriverCall) => Promise<T>,
): Promise<T> {
  try {
    return await write(call);
  } catch (error) {
    if (!(error instanceof TransactionNeeded) || call.session?.inTransaction()) throw error;
    return inOwnTransaction(error.sequence, call, write);
  }
}

/**
 * Runs the write in a new transaction, which takes over the write's own write concern. `counters`
 * are those that the write is already known to need, and they are locked before it begins. `write`
 * runs once for each attempt.
 */
export async function inOwnTransaction<T>(
  sequence: Sequence,
  call: DriverCall,
  write: (call: DriverCall) => Promise<T>,
  counters?: readonly Counter[],
): Promise<T> {
  const { w, j, journal, wtimeout, wtimeoutMS, writeConcern } = call.options;
  const durability = durabilityFor(sequence, {
    w,
    j,
    journal,
    wtimeout,
    wtimeoutMS,
    ...writeConcern,
  });
  const options = Object.fromEntries(
    Object.entries(call.options).filter(([name]) => !CONCERNS.includes(name)),
  );
  return new Transaction(sequence, { counters, durability, follows: call.session }).run((session) =>
    write({ ...call, session, options: { ...options, session } }).catch((error) => {
      // A write conflict passes unchanged, so that the transaction retries. Other bulk errors are
      // rebuilt without their labels. Say that a duplicate key aborts the transaction. An unordered
      // bulk write goes on, and its next command fails with the label `TransientTransactionError`.
      // A retry would only meet the same duplicate again.
      throw codeOf(error) === WRITE_CONFLICT ? error : withNothingWritten(call, error);
    }),
  );
}

/**
 * Gives the error for a write whose transaction has aborted. The driver's bulk error counts the
 * writes before the one that failed, and Mongoose takes each operation without an error of its own
 * for written. After an abort none is, so the new error counts nothing and lists every operation.
 */
function withNothingWritten(
  { model, options, operations = [] }: DriverCall,
  error: unknown,
): unknown {
  const [first] = bulkResultOf(error)?.getWriteErrors() ?? [];
  if (!first) return withoutBulkResult(model.collection.conn, error);
  const { MongoBulkWriteError } = model.base.mongo;
  const { code, errmsg, errInfo, index } = first;
  const result = {
    insertedCount: 0,
    matchedCount: 0,
    modifiedCount: 0,
    deletedCount: 0,
    upsertedCount: 0,
    insertedIds: {},
    upsertedIds: {},
  };
  const aborted = {
    code: NO_SUCH_TRANSACTION,
    errmsg: `Not written, because operation ${index} failed and the write is all or nothing.`,
  };
  const all = [...operations.keys()];
  // The error of the operation that failed comes first, except in an ordered `bulkSave`. There,
  // Mongoose treats all documents before the first listed error as saved.
  const isInOrder = options.ordered !== false && operations.some(isFromBulkSave);
  const order = isInOrder ? all : [index, ...all.filter((other) => other !== index)];
  const writeErrors = order.map((at) => {
    const isCause = at === index;
    const reason = isCause ? { code, errmsg, errInfo } : aborted;
    const op = isCause ? first.getOperation() : identityOf(operations[at]);
    const err = { ...reason, index: at, op };
    // The driver's write errors have their fields both directly and under `err`.
    return { ...err, err };
  });
  const bulkError = new MongoBulkWriteError(
    Object({ message: errmsg, code, writeErrors }),
    Object(result),
  );
  return Object.assign(bulkError, { errInfo, index, cause: error });
}

function isFromBulkSave(operation: unknown): boolean {
  if (!isContainer(operation)) return false;
  return Object.values(operation).some((spec) => isContainer(spec) && sourceDocumentOf(spec));
}

/** Early Mongoose 8 finds the document of a `bulkSave` error by the `_id` in these fields. */
function identityOf(operation: unknown): object {
  const { insertOne, updateOne } = untyped(operation);
  return { _id: insertOne?.document?._id, q: updateOne?.filter ?? {} };
}
