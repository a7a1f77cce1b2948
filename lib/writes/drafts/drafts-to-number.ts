/** Work on stored documents that begins before some updates, and ends after them: what they make due is numbered. */
import { types } from 'node:util';
import type { Sequence } from '../../model/sequence';
import type { AnyModel } from '../../seams/types';
import type { Data } from '../../support/data';
import { fieldsOf, freshRead } from '../../support/driver';
import { show } from '../../support/rules';
import type { DriverCall, WriteResult } from '../common/call';
import type { QueryWrite } from '../update-steps/query-write';
import { Drafts, draftSequencesOf, type KnownTargets } from './document-drafts';
import { SubdocumentDrafts } from './subdocument-drafts';

export function needsFollowUp(model: AnyModel, { needs }: QueryWrite): boolean {
  const { overwritten = [], subdocumentDrafts = [] } = needs ?? {};
  return overwritten.length + subdocumentDrafts.length + draftSequencesOf(model).length > 0;
}

export class FollowUp {
  private constructor(
    private readonly call: DriverCall,
    private readonly known: KnownTargets,
    private readonly drafts: readonly Drafts[],
    private readonly inSubdocuments: SubdocumentDrafts,
  ) {}

  static async begin(
    call: DriverCall,
    writes: readonly QueryWrite[],
    known: KnownTargets,
  ): Promise<FollowUp> {
    const oldOf = ({ needs }: QueryWrite): Sequence[] =>
      needs?.overwritten.filter(({ definition }) => !definition.when) ?? [];
    const overwriting = writes.filter((write) => oldOf(write).length > 0);
    const drafts = [
      await Drafts.find(call, draftSequencesOf(call.model), writes, known),
      await Drafts.find(call, [...new Set(overwriting.flatMap(oldOf))], overwriting, known),
    ];
    return new FollowUp(call, known, drafts, await SubdocumentDrafts.find(call, writes, known));
  }

  /** The update to send. */
  adjust(write: QueryWrite): QueryWrite {
    return this.drafts.reduce((adjusted, drafts) => drafts.adjust(adjusted), write);
  }

  /** Takes what the server answered. `returned` is an after-image to bring up to date. */
  async finish(result: WriteResult | null, returned?: Data): Promise<void> {
    const { call, known } = this;
    const changed: Sequence[] = [];
    try {
      for (const one of [...this.drafts, this.inSubdocuments])
        changed.push(...(await one.finish(result)));
    } catch (error) {
      // In a transaction, the error takes the update back too.
      throw call.session?.inTransaction() ? error : sayingWhatIsStored(error);
    }
    if (returned && changed.length > 0)
      await refresh(call, returned, changed, known.match?._id ?? returned._id);
  }
}

const STORED_WITHOUT_NUMBER =
  ' The update itself is stored, but what it made due may have no number. Run sequenceOf(Model).backfill(), or save() that document.';

/** The application's `when` may throw anything, and the same error each time. */
function sayingWhatIsStored(thrown: unknown): Error {
  const error =
    types.isNativeError(thrown) && !Object.isFrozen(thrown)
      ? thrown
      : new Error(fieldsOf(thrown).message ?? show(thrown), { cause: thrown });
  if (!error.message.endsWith(STORED_WITHOUT_NUMBER)) error.message += STORED_WITHOUT_NUMBER;
  return error;
}

/** Puts the new values into a document that the update returned, as far as its projection takes them. */
async function refresh(
  { collection, options, session }: DriverCall,
  returned: Data,
  changed: readonly Sequence[],
  _id: unknown,
): Promise<void> {
  const projection = Object.fromEntries(
    Object.entries(options.projection ?? {}).filter(([path]) => !path.endsWith('.$')),
  );
  const current = await collection.findOne(
    { _id: { $eq: _id } },
    { ...freshRead(session), projection },
  );
  for (const { path } of current ? changed.flatMap(({ outputs }) => outputs) : []) {
    const [top] = path.split('.');
    if (top in current) returned[top] = current[top];
    else delete returned[top];
  }
}
