/** Work on stored documents after an update: `numberField` and `periodField` follow the field, and drafts are numbered. */
import type { Sequence } from '../../schema/sequences';
import type { Data } from '../../support/data';
import { freshRead } from '../../support/fresh-read';
import type { Call } from '../../writes/call';
import type { WriterFeature } from '../../writes/writer';
import { Drafts, draftSequencesOf } from './drafts';
import { editedBy, EditedValues } from './edited-values';

export const followUps: WriterFeature = (inner) => ({
  ...inner,
  seesUpdates: true,
  needsFollowUp: (model, write) =>
    draftSequencesOf(model).length > 0 || editedBy(model, write).length > 0,
  async followUp(call, writes, known) {
    const [edits, drafts] = [
      await EditedValues.find(call, writes, known),
      await Drafts.find(call, writes, known),
    ];
    return {
      adjust: (write) => edits.adjust(drafts.adjust(write)),
      async finish(result, returned) {
        const changed = [...(await edits.finish(result)), ...(await drafts.finish(result))];
        if (returned && changed.length > 0)
          await refresh(call, returned, changed, known.match?._id ?? returned._id);
      },
    };
  },
});

/** Puts the new values into a document that the update returned, as far as its projection takes them. */
async function refresh(
  { collection, options, session }: Call,
  returned: Data,
  changed: readonly Sequence[],
  _id: unknown,
): Promise<void> {
  const projection = Object.fromEntries(
    Object.entries(Object(options.projection)).filter(([path]) => !path.endsWith('.$')),
  );
  const current = await collection.findOne(
    { _id: { $eq: _id } },
    { ...freshRead(session), projection },
  );
  for (const {
    leaf: [top],
  } of current ? changed.flatMap(({ outputs }) => outputs) : []) {
    if (top in current) returned[top] = current[top];
    else delete returned[top];
  }
}
