import { types } from 'node:util';
import type { RootDocument } from '../../numbering/fields';
import { sequencesOfFamily } from '../../schema/sequences';
import { dataOf } from '../../seams/documents';
import { scopeJson } from '../../sequence/scope';
import { getOrCreate, inBatches } from '../../support/collections';
import { serializable, type Data } from '../../support/data';
import { isUnacknowledged, type Call } from '../call';
import { predictWrite } from './insert-plan';
import { baseOf, isOperatorObject, lookUp, type Prediction } from './prediction';
import type { Write } from './write';

/** What an upsert of a `bulkWrite` is going to do. */
export type Expectation = 'match' | 'insert' | 'either';

interface Entry {
  readonly inserted?: RootDocument;
  readonly write?: Write;
}

/** The equality filters that name the same paths. */
interface Shape {
  readonly paths: readonly string[];
  /** The values wanted, by their JSON. */
  readonly wanted: Map<string, unknown[]>;
  /** The JSON of values that a document holds. */
  readonly present: Set<string>;
}

/** Looks up all equality filters together, then follows the batch's own writes in their order. */
export async function expectOutcomes(
  call: Call,
  entries: readonly Entry[],
): Promise<(Expectation | undefined)[]> {
  const shapes = new Map<string, Shape>();
  const canLookUp = !isUnacknowledged(call) && !call.model.schema.get('collation');
  const numbersId = sequencesOfFamily(call.model).some(({ path }) => path === '_id');
  const lookUps = entries.map(({ write }) => {
    const equalities = canLookUp && write?.upsert && !write.collation && equalitiesIn(write.filter);
    // An _id can't be filled in afterwards, should the match vanish.
    if (!equalities || (numbersId && !equalities.has('_id'))) return undefined;
    const paths = [...equalities.keys()].sort();
    const shape = getOrCreate(shapes, JSON.stringify(paths), (): Shape => ({
      paths,
      wanted: new Map(),
      present: new Set(),
    }));
    const values = paths.map((path) => equalities.get(path));
    shape.wanted.set(scopeJson(values), values);
    return { shape, json: scopeJson(values) };
  });
  if (shapes.size === 0) return entries.map(({ write }) => (write?.upsert ? 'either' : undefined));
  for (const shape of shapes.values()) await findPresent(call, shape);

  const note = (document: Prediction, unless?: Data): void => {
    for (const { paths, present } of shapes.values()) {
      const valuesIn = (source: Prediction): unknown[] =>
        paths.map((path) => lookUp(source, path.split('.')));
      if (unless && scopeJson(valuesIn(unless)) === scopeJson(valuesIn(document))) continue;
      for (const values of combinationsOf(valuesIn(document))) present.add(scopeJson(values));
    }
  };
  // The driver sends the inserts of an unordered batch first.
  if (call.options.ordered === false)
    for (const { inserted } of entries) if (inserted) note(dataOf(inserted.data));
  return entries.map(({ inserted, write }, index) => {
    if (inserted) note(dataOf(inserted.data));
    if (!write) return undefined;
    const found = lookUps[index];
    const expectation = found
      ? found.shape.present.has(found.json)
        ? 'match'
        : 'insert'
      : write.upsert
        ? 'either'
        : undefined;
    const base = baseOf(write.filter);
    note(predictWrite(write, base), expectation === 'insert' ? undefined : base);
    return expectation;
  });
}

function equalitiesIn(filter: Data): Map<string, unknown> | undefined {
  const equalities = new Map<string, unknown>();
  for (const [path, condition] of Object.entries(filter)) {
    const isEq = isOperatorObject(condition) && Object.keys(condition).join() === '$eq';
    const value = serializable(isEq ? condition.$eq : condition);
    // An aggregation doesn't read 'tags.0' as a position.
    if (/^\$|\.\d+(\.|$)/.test(path) || isOperatorObject(value) || types.isRegExp(value))
      return undefined;
    equalities.set(path, value ?? null);
  }
  return equalities;
}

async function findPresent(
  { collection, session }: Call,
  { paths, wanted, present }: Shape,
): Promise<void> {
  for await (const batch of inBatches(wanted.values())) {
    const filters = batch.map((values) =>
      Object.fromEntries(paths.map((path, index) => [path, { $eq: values[index] }])),
    );
    const pipeline = [
      {
        $match:
          paths.length === 1
            ? { [paths[0]]: { $in: batch.map(([value]) => value) } }
            : { $or: filters },
      },
      ...(batch.length === 1 ? [{ $limit: 1 }] : []),
      { $group: { _id: { values: paths.map((path) => `$${path}`) } } },
    ];
    const readOptions = {
      session,
      readPreference: 'primary',
      batchSize: batch.length + 1,
    } as const;
    for await (const { _id } of await collection.aggregate(pipeline, readOptions)) {
      for (const values of combinationsOf(_id.values)) present.add(scopeJson(values));
    }
  }
}

/** An array equals itself, and matches each of its elements too. */
function combinationsOf(values: readonly unknown[]): unknown[][] {
  return values.reduce<unknown[][]>(
    (combinations, value) => {
      const choices = Array.isArray(value) ? [value, ...value.flat()] : [value];
      return combinations.flatMap((combination) =>
        choices.map((choice) => [...combination, choice]),
      );
    },
    [[]],
  );
}
