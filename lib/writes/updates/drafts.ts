/** With `updates: true`, a stored draft that an update query makes due is numbered straight after the update. */
import { requireTransactionOrOwn } from '../../counter/gapless';
import { sequenceError } from '../../errors';
import { dueAmong, fillStored, numberStored, readByIds } from '../../numbering/stored-batch';
import { outputsOf, sequencesOf, sequencesOfFamily, type Sequence } from '../../schema/sequences';
import type { AnyModel, Untyped } from '../../seams/types';
import { isBlank } from '../../sequence/values';
import { freshRead } from '../../stored/fresh-read';
import { unnumberedFilter } from '../../stored/reading';
import { groupBy, inBatches } from '../../support/batches';
import { type Data } from '../../support/data';
import { bulkResultOf } from '../../support/driver-errors';
import { valueAt } from '../../support/paths';
import type { Call } from '../call';
import { isCombinable } from '../bulk/look-up';
import type { Write } from '../upserts/write';
import { setsValue, withoutValue } from './own-values';

export function draftSequencesOf(model: AnyModel): Sequence[] {
  return sequencesOfFamily(model)
    .filter(
      ({ definition, containers }) =>
        definition.updates && definition.when && containers.length === 0,
    )
    .filter(
      (sequence) =>
        sequencesOf(model).includes(sequence) || Object.keys(sequence.filter).length > 0,
    );
}

/** The unnumbered documents that some writes may change. */
export class Drafts {
  /** The sequences whose drafts were given a value of the caller's, which is kept. */
  readonly #keeping = new Set<Sequence>();

  private constructor(
    private readonly call: Call,
    private readonly sequences: readonly Sequence[],
    private readonly ids: unknown[],
    mayInsert = false,
  ) {
    if (ids.length > 0 || mayInsert)
      for (const sequence of sequences) requireTransactionOrOwn(sequence, call.session);
  }

  /** For a write whose match has been read. */
  static of(call: Call, match: Data): Drafts {
    const sequences = draftSequencesOf(call.model).filter(({ leaf }) =>
      isBlank(valueAt(match, leaf)),
    );
    return new Drafts(call, sequences, sequences.length > 0 ? [match._id] : []);
  }

  /** Reads them before the writes, which may take them out of their filters. `mayInsert`: the same call may first insert one. */
  static async find(call: Call, writes: readonly Write[], mayInsert = false): Promise<Drafts> {
    const sequences = writes.length > 0 ? draftSequencesOf(call.model) : [];
    const unnumbered = { $or: sequences.map(({ path }) => unnumberedFilter(path)) };
    const groups = groupBy(sequences.length > 0 ? writes : [], (write) =>
      isCombinable(write) ? JSON.stringify(write.matching.collation) : write,
    );
    const ids: unknown[] = [];
    for (const group of groups.values()) {
      for await (const batch of inBatches(group, ({ filter }) =>
        call.model.base.mongo.BSON.calculateObjectSize(filter),
      )) {
        const { collation, let: variables } = batch[0].matching;
        const options = {
          ...freshRead(call.session),
          collation,
          let: variables,
          projection: { _id: 1 },
          sort: { _id: 1 },
          batchSize: 100_000,
        } as const;
        const any =
          batch.length === 1 ? batch[0].filter : { $or: batch.map(({ filter }) => filter) };
        for await (const { _id } of await call.collection.find(
          { $and: [any, unnumbered] },
          options,
        ))
          ids.push(_id);
      }
    }
    return new Drafts(call, sequences, ids, mayInsert);
  }

  /** Applies `explicit` to a write that would give the drafts a value. */
  guard(given: Write): Write {
    let write = given;
    for (const sequence of this.ids.length > 0 ? this.sequences : []) {
      const { definition, name, path } = sequence;
      if (!setsValue(write, sequence)) continue;
      if (definition.explicit === 'reject') {
        throw sequenceError(
          'EXPLICIT_VALUE',
          name,
          `an update gives a draft its own "${path}". Leave it out, or set "explicit" to 'keep' or 'overwrite'.`,
        );
      }
      if (definition.explicit === 'keep') this.#keeping.add(sequence);
      else write = withoutValue(write, sequence);
    }
    return write;
  }

  /** Numbers those that are due by now, and those of `inserted`. Says whether it changed any. */
  async number(inserted: readonly unknown[] = []): Promise<boolean> {
    const { session, settings, options } = this.call;
    const writeOptions =
      options.writeConcern && Object(options.writeConcern).w !== 0
        ? { writeConcern: options.writeConcern }
        : {};
    let written = 0;
    for (const sequence of this.sequences) {
      const batch = {
        session,
        settings,
        writeOptions,
        filter: { $and: [unnumberedFilter(sequence.path), sequence.filter] },
      };
      for await (const ids of inBatches([...this.ids, ...inserted])) {
        if (this.#keeping.has(sequence)) {
          const numbered = {
            ...batch,
            filter: { ...sequence.filter, [sequence.path]: { $nin: [null, ''] } },
          };
          written += await fillStored(sequence, await readByIds(sequence, ids, numbered), numbered);
        }
        const due = dueAmong(sequence, await readByIds(sequence, ids, batch));
        // If another call numbers one first, the caller's copy is out of date all the same.
        written += due.length;
        await numberStored(sequence, due, batch);
      }
    }
    return written > 0;
  }

  /** For a bulk write, which may fail after it has issued some drafts, or issue those that it has inserted. */
  async numberAfter(sent: Promise<Untyped>): Promise<Untyped> {
    const number = ({ insertedIds = {}, upsertedIds = {} }: Untyped): Promise<boolean> =>
      this.number([...Object.values(insertedIds), ...Object.values(upsertedIds)]);
    const result = await sent.catch(async (error) => {
      const partial = bulkResultOf(error);
      if (partial && !this.call.session?.inTransaction()) await number(partial);
      throw error;
    });
    if (this.sequences.length > 0) await number(result);
    return result;
  }

  /** Puts the new values into a document that the update returned, as far as its projection takes them. */
  async refresh(returned: Data): Promise<void> {
    const { collection, options, session } = this.call;
    const projection = Object.fromEntries(
      Object.entries(Object(options.projection)).filter(([path]) => !path.endsWith('.$')),
    );
    const current = await collection.findOne(
      { _id: { $eq: this.ids[0] } },
      { ...freshRead(session), projection },
    );
    for (const {
      leaf: [top],
    } of this.sequences.flatMap(outputsOf))
      if (current && top in current) returned[top] = current[top];
  }
}
