/**
 * Gives a pipeline the `$setOnInsert` that it lacks.
 *
 * An upsert must write its number only if it inserts. So stages are put in front of the pipeline,
 * which tell a new document from a stored one, and give only the new one its values:
 *
 *     { $replaceWith: { found: '$$ROOT', seeded: '$$ROOT', isInsert: … } }
 *     { $set: { 'seeded.no': 42 } }
 *     { $replaceWith: { $cond: ['$isInsert', '$seeded', '$found'] } }
 *
 * `found` is the document as it came in, and `seeded` is a copy that gets the values. The third
 * stage picks the copy only for an insert, so a stored document comes through untouched.
 *
 * This works only for a path that the application's pipeline keeps. If that overwrites or drops the
 * path, the value is set in a last stage instead, where it reaches a stored document too. So
 * `writes/update-steps/insert-plan.ts` refuses such an upsert where there is a risk of a match.
 */
import { cond, isType, literal, type Expression } from '../scan/expressions';
import { copyTree, type Data } from '../support/data';
import { setValueAt, type Segments } from '../support/paths';
import { documentFromFilter, pathsInFilter, UNKNOWN } from './filters';
import { predictedValueAt, predict } from './prediction';
import type { PathValue } from './update-values';

/**
 * Whether the pipeline keeps the value that it finds at this path. `base` is the document that it
 * starts from. For `no`, `[{ $set: { a: 1 } }]` gives true, and `[{ $unset: 'no' }]` gives false.
 * The answer is also false if only the server could tell.
 */
export function survives(base: Data, pipeline: Data[], path: Segments): boolean {
  const document = copyTree(base);
  const probe = Symbol('probe');
  setValueAt(document, path, probe);
  return predictedValueAt(predict(document, pipeline), path) === probe;
}

/**
 * Returns a pipeline that also gives an inserted document these values. `isKept` says whether the
 * pipeline keeps what is at a path. A caller that built the pipeline knows that, and can pass its
 * own answer. Otherwise it is predicted.
 */
export function pipelineWith(
  filter: Data,
  pipeline: Data[],
  values: readonly PathValue[],
  isKept = (path: Segments): boolean => survives(documentFromFilter(filter), pipeline, path),
): Data[] {
  const setFirst = values.filter(([path]) => isKept(path));
  const setLast = values.filter((value) => !setFirst.includes(value));
  const firstStages = setFirst.length > 0 ? setOnInsertStages(filter, setFirst) : [];
  const lastStages = setLast.length > 0 ? [setStage(setLast)] : [];
  return [...firstStages, ...pipeline, ...lastStages];
}

function setOnInsertStages(filter: Data, values: readonly PathValue[]): Data[] {
  return [
    { $replaceWith: { found: '$$ROOT', seeded: '$$ROOT', isInsert: isInsert(filter, values) } },
    setStage(values, 'seeded.'),
    { $replaceWith: cond('$isInsert', '$seeded', '$found') },
  ];
}

function setStage(values: readonly PathValue[], prefix = ''): Data {
  const fields = values.map(([path, value]) => [prefix + path.join('.'), literal(value)]);
  return { $set: Object.fromEntries(fields) };
}

/**
 * Returns an expression that tells whether the pipeline's input is a new document. A new one has no
 * `_id` yet, unless the filter gives it one. In that case it is known by having only the filter's
 * top-level fields. Also, each path that is to be set must be blank or have the filter's value.
 *
 * For the filter `{ _id: 1 }`, the input `{ _id: 1 }` counts as new, and `{ _id: 1, a: 2 }` doesn't.
 * A stored document that has nothing but `_id` looks the same as a new one, so it counts as new too.
 */
function isInsert(filter: Data, values: readonly PathValue[]): Expression {
  const base = documentFromFilter(filter);
  if (!('_id' in base)) return isType('$_id', 'missing');

  const documentKeys = { $map: { input: { $objectToArray: '$$ROOT' }, in: '$$this.k' } };
  const filterKeys = pathsInFilter(filter).map((path) => path.split('.')[0]);
  const hasOnlyFilterKeys = { $setIsSubset: [documentKeys, literal(filterKeys)] };
  const areBlankOrFromFilter = values.map(([path]) => {
    const inDocument = { $ifNull: [`$${path.join('.')}`, ''] };
    const given = predictedValueAt(base, path);
    const inFilter = given === UNKNOWN ? '' : (given ?? '');
    return { $in: [inDocument, literal(['', inFilter])] };
  });
  return { $and: [hasOnlyFilterKeys, ...areBlankOrFromFilter] };
}
