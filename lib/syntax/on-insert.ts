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
 * The document is copied so that a stored one comes through untouched. This works only for a path
 * that the pipeline keeps. Any other value is set in a last stage, for stored documents too.
 */
import { cond, isType, literal, type Expression } from '../scan/expressions';
import { copyTree, type Data } from '../support/data';
import { setValueAt, type Segments } from '../support/paths';
import { documentFromFilter, pathsInFilter, UNKNOWN } from './filters';
import { predictedValueAt, predict } from './prediction';
import type { PathValue } from './update-values';

/** Whether a value at this path of the document `base` would still be there after the pipeline. */
export function survives(base: Data, pipeline: Data[], path: Segments): boolean {
  const document = copyTree(base);
  const probe = Symbol('probe');
  setValueAt(document, path, probe);
  return predictedValueAt(predict(document, pipeline), path) === probe;
}

/**
 * Returns a pipeline that also gives an inserted document these values. `isCarried` says whether
 * the pipeline keeps what is at a path.
 */
export function pipelineWith(
  filter: Data,
  pipeline: Data[],
  values: readonly PathValue[],
  isCarried = (path: Segments): boolean => survives(documentFromFilter(filter), pipeline, path),
): Data[] {
  const setFirst = values.filter(([path]) => isCarried(path));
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
 * paths, and no value of its own at the paths that are to be set.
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
