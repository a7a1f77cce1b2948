/**
 * Works out the document that an upsert would insert, without asking the server.
 *
 * The plugin needs that document before it sends the upsert, to read its scope and date and to call
 * `when`. So this file applies the update to the document that the filter gives. It follows only
 * constants and copies of paths, and puts `UNKNOWN` wherever the server would compute a value:
 *
 *     base     { tenant: 'a' }
 *     update   { $set: { status: 'paid' }, $inc: { total: 5 } }
 *     result   { tenant: 'a', status: 'paid', total: UNKNOWN }
 *
 * An unknown value does no harm until numbering reads it. `refuseUnknowns` makes that read fail.
 */
import { copyTree, isPlainObject, type Data } from '../support/data';
import { putValueAt, valueAt, type Segments } from '../support/paths';
import { isOperatorObject, UNKNOWN } from './filters';

/** A predicted document. It is `UNKNOWN` as a whole if a pipeline computes its root. */
export type Prediction = Data | typeof UNKNOWN;

/** Applies operators or a pipeline to a copy of `base`, as the server would for an insert. */
export function predict(base: Data, update: Data | Data[]): Prediction {
  if (Array.isArray(update)) return update.reduce(applyStage, copyTree(base));
  const document = copyTree(base);
  for (const [operator, fields] of Object.entries(update)) {
    for (const [path, operand] of Object.entries((fields ?? {}) as Data)) {
      if (operator === '$rename') {
        put(document, String(operand), predictedValueAt(document, path.split('.')));
      }
      put(document, path, resultOf(operator, operand));
    }
  }
  return document;
}

/** Returns what an operator leaves at its path. Undefined means that it removes the path. */
function resultOf(operator: string, operand: unknown): unknown {
  if (operator === '$set' || operator === '$setOnInsert') return copyTree(operand) ?? null;
  if (operator === '$unset' || operator === '$rename') return undefined;
  return operator === '$currentDate' ? new Date() : UNKNOWN;
}

function applyStage(input: Prediction, stage: Data): Prediction {
  if (input === UNKNOWN) return UNKNOWN;
  const [[name, spec]] = Object.entries(stage);
  switch (name) {
    case '$replaceWith':
      return replaceRoot(input, spec);
    case '$replaceRoot':
      return replaceRoot(input, (spec as Data).newRoot);
    case '$project':
      return project(input, flattened(spec as Data));
    case '$unset':
      return project(
        input,
        [spec].flat().map((path) => [String(path), false]),
      );
    default:
      return setFields(input, flattened(spec as Data));
  }
}

function replaceRoot(input: Data, expression: unknown): Prediction {
  const root = evaluate(expression, input);
  return isPlainObject(root) ? root : UNKNOWN;
}

/**
 * Applies a `$set` or `$addFields` stage. Each expression sees the document from before the stage.
 */
function setFields(input: Data, fields: readonly [string, unknown][]): Data {
  const output = copyTree(input);
  for (const [path, expression] of fields) put(output, path, evaluate(expression, input));
  return output;
}

/**
 * Applies a projection. If it only excludes paths, all others stay. Otherwise only `_id` and the
 * listed paths do.
 */
function project(input: Data, fields: readonly [string, unknown][]): Data {
  const onlyExcludes = fields.every(([, value]) => isFlag(value) && !value);
  const output = onlyExcludes ? copyTree(input) : {};
  if (!onlyExcludes) put(output, '_id', input._id);
  for (const [path, value] of fields) {
    let expression = value;
    if (isFlag(value)) expression = value ? `$${path}` : '$$REMOVE';
    put(output, path, evaluate(expression, input));
  }
  return output;
}

/** In a projection, a number or a boolean includes or excludes its path, and is not a value. */
function isFlag(value: unknown): boolean {
  return typeof value === 'number' || typeof value === 'boolean';
}

/** Lists a stage's fields by dotted path. In a stage, `{ a: { b: 1 } }` means `{ 'a.b': 1 }`. */
export function flattened(spec: Data, prefix = ''): [string, unknown][] {
  return Object.entries(spec).flatMap(([key, value]): [string, unknown][] =>
    isPlainObject(value) && !isOperatorObject(value) && Object.keys(value).length > 0
      ? flattened(value, `${prefix}${key}.`)
      : [[prefix + key, value]],
  );
}

/** Returns the value of an aggregation expression, or `UNKNOWN` if the server must compute it. */
function evaluate(expression: unknown, root: Data): unknown {
  if (typeof expression === 'string' && expression.startsWith('$'))
    return evaluateReference(expression, root);
  if (Array.isArray(expression)) return expression.map((item) => evaluate(item, root));
  if (!isPlainObject(expression)) return expression;
  if (!isOperatorObject(expression)) {
    const fields = Object.entries(expression).map(([key, value]) => [key, evaluate(value, root)]);
    return Object.fromEntries(fields.filter(([, value]) => value !== undefined));
  }
  return evaluateOperator(expression, root);
}

/** Evaluates a path such as '$meta.status', or a variable such as '$$NOW'. */
function evaluateReference(reference: string, root: Data): unknown {
  const [head, ...rest] = reference.split('.');
  if (head === '$$ROOT' || head === '$$CURRENT') return copyTree(predictedValueAt(root, rest));
  if (head === '$$REMOVE') return undefined;
  if (head === '$$NOW') return new Date();
  if (head.startsWith('$$')) return UNKNOWN;
  return copyTree(predictedValueAt(root, [head.slice(1), ...rest]));
}

/**
 * Evaluates the operators that only choose between values, or combine them. All others are unknown.
 */
function evaluateOperator(expression: Data, root: Data): unknown {
  if ('$literal' in expression) return copyTree(expression.$literal);
  const given = [expression.$ifNull ?? expression.$mergeObjects ?? []].flat();
  const operands = given.map((operand) => evaluate(operand, root));
  if ('$ifNull' in expression) {
    return operands.find((value) => value !== null && value !== undefined) ?? operands.at(-1);
  }
  if ('$mergeObjects' in expression && !operands.includes(UNKNOWN))
    return Object.assign({}, ...operands);
  return UNKNOWN;
}

/** Reads a path of a predicted document. Everything inside an unknown value is unknown too. */
export function predictedValueAt(document: unknown, path: Segments): unknown {
  return path.reduce<unknown>(
    (value, segment) => (value === UNKNOWN ? value : valueAt(value, [segment])),
    document,
  );
}

/**
 * Sets a path, or deletes it if the value is undefined. An unknown value around it stays unknown.
 */
function put(document: Data, path: string, value: unknown): void {
  const segments = path.split('.');
  if (predictedValueAt(document, segments.slice(0, -1)) === UNKNOWN) return;
  putValueAt(document, segments, value);
}

/** Whether the value is `UNKNOWN`, or has that anywhere inside it. */
export function holdsUnknown(value: unknown): boolean {
  if (!isPlainObject(value) && !Array.isArray(value)) return value === UNKNOWN;
  return Object.values(value).some(holdsUnknown);
}

/**
 * Replaces each unknown value with a getter that calls `refuse`. The write then fails only if
 * something reads that value, be it the plugin for a scope or the application's `when`.
 */
export function refuseUnknowns(
  container: unknown,
  refuse: (path: string) => never,
  prefix = '',
): void {
  if (!isPlainObject(container) && !Array.isArray(container)) return;
  for (const [key, value] of Object.entries(container)) {
    if (value === UNKNOWN) {
      Object.defineProperty(container, key, { get: () => refuse(prefix + key) });
    } else {
      refuseUnknowns(value, refuse, `${prefix}${key}.`);
    }
  }
}
