/**
 * Shows an update as a flat list of changes, which can be inspected and removed.
 *
 * An update is either an object of operators or a pipeline, and both can write a path in several
 * ways. Callers only want to know what happens to a path, so both forms become the same list:
 *
 *     { $set: { status: 'paid' }, $inc: { total: 1 } }
 *     [{ $set: { status: 'paid', total: { $add: ['$total', 1] } } }]
 *
 * Each of these has a 'set' change at `status`, and a 'computed' change at `total`. A caller
 * removes the changes that it doesn't want. `finish` then gives the update to send, with any
 * numbers added.
 */
import { literal } from '../scan/expressions';
import { groupBy } from '../support/batches';
import { copyTree, isPlainObject, type Data } from '../support/data';
import { getOrCreate } from '../support/maps';
import { ancestorsOf, valueAt, type Segments } from '../support/paths';
import { UNKNOWN } from './filters';
import { flattened } from './prediction';
import { withValues, type PathValue } from './update-values';

/** What an update does to one path. `value` is not a copy: editing it edits the update. */
export interface Change {
  readonly path: Segments;
  /** 'computed' means that only the server knows the result, as with `$inc` or an expression. */
  readonly kind: 'set' | 'unset' | 'push' | 'add to set' | 'computed';
  /** This is the constant that is set, or the list of items that are added. */
  readonly value?: unknown;
  /** Takes this change out of the update. It stays in the list of changes. */
  remove(): void;
}

const KINDS: Readonly<Record<string, Change['kind']>> = {
  $set: 'set',
  $unset: 'unset',
  $push: 'push',
  $addToSet: 'add to set',
};

/**
 * These operators are not listed as changes, because they put no new value into a stored document.
 * `$setOnInsert` acts only on an insert, and the others only remove items from an array.
 */
const UNLISTED_OPERATORS = ['$setOnInsert', '$pull', '$pullAll', '$pop'];

/** An update may have thousands of changes, so they are looked up by their dotted path. */
interface ChangeIndex {
  /** The change at 'a.b.c' is under 'a.b.c' here. */
  readonly at: Map<string, Change[]>;
  /** The change at 'a.b.c' is under 'a' and 'a.b' here. */
  readonly inside: Map<string, Change[]>;
}

/** A copy of an update that can be edited. The caller's own update is never changed. */
export class EditableUpdate {
  readonly changes: Change[];
  readonly isPipeline: boolean;
  /**
   * Whether the pipeline has a stage such as `$replaceWith`. Such a stage may do anything to a
   * document, so it adds nothing to `changes`, and that list is then incomplete.
   * `checkBeforeReading` sees to it that such an update is refused where it could lose a number.
   */
  readonly reshapes: boolean;
  readonly #update: Data | Data[];
  #index?: ChangeIndex;

  constructor(update: Data | Data[]) {
    const copy = copyTree(update);
    this.#update = copy;
    this.isPipeline = Array.isArray(copy);
    this.reshapes = reshapesDocument(copy);
    this.changes = Array.isArray(copy)
      ? copy.filter(isPlainStage).flatMap(changesOfStage)
      : Object.entries(copy).flatMap(changesOfOperator);
  }

  /** Returns the changes that name this path, an object around it, or a path inside it. */
  changesAt(path: Segments): Change[] {
    this.#index ??= indexByPath(this.changes);
    const { at, inside } = this.#index;
    if (path.length === 0) return this.changes;
    const dotted = path.join('.');
    const atOrAround = [...ancestorsOf(dotted), dotted].flatMap((key) => at.get(key) ?? []);
    return [...atOrAround, ...(inside.get(dotted) ?? [])];
  }

  /**
   * Returns the update to send: what is left of it, together with these values. An undefined value
   * unsets its path. `result` is the document after the update, as `withValues` needs it.
   */
  finish(values: readonly PathValue[] = [], result: object = {}): Data | Data[] {
    const update = this.#update;
    if (Array.isArray(update)) return finishPipeline(update, values);
    const operators = withValues(update, values, '$set', result);
    // An empty update would be taken for a replacement. An empty `$set` only matches.
    return Object.keys(operators).length > 0 ? operators : { $set: {} };
  }
}

/** Adds a last stage that writes the values, and drops the stages that have become empty. */
function finishPipeline(pipeline: Data[], values: readonly PathValue[]): Data[] {
  const fields = values.map(([path, value]) => [
    path.join('.'),
    value === undefined ? '$$REMOVE' : literal(value),
  ]);
  const stages = [...pipeline, { $set: Object.fromEntries(fields) }].filter(hasFields);
  // If no stage is left, this one stands in. It changes nothing.
  return stages.length > 0 ? stages : [{ $set: { _id: '$_id' } }];
}

function hasFields(stage: Data): boolean {
  const [fields] = Object.values(stage);
  return Object.keys(fields ?? {}).length > 0;
}

