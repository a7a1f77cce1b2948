/** An update as a list of changes, whether it has operators or is a pipeline. */
import { literal } from '../scan/expressions';
import { groupBy } from '../support/batches';
import { copyTree, isPlainObject, type Data } from '../support/data';
import { getOrCreate } from '../support/maps';
import { ancestorsOf, valueAt, type Segments } from '../support/paths';
import { UNKNOWN } from './filters';
import { flattened } from './prediction';
import { withValues, type PathValue } from './update-values';

/** What an update does to one path. Changing an object in `value` changes the update. */
export interface Change {
  readonly path: Segments;
  /** `computed`: only the server knows the result, as with `$inc`, `$rename` or an expression. */
  readonly kind: 'set' | 'unset' | 'push' | 'add to set' | 'computed';
  /** The constant that is set, or the list of items that are added. */
  readonly value?: unknown;
  /** Takes it out of the update. */
  remove(): void;
}

const KINDS: Readonly<Record<string, Change['kind']>> = {
  $set: 'set',
  $unset: 'unset',
  $push: 'push',
  $addToSet: 'add to set',
};

/** These give a stored document no value. */
const UNLISTED_OPERATORS = ['$setOnInsert', '$pull', '$pullAll', '$pop'];

export class EditableUpdate {
  readonly changes: Change[];
  readonly isPipeline: boolean;
  /** It has a stage such as `$replaceWith`. That is the application's own program, and has no changes here. */
  readonly reshapes: boolean;
  readonly #update: Data | Data[];
  /** The changes by their dotted path, and by each path around that. An update may have thousands. */
  #index?: { at: Map<string, Change[]>; inside: Map<string, Change[]> };

  /** Works on a copy. */
  constructor(update: Data | Data[]) {
    const copy = (this.#update = copyTree(update));
    this.isPipeline = Array.isArray(copy);
    this.reshapes = reshapesDocument(copy);
    this.changes = Array.isArray(copy)
      ? copy.filter(isPlainStage).flatMap(changesOfStage)
      : Object.entries(copy).flatMap(changesOfOperator);
  }

  /** The changes that name this path, an object around it, or a path inside it. */
  changesAt(path: Segments): Change[] {
    const { at, inside } = (this.#index ??= indexByPath(this.changes));
    if (path.length === 0) return this.changes;
    const dotted = path.join('.');
    const atOrAround = [...ancestorsOf(dotted), dotted].flatMap((key) => at.get(key) ?? []);
    return [...atOrAround, ...(inside.get(dotted) ?? [])];
  }

  /** The update as it is now, which also writes these values. An undefined one is unset. */
  finish(values: readonly PathValue[] = [], result: object = {}): Data | Data[] {
    const update = this.#update;
    if (!Array.isArray(update)) {
      const operators = withValues(update, values, '$set', result);
      // The server matches for an empty `$set`, and takes an empty update for a replacement.
      return Object.keys(operators).length > 0 ? operators : { $set: {} };
    }
    const last = values.map(([path, value]) => [
      path.join('.'),
      value === undefined ? '$$REMOVE' : literal(value),
    ]);
    const stages = [...update, { $set: Object.fromEntries(last) }].filter(
      (stage) => Object.keys(Object.values(stage)[0] ?? {}).length > 0,
    );
    return stages.length > 0 ? stages : [{ $set: { _id: '$_id' } }];
  }
}

function indexByPath(changes: readonly Change[]): {
  at: Map<string, Change[]>;
  inside: Map<string, Change[]>;
} {
  const inside = new Map<string, Change[]>();
  for (const change of changes)
    for (const ancestor of ancestorsOf(change.path.join('.')))
      getOrCreate(inside, ancestor, () => []).push(change);
  return { at: groupBy(changes, ({ path }) => path.join('.')), inside };
}

/** Whether the update is a pipeline with `$project`, `$replaceWith` or `$replaceRoot`. */
export function reshapesDocument(update: Data | Data[]): boolean {
  return Array.isArray(update) && !update.every(isPlainStage);
}

/** The value that these changes leave at the path, or `UNKNOWN` if only the server knows it. */
export function valueAfter(changes: readonly Change[], path: Segments): unknown {
  const [change] = changes;
  const isConstant = ['set', 'unset'].includes(change.kind) && change.path.length <= path.length;
  if (changes.length > 1 || !isConstant) return UNKNOWN;
  if (change.kind === 'unset') return undefined;
  // The driver sends undefined as null.
  if (change.path.length === path.length) return change.value ?? null;
  return valueAt(change.value, path.slice(change.path.length));
}

/** The paths that an update names, without a copy of it. */
export function pathsNamedBy(update: Data | Data[]): string[] {
  return [update].flat().flatMap((part) =>
    Object.entries(part).flatMap(([operator, fields]) => {
      if (operator === '$setOnInsert') return [];
      if (!isPlainObject(fields)) return [fields].flat().map(String);
      return operator === '$rename'
        ? Object.entries(fields).flat().map(String)
        : Object.keys(fields);
    }),
  );
}

function changesOfOperator([operator, fields]: [string, unknown]): Change[] {
  if (UNLISTED_OPERATORS.includes(operator) || !isPlainObject(fields)) return [];
  const kind = KINDS[operator] ?? 'computed';
  return Object.entries(fields).flatMap(([key, operand]): Change[] => {
    const [path, remove] = [key.split('.'), (): void => void delete fields[key]];
    if (kind === 'set') return [{ path, kind, value: operand, remove }];
    if (kind === 'push' || kind === 'add to set') {
      const list = isPlainObject(operand) && operand.$each ? operand : { $each: [operand] };
      fields[key] = list;
      return [{ path, kind, value: list.$each, remove }];
    }
    const paths = operator === '$rename' ? [path, String(operand).split('.')] : [path];
    return paths.map((one) => ({ path: one, kind, remove }));
  });
}

function isPlainStage(stage: Data): boolean {
  return isPlainObject(stage.$set ?? stage.$addFields) || '$unset' in stage;
}

function changesOfStage(stage: Data): Change[] {
  if ('$unset' in stage) {
    const listed = (): unknown[] => [stage.$unset].flat();
    return listed().map((key) => ({
      path: String(key).split('.'),
      kind: 'unset',
      remove: () => void (stage.$unset = listed().filter((other) => other !== key)),
    }));
  }
  const name = '$set' in stage ? '$set' : '$addFields';
  const fields = (stage[name] = Object.fromEntries(flattened(stage[name] as Data)));
  return Object.entries(fields).map(([key, expression]): Change => {
    const [path, remove] = [key.split('.'), (): void => void delete fields[key]];
    if (isPlainObject(expression) && '$literal' in expression)
      return { path, kind: 'set', value: expression.$literal, remove };
    if (!isConstant(expression)) return { path, kind: 'computed', remove };
    // A number that is put into it may begin with '$'.
    if (Array.isArray(expression)) fields[key] = literal(expression);
    return { path, kind: 'set', value: expression, remove };
  });
}

function isConstant(expression: unknown): boolean {
  if (typeof expression === 'string') return !expression.startsWith('$');
  if (Array.isArray(expression)) return expression.every(isConstant);
  return !isPlainObject(expression) || Object.entries(expression).flat().every(isConstant);
}
