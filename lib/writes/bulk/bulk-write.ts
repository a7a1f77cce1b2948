import { collectFields } from '../../numbering/collect';
import type { NumberedField } from '../../numbering/fields';
import { numberFields } from '../../numbering/number-fields';
import { sendNumbered } from '../../numbering/recovery';
import { resolveStored } from '../../numbering/resolve-stored';
import { sequencesOfFamily } from '../../schema/sequences';
import { untyped, type Untyped } from '../../seams/types';
import { groupBy } from '../../support/batches';
import type { Data } from '../../support/data';
import type { Call } from '../call';
import { guardDrafts } from '../edit';
import { Drafts } from '../updates/drafts';
import { refusePushes } from '../updates/pushes';
import {
  planInsert,
  requireTransactionForLateInsert,
  type WritePlan,
} from '../upserts/insert-plan';
import { planMatch } from '../upserts/match-plan';
import type { Write } from '../upserts/write';
import { entryOf, inServerOrder, operationFor, type Entry } from './entries';
import { expectOutcomes, type Expectation } from './expectations';
import { settleUpserts } from './late-inserts';
import { dependsOnEarlier, readMatches, thoseGainingMatch } from './matches';

/** The fields to number for an operation, and then the operation to send. */
interface Prepared {
  readonly fields: readonly NumberedField[];
  /** What an upsert is taken to do. */
  readonly outcome?: 'match' | 'insert';
  finish(drafts: Map<object, NumberedField[]>): Data;
}

/** The operations are cast and valid by now. They are the caller's, so they are left unchanged. */
export async function bulkWrite(call: Call, operations: Untyped[]): Promise<unknown> {
  const given = operations.map((operation) => entryOf(call, operation));
  const queries = given.flatMap(({ write, edit }) => (write && !edit ? write : []));
  for (const write of queries) refusePushes(call.model, write, 'in bulkWrite');
  const hasInserts = given.some(({ inserted, write }) => inserted ?? write?.upsert);
  const stored = await Drafts.find(call, queries, hasInserts && given.length > 1);
  const entries = given.map((entry) =>
    entry.write && !entry.edit ? { ...entry, write: stored.guard(entry.write) } : entry,
  );
  const ordered = inServerOrder(call, entries);
  const matches = await readMatches(call, ordered);
  const expectations = await expectOutcomes(call, ordered, matches);
  const gaining = thoseGainingMatch(ordered, matches);
  const prepared = entries.map((entry): Prepared => {
    const { write } = entry;
    if (!write || entry.edit) return prepareDocument(entry);
    const match = matches.get(write);
    if (match && gaining.has(write)) throw dependsOnEarlier(call);
    const expected = expectations.get(write);
    const expectation =
      match === null ? expectMiss(call, write, gaining.has(write), expected) : expected;
    const plan = match ? planMatch(call.model, write, match) : planUpsert(call, write, expectation);
    return {
      outcome: match && write.upsert ? 'match' : undefined,
      ...plan,
      finish: () => operationFor(entry, plan.finish()),
    };
  });

  const fields = await resolveStored(
    prepared.flatMap((one) => one.fields),
    call.session,
  );
  const assignments = await numberFields(fields, call);
  const drafts = groupBy(
    fields.filter(({ unless }) => unless),
    ({ root }): object => root,
  );
  const finished = prepared.map((one) => one.finish(drafts));
  const send = (): Promise<Untyped> => untyped(call.collection).bulkWrite(finished, call.options);
  const batch = {
    roots: prepared.map((one) => one.fields[0]?.root),
    isOrdered: call.options.ordered !== false,
  };
  const settled = settleUpserts(
    call,
    prepared.map(({ outcome }) => outcome),
    assignments,
    sendNumbered(assignments, send, batch),
  );
  return stored.numberAfter(settled);
}

function prepareDocument(entry: Entry): Prepared {
  const { operation, inserted, edit, write } = entry;
  if (inserted) {
    const finish = (): Data => ({ insertOne: { ...operation.insertOne, document: inserted.data } });
    return { fields: collectFields(inserted), finish };
  }
  if (!edit || !write) return { fields: [], finish: () => operation };
  return {
    fields: collectFields(edit.root),
    finish(drafts) {
      const filter = guardDrafts(write.filter, drafts.get(edit.root) ?? []);
      return operationFor(entry, {
        ...write,
        filter,
        update: edit.update(operation.updateOne.update),
      });
    },
  };
}

/** For a write that would have to keep its match's numbers, and had no match when it was read. */
function expectMiss(
  call: Call,
  write: Write,
  mayGainMatch: boolean,
  expectation?: Expectation,
): Expectation | undefined {
  if (!mayGainMatch)
    return write.many || (write.replacement && expectation === 'unknown') ? expectation : 'insert';
  // A replacement that is numbered for an insert is also right for a match that this batch made.
  const countsByRoot = sequencesOfFamily(call.model).some(
    ({ containers, scope }) => containers.length > 0 && scope.some(({ inRoot }) => inRoot),
  );
  const isHarmless = write.upsert && write.replacement && !countsByRoot;
  if (isHarmless && expectation !== 'match' && expectation !== 'at risk') return expectation;
  throw dependsOnEarlier(call);
}

function planUpsert(
  call: Call,
  write: Write,
  expectation?: Expectation,
): WritePlan & Pick<Prepared, 'outcome'> {
  const { model } = call;
  if (!write.upsert) return { fields: [], finish: () => write };
  if (expectation === 'unknown') return planInsert(model, write, 'possible');
  if (expectation === 'insert') return { ...planInsert(model, write, 'none'), outcome: 'insert' };
  if (expectation === 'likely insert')
    return { ...planInsert(model, write, 'unlikely'), outcome: 'insert' };
  try {
    if (expectation === 'at risk') return planInsert(model, write, 'possible');
  } catch (error) {
    // It can't reserve a number, so if it does insert, it is numbered straight after.
    if (Object(error).code !== 'UNSUPPORTED') throw error;
  }
  requireTransactionForLateInsert(call, write);
  return { fields: [], finish: () => write, outcome: 'match' };
}
