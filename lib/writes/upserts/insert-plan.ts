import { requireTransactionIfGapless } from '../../counter/gapless';
import { sequenceError } from '../../errors';
import { actionFor, isDue } from '../../numbering/actions';
import { fieldsOf } from '../../numbering/collect';
import { valueIn, type NumberedField } from '../../numbering/fields';
import type { AnyModel } from '../../seams/types';
import {
  modelForData,
  sequencesOf,
  sequencesOfFamily,
  type Sequence,
} from '../../schema/sequences';
import { isBlank } from '../../sequence/values';
import { copyTree, type Data } from '../../support/data';
import { setValueAt } from '../../support/paths';
import type { Call } from '../call';
import { keyAround, withValues, type PathValue } from '../update-values';
import { pipelineWith, survives } from './on-insert';
import { baseOf, lookUp, predict, refuseUnknowns, UNKNOWN } from './prediction';
import { replacementPipeline, type Write } from './write';

export interface InsertPlan {
  /** Of the document that the write would insert. */
  readonly fields: NumberedField[];
  /** After they are numbered: the write that inserts their values, and leaves a match its own. */
  finish(): Write;
}

/** `mayMatch`: nothing has shown that the filter misses. */
export function planInsert(model: AnyModel, write: Write, mayMatch: boolean): InsertPlan {
  const base = baseOf(write.filter);
  const values: PathValue[] = [];
  const fields = predictedFields(model, write, base, values);
  for (const field of fields) {
    const action = actionFor(field);
    const obstacle =
      (action === 'generate' || action === 'clear') && obstacleTo(field, write, base, mayMatch);
    if (obstacle) throw sequenceError('UNSUPPORTED', field.sequence.name, obstacle);
  }
  return {
    fields,
    finish: () => (values.length === 0 ? write : withInsertValues(write, base, values)),
  };
}

/** An upsert that is expected to match can still insert, and by then it is too late to refuse. */
export function requireTransactionForLateInsert({ model, session }: Call, write: Write): void {
  if (
    session?.inTransaction() ||
    !sequencesOfFamily(model).some(({ definition }) => definition.gapless)
  )
    return;
  for (const field of predictedFields(model, write, baseOf(write.filter), [])) {
    if (isBlank(valueIn(field)) && isDue(field))
      requireTransactionIfGapless(field.sequence, session);
  }
}

export function predictWrite({ update, replacement }: Write, base: Data): Data | typeof UNKNOWN {
  return predict(base, replacement ? replacementPipeline(replacement) : (update as Data | Data[]));
}

function predictedFields(
  called: AnyModel,
  write: Write,
  base: Data,
  values: PathValue[],
): NumberedField[] {
  const refuse = (path: string): never => {
    const family = sequencesOfFamily(called);
    const reads = (sequence: Sequence): boolean =>
      [sequence, ...sequence.scope].some((read) => read.path.startsWith(path));
    throw sequenceError(
      'UNSUPPORTED',
      (family.find(reads) ?? family[0]).name,
      `this upsert computes ${path ? `"${path}"` : 'the whole document'} on the server, so it can't be numbered. ` +
        'Give that as a plain value in the filter or the update, or insert with create().',
    );
  };
  const data = predictWrite(write, base);
  if (data === UNKNOWN) return refuse('');
  // Subdocuments that come from `$push` are not numbered.
  const isSkipped = ({ containers }: Sequence): boolean =>
    containers.length > 0 &&
    (write.replacement?.hasNumberedSubdocuments || lookUp(data, containers[0]) === UNKNOWN);
  const skipped = sequencesOfFamily(called).filter(isSkipped);
  refuseUnknowns(data, refuse);
  const model = modelForData(called, data);
  return fieldsOf(
    { model, data, onAssign: (path, value) => values.push([path, value ?? null]) },
    sequencesOf(model).filter((sequence) => !skipped.includes(sequence)),
  );
}

function obstacleTo(
  { sequence, position }: NumberedField,
  write: Write,
  base: Data,
  mayMatch: boolean,
): string | undefined {
  const { update, replacement, many } = write;
  const path = [...position, ...sequence.leaf];
  if (sequence.path === '_id' && '_id' in base) {
    return "an upsert can't replace the _id in its filter. Take _id out of the filter, or give it a value to keep.";
  }
  if (mayMatch && sequence.definition.gapless) {
    return 'this upsert in bulkWrite would reserve a number, and a match would leave a gap. Use a plain equality filter, or updateOne().';
  }
  const pipeline = replacement ? replacementPipeline(replacement) : Array.isArray(update) && update;
  if (position.length > 0 && Array.isArray(update)) {
    return "a pipeline's subdocuments can't be numbered. Use $setOnInsert or a replacement, or take values from next().";
  }
  if (position.length > 0 && replacement) {
    const carried = sequence.scope.find((input) => replacement.carried.includes(input.path));
    return mayMatch && carried
      ? `subdocuments count by "${carried.path}", which this upsert in bulkWrite may draw or keep. Use a plain equality filter, or replaceOne().`
      : undefined;
  }
  const reachesMatch = pipeline
    ? !survives(base, pipeline, path)
    : keyAround(update as Data, '$set', path) !== undefined;
  if (reachesMatch && (mayMatch || (many && pipeline))) {
    return `this upsert overwrites "${sequence.path}", so the new number would reach a match too. Leave that path alone, or use updateOne().`;
  }
  return undefined;
}

function withInsertValues(write: Write, base: Data, values: readonly PathValue[]): Write {
  const { update, replacement } = write;
  if (!replacement) {
    const rewritten = Array.isArray(update)
      ? pipelineWith(base, update, values)
      : withValues(update as Data, values, '$setOnInsert', {});
    return { ...write, update: rewritten };
  }
  // What is not carried over from the stored document goes into the body.
  const isOwn = ([path]: PathValue): boolean =>
    [...replacement.carried, '_id'].includes(path.join('.'));
  // Subdocuments may count by a new _id. With that in the body, the server refuses a late match.
  const carried = values.every(isOwn) ? [...replacement.carried, '_id'] : replacement.carried;
  const isCarried = ([path]: PathValue): boolean => carried.includes(path.join('.'));
  const body = copyTree(replacement.body);
  for (const [path, value] of values.filter((one) => !isCarried(one)))
    setValueAt(body, path, value);
  const pipeline = replacementPipeline({ ...replacement, body });
  return {
    ...write,
    replacement: undefined,
    update: pipelineWith(base, pipeline, values.filter(isCarried)),
  };
}
