/** An update that changes the field changes `numberField` and `periodField` with it. It moves no counter. */
import { valueIn } from '../../core/slot';
import { sequencesOfFamily, type Sequence } from '../../schema/sequences';
import type { AnyModel, Untyped } from '../../seams/types';
import { isSameValue } from '../../sequence/scope';
import { isBlank } from '../../sequence/values';
import { inBatches } from '../../support/batches';
import { isPlainObject, type Data } from '../../support/data';
import { deleteValueAt, valueAt } from '../../support/paths';
import type { Call } from '../../writes/call';
import {
  alignHelpers,
  fillStored,
  readByIds,
  storedSlots,
  type StoredSlot,
} from '../../writes/stored-documents';
import { keyAround, withValues, type PathValue } from '../../writes/update-values';
import { UNKNOWN } from '../../writes/upserts/filters';
import { lookUp, predict } from '../../writes/upserts/prediction';
import type { Write } from '../../writes/upserts/write';
import type { KnownTargets } from '../../writes/writer';
import { batchOptionsFor, findIds, onePerPath } from './candidates';
import { setsValue, writesPath } from './own-values';

/** The sequences whose field this write changes, without giving all of their helper paths too. */
export function editedBy(model: AnyModel, write: Write): Sequence[] {
  const edited = sequencesOfFamily(model).filter(
    ({ outputs, containers, leaf }) =>
      outputs.length > 1 &&
      containers.length === 0 &&
      writesPath(write, leaf) &&
      !outputs.every((output) => setsValue(write, output)),
  );
  return onePerPath(edited);
}

export class EditedValues {
  private constructor(
    private readonly call: Call,
    private readonly writes: readonly Write[],
    private readonly ids: readonly unknown[],
    private readonly match?: Data,
  ) {}

  static async find(
    call: Call,
    all: readonly Write[],
    { match }: KnownTargets,
  ): Promise<EditedValues> {
    const writes = all.filter((write) => editedBy(call.model, write).length > 0);
    const ids = match ? [match._id] : await findIds(call, writes, {});
    return new EditedValues(call, writes, ids, match);
  }

  /** Where the result can be told from the match, the helper paths change in the same write, and the index sees all. */
  async adjust(write: Write): Promise<Write> {
    const { call, match } = this;
    if (!match || !isPlainObject(write.update)) return write;
    const after = predict(match, { ...write.update, $setOnInsert: {} });
    const values: PathValue[] = [];
    for (const sequence of after === UNKNOWN ? [] : editedBy(call.model, write)) {
      for (const { slot } of this.#slotsIn(sequence, [Object(after)])) {
        const isKnown = [...slot.sequence.outputs, ...slot.sequence.inputs].every(
          ({ path }) => lookUp(after, path.split('.')) !== UNKNOWN,
        );
        // An object that is set around the number gets the stored one back.
        const isKept = keyAround(write.update, '$set', sequence.leaf) && isBlank(valueIn(slot));
        if (!isKnown || isKept) continue;
        await alignHelpers({ ...slot, state: 'stored' }, call);
        values.push(
          ...slot.sequence.outputs
            .slice(1)
            .map(({ leaf }): PathValue => [leaf, valueAt(slot.container, leaf)]),
        );
      }
    }
    return values.length > 0
      ? { ...write, update: withValues(write.update, values, '$set', match) }
      : write;
  }

  /** Mends what only the server could tell. Gives the sequences whose values it changed. */
  async finish(result: Untyped | null): Promise<Sequence[]> {
    const { call } = this;
    const options = batchOptionsFor(call, {});
    const changed: Sequence[] = [];
    for (const sequence of onePerPath(
      this.writes.flatMap((write) => editedBy(call.model, write)),
    )) {
      for await (const ids of inBatches([
        ...this.ids,
        ...Object.values(result?.insertedIds ?? {}),
      ])) {
        const slots = this.#slotsIn(sequence, await readByIds(sequence, ids, options));
        if ((await fillStored(slots, options, false)) > 0) changed.push(sequence);
      }
    }
    return changed;
  }

  #slotsIn(sequence: Sequence, documents: readonly Data[]): StoredSlot[] {
    const { date, periodPath } = sequence;
    const movesDate = (write: Write): boolean =>
      Boolean(
        date && periodPath && writesPath(write, date.segments) && !setsValue(write, periodPath),
      );
    const hasNewPeriod = this.writes.every(movesDate);
    return storedSlots(sequence, documents, this.call.model).map(({ data, slot }) => {
      const isEdited =
        !this.match || !isSameValue(valueAt(this.match, sequence.leaf), valueIn(slot));
      if (hasNewPeriod && isEdited) deleteValueAt(slot.container, periodPath!.leaf);
      return { data, slot: { ...slot, isEdited } };
    });
  }
}