function indexByPath(changes: readonly Change[]): ChangeIndex {
  const inside = new Map<string, Change[]>();
  for (const change of changes) {
    for (const ancestor of ancestorsOf(change.path.join('.'))) {
      getOrCreate(inside, ancestor, () => []).push(change);
    }
  }
  return { at: groupBy(changes, ({ path }) => path.join('.')), inside };
}

/** Whether the update is a pipeline with `$project`, `$replaceWith` or `$replaceRoot`. */
export function reshapesDocument(update: Data | Data[]): boolean {
  return Array.isArray(update) && !update.every(isPlainStage);
}

/**
 * Returns the value that these changes leave at the path, or `UNKNOWN` if only the server knows it.
 * `changes` comes from `changesAt(path)`, and must not be empty. The value is known only if a
 * single change sets or unsets the path itself, or an object around it.
 */
export function valueAfter(changes: readonly Change[], path: Segments): unknown {
  const [change] = changes;
  const isSetOrUnset = change.kind === 'set' || change.kind === 'unset';
  const coversPath = change.path.length <= path.length;
  if (changes.length > 1 || !isSetOrUnset || !coversPath) return UNKNOWN;
  if (change.kind === 'unset') return undefined;
  // The driver sends undefined as null.
  if (change.path.length === path.length) return change.value ?? null;
  return valueAt(change.value, path.slice(change.path.length));
}

/**
 * Lists the paths that an update names outside `$setOnInsert`. This is cheaper than making an
 * `EditableUpdate`, because it copies nothing.
 */
export function pathsNamedBy(update: Data | Data[]): string[] {
  return [update].flat().flatMap((part) => Object.entries(part).flatMap(pathsOfOperator));
}

function pathsOfOperator([operator, fields]: [string, unknown]): string[] {
  if (operator === '$setOnInsert') return [];
  // An `$unset` stage has a path, or a list of paths.
  if (!isPlainObject(fields)) return [fields].flat().map(String);
  // `$rename` has old paths as its keys, and new paths as its values.
  if (operator === '$rename') return Object.entries(fields).flat().map(String);
  return Object.keys(fields);
}

function changesOfOperator([operator, fields]: [string, unknown]): Change[] {
  if (UNLISTED_OPERATORS.includes(operator) || !isPlainObject(fields)) return [];
  const kind = KINDS[operator] ?? 'computed';
  return Object.entries(fields).flatMap(([key, operand]): Change[] => {
    const path = key.split('.');
    const remove = (): void => {
      delete fields[key];
    };
    if (kind === 'set') return [{ path, kind, value: operand, remove }];
    if (kind === 'push' || kind === 'add to set') {
      // A single item is rewritten with `$each`, so that `value` is a list inside the update.
      const list = isPlainObject(operand) && operand.$each ? operand : { $each: [operand] };
      fields[key] = list;
      return [{ path, kind, value: list.$each, remove }];
    }
    const paths = operator === '$rename' ? [path, String(operand).split('.')] : [path];
    return paths.map((changedPath) => ({ path: changedPath, kind, remove }));
  });
}

/** Whether a stage only sets or unsets the paths that it names, and leaves the rest alone. */
function isPlainStage(stage: Data): boolean {
  return isPlainObject(stage.$set ?? stage.$addFields) || '$unset' in stage;
}

function changesOfStage(stage: Data): Change[] {
  return '$unset' in stage ? changesOfUnsetStage(stage) : changesOfSetStage(stage);
}

function changesOfUnsetStage(stage: Data): Change[] {
  const listedPaths = (): unknown[] => [stage.$unset].flat();
  return listedPaths().map((key) => ({
    path: String(key).split('.'),
    kind: 'unset',
    remove: () => {
      stage.$unset = listedPaths().filter((other) => other !== key);
    },
  }));
}

function changesOfSetStage(stage: Data): Change[] {
  const name = '$set' in stage ? '$set' : '$addFields';
  // The stage is rewritten with dotted paths, so that each change is one key that can be deleted.
  const fields = Object.fromEntries(flattened(stage[name] as Data));
  stage[name] = fields;
  return Object.entries(fields).map(([key, expression]): Change => {
    const path = key.split('.');
    const remove = (): void => {
      delete fields[key];
    };
    if (isPlainObject(expression) && '$literal' in expression) {
      return { path, kind: 'set', value: expression.$literal, remove };
    }
    if (!isConstant(expression)) return { path, kind: 'computed', remove };
    // Numbers may be put into the array's subdocuments later, through `value`. Without `$literal`,
    // the server would read a formatted number that begins with '$' as a path.
    if (Array.isArray(expression)) fields[key] = literal(expression);
    return { path, kind: 'set', value: expression, remove };
  });
}

/** Whether an expression holds no path, variable or operator, so that it stands for itself. */
function isConstant(expression: unknown): boolean {
  if (typeof expression === 'string') return !expression.startsWith('$');
  if (Array.isArray(expression)) return expression.every(isConstant);
  return !isPlainObject(expression) || Object.entries(expression).flat().every(isConstant);
}
