/** With `gapless: 'auto'` and no transaction of the caller's, a save is numbered after all its hooks, as it is sent. */
import { actionFor } from '../numbering/actions';
import type { NumberedField } from '../numbering/fields';
import { numberFields, resolveAndPlan } from '../numbering/number-fields';
import { sendNumbered } from '../numbering/recovery';
import type { Sequence } from '../schema/sequences';
import { dataOf } from '../seams/documents';
import type { AnyDocument, Untyped } from '../seams/types';
import type { Data } from '../support/data';
import { deleteValueAt, setValueAt } from '../support/paths';
import type { Call } from './call';
import { guardDrafts, type Edit } from './edit';
import { SharedInserts } from './shared-inserts';
import { hasOwnConcern, inOwnTransaction } from './transaction';

/** Aborts the transaction of an update that matched nothing, so that its number goes back. */
class MatchedNothing extends Error {
  constructor(readonly result: unknown) {
    super();
  }
}

export class DeferredSave {
  private constructor(
    private readonly sequence: Sequence,
    private readonly fields: readonly NumberedField[],
    private readonly counters: string,
    private readonly edit: Edit,
  ) {}

  /** Whatever can be wrong with this one document fails here, before it joins others. */
  static async prepare(
    sequence: Sequence,
    resolved: readonly NumberedField[],
    edit: Edit,
    owner: AnyDocument,
  ): Promise<DeferredSave> {
    // By the time of sending, Mongoose has marked the document as saved, and `when` may depend on that.
    const fields = resolved.map((field): NumberedField => ({
      ...field,
      action: actionFor(field),
      isSent: true,
    }));
    const drawing = fields.filter(
      (field) =>
        field.sequence === sequence && field.action === 'generate' && field.position.length === 0,
    );
    const plans = await resolveAndPlan(
      drawing,
      drawing.map(() => 'generate'),
      {},
    );
    // Mongoose sends no insert without an _id, and no update without a change.
    if (owner.isNew && fields.some((field) => field.sequence.path === '_id'))
      dataOf(owner)._id ??= null;
    const draft = fields.find(({ state, action }) => state === 'draft' && action === 'generate');
    if (draft && !owner.isModified()) draft.document?.markModified(draft.sequence.leaf.join('.'));
    return new DeferredSave(
      sequence,
      fields,
      String(plans.map(({ counter }) => counter.key)),
      edit,
    );
  }

  insertOne(call: Call, data: Data): Promise<unknown> {
    const { sequence, counters } = this;
    const root = {
      ...this.edit.root,
      onAssign: (path: readonly string[], value: unknown) =>
        value === undefined ? deleteValueAt(data, path) : setValueAt(data, path, value),
    };
    const fields = this.fields.map((field) => ({ ...field, root }));
    if (!call.session && !hasOwnConcern(call))
      return SharedInserts.of(call.collection).add({ sequence, fields, counters, data });
    return inOwnTransaction(sequence, call, async (own) =>
      sendNumbered(await numberFields(fields, own), () =>
        own.collection.insertOne(data, own.options),
      ),
    );
  }

  /** `earlier`: the fields that this save has numbered already. */
  async updateOne(
    call: Call,
    filter: Data,
    update: Data,
    earlier: Iterable<NumberedField>,
  ): Promise<unknown> {
    const guarded = guardDrafts(filter, [...earlier, ...this.fields]);
    const write = async (own: Call): Promise<unknown> => {
      const assignments = await numberFields(this.fields, own);
      const result: Untyped = await sendNumbered(assignments, () =>
        own.collection.updateOne(guarded, this.edit.update(update), own.options),
      );
      if (result.matchedCount === 0) throw new MatchedNothing(result);
      return result;
    };
    return inOwnTransaction(this.sequence, call, write).catch((error) =>
      error instanceof MatchedNothing ? error.result : Promise.reject(error),
    );
  }
}
