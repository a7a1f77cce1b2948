/** Runs one of the application's writes in a transaction of the plugin's own. */
import type { Counter } from '../../counter/counter';
import type { Sequence } from '../../schema/sequences';
import { codeOf, WRITE_CONFLICT } from '../../support/driver-errors';
import type { DriverCall } from '../../writes/call';
import { durabilityFor } from './commit';
import { withNothingWritten } from './failures';
import { TransactionNeeded } from './required';
import { Transaction } from './transaction';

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

/** Only the write can tell whether it draws. If it does, it says so before it has written anything, and runs again. */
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
      // An unordered bulk write goes on after a refusal has aborted the transaction, and the error
      // of its next command looks like a reason to retry.
      throw codeOf(error) === WRITE_CONFLICT ? error : withNothingWritten(call, error);
    }),
  );
}
