/**
 * The server is asked about stored documents before a `bulkWrite` is sent. That says nothing of a
 * document which gets its number from the batch itself:
 *
 *     insertOne { key: 'a', org: 'north' }          gets north's next number
 *     updateOne { key: 'a' }, { org: 'south' }      would take that number to south
 *
 * So this follows the batch, and refuses such an operation before anything is written.
 */
import { sequenceError, type SequenceError } from '../../errors';
import type { Sequence } from '../../model/sequence';
import { isDue } from '../../numbering/decide';
import { valueIn } from '../../numbering/slot';
import { slotsOf } from '../../numbering/walk';
import type { Data } from '../../support/data';
import { requiring, UNKNOWN } from '../../syntax/filters';
import { holdsUnknown, predictedValueAt } from '../../syntax/prediction';
import { isSameValue } from '../../values/scope';
import { BLANK, isBlank } from '../../values/values';
import type { DriverCall } from '../common/call';
import { countedValue } from '../common/series-change';
import { PossibleValues } from '../drafts/expected-changes';
import { draftsIn, pathsKeepingDrafts } from '../drafts/judge-draft';
import { findMatching, findOneMatching } from '../update-steps/candidates';
import type { QueryWrite } from '../update-steps/query-write';
import { ifOtherValue, type GivenValue } from '../update-steps/scope-checks';
import { checksOf } from '../update-steps/server-checks';
import type { BulkOperation } from './operations';
import { WrittenDocuments, type Written } from './written-documents';

/**
 * Throws if an operation may change the scope of a document that an earlier one numbers.
 * `operations` are in the server's order.
 */
export async function refuseScopeChangesInBatch(
  call: DriverCall,
  operations: readonly BulkOperation[],
): Promise<void> {
  if (!operations.some(({ write }) => write && scopesGivenBy(write).length > 0)) return;
  const written = new WrittenDocuments(operations);
  const questions: Question[] = [];
  for (const [index, { write }] of operations.entries()) {
    if (!write) continue;
    for (const given of scopesGivenBy(write)) {
      const earlier = written.mayBeMatchedBy(write).filter((document) => document.index < index);
      const edits = earlier.flatMap(({ isNew, operation }) =>
        isNew ? [] : (operation.write ?? []),
      );
      const isNumberedInOtherScope = (document: Written): boolean =>
        document.isNew &&
        hasOtherScope(document, given) &&
        (getsNumber(document, given.sequence) ||
          mayNumber(call, edits, document.data as Data, given.sequence));
      if (earlier.some(isNumberedInOtherScope)) throw changesScopeInBatch(given);
      if (edits.length === 0) continue;
      // A stored draft that is in another scope now would be issued there first.
      const filter = requiring(write.filter, ifOtherValue(given.readPath.path, given, write));
      questions.push({ ...write, filter: requiring(filter, ifDraft(given)), given, edits });
    }
  }
  await refuseIssuedDrafts(call, questions);
}

/**
 * A question for the server about one operation. Its filter finds the stored drafts that the
 * operation would move to the `given` scope. `edits` are the earlier updates that may write those
 * drafts, and so may issue them in their old scope.
 */
interface Question extends QueryWrite {
  readonly given: GivenValue;
  readonly edits: readonly QueryWrite[];
}

/**
 * Throws if an earlier operation may issue a draft that one of the questions finds. Usually there
 * is no such draft, and one command shows that for all of them.
 */
async function refuseIssuedDrafts(call: DriverCall, questions: readonly Question[]): Promise<void> {
  if (!(await findOneMatching(call, questions))) return;
  for (const question of questions) {
    const { given, edits } = question;
    for await (const stored of findMatching(call, [question], {}))
      if (mayNumber(call, edits, stored, given.sequence)) throw changesScopeInBatch(given);
  }
}

function scopesGivenBy(write: QueryWrite): GivenValue[] {
  return checksOf(write).flatMap(({ scope }) => scope ?? []);
}

function hasOtherScope({ data }: Written, { readPath, value }: GivenValue): boolean {
  const own = predictedValueAt(data, readPath.segments);
  if (value === UNKNOWN || holdsUnknown(own)) return true;
  return !isSameValue(countedValue(readPath, own), countedValue(readPath, value));
}

/** Whether a new document may have a number once it is inserted. */
function getsNumber({ operation }: Written, { path }: Sequence): boolean {
  if (operation.kind !== 'insert') return true;
  return slotsOf(operation.root).some(
    (slot) => slot.sequence.path === path && (!isBlank(valueIn(slot)) || isDue(slot)),
  );
}

/**
 * Whether these updates may give this unnumbered document a number. One that needs its match, or
 * that names a number, is taken to do so. The others can only do it by making `when` true.
 */
function mayNumber(
  { model }: DriverCall,
  edits: readonly QueryWrite[],
  data: Data,
  sequence: Sequence,
): boolean {
  const mayBringValue = ({ needs }: QueryWrite): boolean =>
    Boolean(needs?.mustReadMatch || needs?.changesUnreadNumbers || needs?.droppedValuesOf.length);
  if (edits.some(mayBringValue)) return true;
  const { when, updates } = sequence.definition;
  if (!when || !updates || edits.length === 0) return false;
  const expected = { data, unknownPaths: new PossibleValues(edits).pathsThatMayChange(data) };
  return !pathsKeepingDrafts(draftsIn(model, [sequence], expected), expected);
}

function ifDraft({ sequence }: GivenValue): Data {
  return { [sequence.path]: BLANK };
}

function changesScopeInBatch({ sequence, readPath }: GivenValue): SequenceError {
  return sequenceError(
    'UNSUPPORTED',
    sequence.name,
    `an operation of this bulkWrite may change "${readPath.path}" in a document that an earlier operation gives its number. Nothing was written. ` +
      'Give that document its scope in the earlier operation, or send the operations in separate calls.',
  );
}
