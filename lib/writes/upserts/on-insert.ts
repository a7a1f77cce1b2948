/** A pipeline has no `$setOnInsert`. This rewrites one so that it sets values only if it inserts. */
import { cond, isType, literal } from '../../stored/expressions';
import { copyTree, type Data } from '../../support/data';
import { setValueAt, type Segments } from '../../support/paths';
import type { PathValue } from '../update-values';
import { lookUp, predict } from './prediction';

/** Whether a value that is at this path before the pipeline is still there after it. */
export function survives(base: Data, pipeline: Data[], path: Segments): boolean {
  const [marked, marker] = [copyTree(base), Symbol('marker')];
  setValueAt(marked, path, marker);
  return lookUp(predict(marked, pipeline), path) === marker;
}

/** A first stage tells an insert by what the document lacks. */
export function pipelineWith(base: Data, pipeline: Data[], values: readonly PathValue[]): Data[] {
  const seeded = copyTree(base);
  const overwritten: Data = {};
  for (const [path, value] of values) {
    if (survives(base, pipeline, path)) setValueAt(seeded, path, value);
    else overwritten[path.join('.')] = literal(value);
  }
  const isInsert =
    '_id' in base
      ? { $eq: [{ $size: { $objectToArray: '$$ROOT' } }, Object.keys(base).length] }
      : isType('$_id', 'missing');
  return [
    { $replaceWith: cond(isInsert, { $mergeObjects: ['$$ROOT', literal(seeded)] }, '$$ROOT') },
    ...pipeline,
    ...(Object.keys(overwritten).length > 0 ? [{ $set: overwritten }] : []),
  ];
}
