/**
 * The first look at an update or a replacement, before anything is read. What can be settled
 * without the stored document is settled here. `match-plan.ts` does the rest.
 * With the sequence `no`, the scope `org` and default options:
 *
 *     updateOne  { title: 'a' }             names no number, and is sent as it is
 *     updateOne  { title: 'a', no: null }   is sent without `no: null`
 *     updateOne  { no: 7 }                  needs its match, since 7 may be the stored value
 *     updateOne  { org: 'b' }               gets a check: no numbered match may have another scope
 *     updateMany { no: 7 }                  gets a check: every match must have the number 7
 *     updateMany { $inc: { no: 1 } }        is refused
 */
import { SequenceError } from '../../errors';
import { allSequencesOf } from '../../model/all-sequences';
import { hasNumberIn } from '../../model/sequences';
import { isKeeping } from '../../numbering/call-options';
import type { AnyModel } from '../../seams/types';
import type { Data } from '../../support/data';
import { pathsNamedBy, reshapesDocument } from '../../syntax/editable-update';
import type { DriverCall } from '../common/call';
import { kindKeyOf, refusePaddedPositions, reshapesNumbered } from '../common/ways-around';
import { checkReplacement } from './check-replacement';
import { UpdateCheck } from './check-update';
import { noNeeds, type QueryWrite, type SendingMode } from './query-write';
import { hasReadPathIn } from './touched-numbers';

/**
 * Throws if the write is refused. Otherwise it gives the write with its `needs`, and without the
 * changes that the plugin ignores.
 */
export function checkBeforeReading(
  call: DriverCall,
  write: QueryWrite,
  mode: SendingMode,
): QueryWrite {
  try {
    if (write.replacement) return checkReplacement(call, write, write.replacement, mode);
    return write.update ? checkUpdate(call, write, write.update, mode) : write;
  } catch (error) {
    if (!write.upsert || !mode.matchesAreUnread || !(error instanceof SequenceError)) throw error;
    // The refusal is about the unread matches, but an upsert may have none. It then inserts one
    // document, which can be numbered. So it is checked again as a single write, and the error is
    // kept for the case that it matches.
    const single = checkBeforeReading(
      call,
      { ...write, many: false },
      { matchesAreUnread: false, isInBulk: false },
    );
    return refusedIfItMatches({ ...single, many: write.many }, error);
  }
}

function checkUpdate(
  call: DriverCall,
  write: QueryWrite,
  update: Data | Data[],
  mode: SendingMode,
): QueryWrite {
  const { model } = call;
  const reshapeError = reshapesDocument(update) ? errorForReshaping(call) : undefined;
  if (reshapeError) return refusedIfItMatches(write, reshapeError);
  const paths = pathsNamedBy(update);
  // Most updates end here, and so cost nothing more.
  if (!paths.some((path) => isWatched(model, path.split('.', 1)[0]))) return write;
  refusePaddedPositions(model, paths);
  return new UpdateCheck(call, write, update, mode).run();
}

/** Whether this top-level field holds a number, a read path or the discriminator key. */
function isWatched(model: AnyModel, top: string): boolean {
  return hasNumberIn(model, top) || hasReadPathIn(model, top) || top === kindKeyOf(model);
}

/**
 * Gives the error for a pipeline that rebuilds the whole document, if that could lose a number. No
 * pipeline can change an `_id`, so a numbered `_id` without a scope is safe.
 */
function errorForReshaping(call: DriverCall): Error | undefined {
  const atRisk = allSequencesOf(call.model).find(
    (sequence) =>
      !isKeeping(sequence, call) && (sequence.path !== '_id' || sequence.scope.length > 0),
  );
  return atRisk && reshapesNumbered(atRisk);
}

function refusedIfItMatches(write: QueryWrite, errorIfMatched: Error): QueryWrite {
  return {
    ...write,
    needs: { ...(write.needs ?? noNeeds()), checks: [], mustReadMatch: true, errorIfMatched },
  };
}
