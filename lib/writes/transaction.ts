import { TransactionNeeded } from '../counter/gapless';
import { OwnTransaction } from '../counter/own-transaction';
import type { Sequence } from '../schema/sequences';
import { bulkResultOf, codeOf, NO_SUCH_TRANSACTION } from '../support/driver-errors';
import type { Call } from './call';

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

export function hasOwnConcern({ options }: Call): boolean {
  return CONCERNS.some((name) => options[name] !== undefined);
}

/** Runs a write. If it finds, before it has written anything, that it needs a transaction, it runs again in one. */
export async function withTransactionIfNeeded<T>(
  call: Call,
  write: (call: Call) => Promise<T>,
): Promise<T> {
  try {
    return await write(call);
  } catch (error) {
    if (!(error instanceof TransactionNeeded) || call.session?.inTransaction()) throw error;
    return inOwnTransaction(error.sequence, call, write);
  }
}

export async function inOwnTransaction<T>(
  sequence: Sequence,
  call: Call,
  write: (call: Call) => Promise<T>,
): Promise<T> {
  const options = Object.fromEntries(
    Object.entries(call.options).filter(([name]) => !CONCERNS.includes(name)),
  );
  try {
    return await new OwnTransaction(sequence).run(
      (session) =>
        write({ ...call, session, options: { ...options, session } }).catch((error) => {
          // An unordered bulk write goes on after a refusal has aborted the transaction, and the
          // error of its next command would make the driver retry for two minutes.
          throw codeOf(error) === NO_SUCH_TRANSACTION ? withNothingWritten(call, error) : error;
        }),
      call.session,
    );
  } catch (error) {
    throw withNothingWritten(call, error);
  }
}

/** A bulk error counts the writes before the one that failed, and Mongoose marks those documents as saved. */
function withNothingWritten({ model }: Call, error: unknown): unknown {
  const [first] = bulkResultOf(error)?.getWriteErrors() ?? [];
  if (!first) return error;
  const { code, errmsg, errInfo, index } = first;
  const counts = {
    insertedCount: 0,
    matchedCount: 0,
    modifiedCount: 0,
    deletedCount: 0,
    upsertedCount: 0,
    insertedIds: {},
    upsertedIds: {},
  };
  return Object.assign(
    new model.base.mongo.MongoServerError({ message: errmsg, code, errInfo, index }),
    counts,
    { result: counts, cause: error },
  );
}
