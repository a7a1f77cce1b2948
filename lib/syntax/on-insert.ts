/** A pipeline has no `$setOnInsert`. This rewrites one so that it sets values only if it inserts. */
import { cond, isType, literal, type Expression } from '../scan/expressions';
import { copyTree, type Data } from '../support/data';
import { setValueAt, type Segments } from '../support/paths';
import { documentFromFilter, pathsOf, UNKNOWN } from './filters';
import { predictedValueAt, predict } from './prediction';
import type { PathValue } from './update-values';

/** Whether a value that is at this path before the pipeline is still there after it. */
export function survives(base: Data, pipeline: Data[], path: Segments): boolean {
  const [marked, marker] = [copyTree(base), Symbol('marker')];
  setValueAt(marked, path, marker);
  return predictedValueAt(predict(marked, pipeline), path) === marker;
}

/** `isCarried`: the pipeline is known to keep what is at that path. */
export function pipelineWith(
  filter: Data,
  pipeline: Data[],
  values: readonly PathValue[],
  isCarried = (path: Segments): boolean => survives(documentFromFilter(filter), pipeline, path),
): Data[] {
  const set = (list: readonly PathValue[], prefix = ''): Data => ({
    $set: Object.fromEntries(
      list.map(([path, value]) => [prefix + path.join('.'), literal(value)]),
    ),
  });
  const before = values.filter(([path]) => isCarried(path));
  const after = values.filter((value) => !before.includes(value));
  const seeding = [
    { $replaceWith: { found: '$$ROOT', seeded: '$$ROOT', isInsert: isInsert(filter, before) } },
    set(before, 'seeded.'),
    { $replaceWith: cond('$isInsert', '$seeded', '$found') },
  ];
  return [
    ...(before.length > 0 ? seeding : []),
    ...pipeline,
    ...(after.length > 0 ? [set(after)] : []),
  ];
}

/** A document to insert has no `_id`, or else only what the filter gave it. */
function isInsert(filter: Data, values: readonly PathValue[]): Expression {
  const base = documentFromFilter(filter);
  if (!('_id' in base)) return isType('$_id', 'missing');
  const keys = { $map: { input: { $objectToArray: '$$ROOT' }, in: '$$this.k' } };
  const fromFilter = {
    $setIsSubset: [keys, literal(pathsOf(filter).map((path) => path.split('.')[0]))],
  };
  const areOpen = values.map(([path]) => {
    const given = predictedValueAt(base, path);
    return {
      $in: [
        { $ifNull: [`$${path.join('.')}`, ''] },
        literal(['', given === UNKNOWN ? '' : (given ?? '')]),
      ],
    };
  });
  return { $and: [fromFilter, ...areOpen] };
}
