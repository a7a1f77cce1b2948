/** Works out the document that an upsert would insert. */
import { copyTree, isPlainObject, type Data } from '../support/data';
import { putValueAt, valueAt, type Segments } from '../support/paths';
import { isOperatorObject, UNKNOWN } from './filters';

export type Prediction = Data | typeof UNKNOWN;

export function predict(base: Data, update: Data | Data[]): Prediction {
  if (Array.isArray(update)) return update.reduce(applyStage, copyTree(base));
  const document = copyTree(base);
  for (const [operator, fields] of Object.entries(update)) {
    for (const [path, operand] of Object.entries((fields ?? {}) as Data)) {
      if (operator === '$rename')
        put(document, String(operand), predictedValueAt(document, path.split('.')));
      put(document, path, resultOf(operator, operand));
    }
  }
  return document;
}

function resultOf(operator: string, operand: unknown): unknown {
  if (operator === '$set' || operator === '$setOnInsert') return copyTree(operand) ?? null;
  if (operator === '$unset' || operator === '$rename') return undefined;
  return operator === '$currentDate' ? new Date() : UNKNOWN;
}

function applyStage(input: Prediction, stage: Data): Prediction {
  if (input === UNKNOWN) return UNKNOWN;
  const [[name, spec]] = Object.entries(stage);
  if (name === '$replaceWith' || name === '$replaceRoot') {
    const root = evaluate(name === '$replaceRoot' ? (spec as Data).newRoot : spec, input);
    return isPlainObject(root) ? root : UNKNOWN;
  }
  const fields: [string, unknown][] =
    name === '$unset'
      ? [spec].flat().map((path) => [String(path), false])
      : flattened(spec as Data);
  const isProjection = name === '$project' || name === '$unset';
  const isFlag = (value: unknown): boolean =>
    isProjection && ['number', 'boolean'].includes(typeof value);
  const keepsOnlyListed = isProjection && fields.some(([, value]) => !isFlag(value) || value);
  const output = keepsOnlyListed ? {} : copyTree(input);
  if (keepsOnlyListed) put(output, '_id', input._id);
  for (const [path, value] of fields) {
    put(output, path, evaluate(isFlag(value) ? (value ? `$${path}` : '$$REMOVE') : value, input));
  }
  return output;
}

/** In a stage, `{ a: { b: 1 } }` means `{ 'a.b': 1 }`. */
export function flattened(spec: Data, prefix = ''): [string, unknown][] {
  return Object.entries(spec).flatMap(([key, value]): [string, unknown][] =>
    isPlainObject(value) && !isOperatorObject(value) && Object.keys(value).length > 0
      ? flattened(value, `${prefix}${key}.`)
      : [[prefix + key, value]],
  );
}

/** Follows constants and paths, and the operators that only choose between them. */
function evaluate(expression: unknown, root: Data): unknown {
  if (typeof expression === 'string' && expression.startsWith('$')) {
    const [head, ...rest] = expression.split('.');
    if (head === '$$ROOT' || head === '$$CURRENT') return copyTree(predictedValueAt(root, rest));
    if (head === '$$REMOVE') return undefined;
    if (head === '$$NOW') return new Date();
    return head.startsWith('$$')
      ? UNKNOWN
      : copyTree(predictedValueAt(root, [head.slice(1), ...rest]));
  }
  if (Array.isArray(expression)) return expression.map((item) => evaluate(item, root));
  if (!isPlainObject(expression)) return expression;
  if (!isOperatorObject(expression)) {
    const fields = Object.entries(expression).map(([key, value]) => [key, evaluate(value, root)]);
    return Object.fromEntries(fields.filter(([, value]) => value !== undefined));
  }
  if ('$literal' in expression) return copyTree(expression.$literal);
  const operands = evaluate(
    [expression.$ifNull ?? expression.$mergeObjects ?? []].flat(),
    root,
  ) as unknown[];
  if ('$ifNull' in expression)
    return operands.find((value) => value !== null && value !== undefined) ?? operands.at(-1);
  return '$mergeObjects' in expression && !operands.includes(UNKNOWN)
    ? Object.assign({}, ...operands)
    : UNKNOWN;
}

export function predictedValueAt(document: unknown, path: Segments): unknown {
  return path.reduce<unknown>(
    (value, segment) => (value === UNKNOWN ? value : valueAt(value, [segment])),
    document,
  );
}

function put(document: Data, path: string, value: unknown): void {
  const segments = path.split('.');
  if (predictedValueAt(document, segments.slice(0, -1)) === UNKNOWN) return;
  putValueAt(document, segments, value);
}

export function holdsUnknown(value: unknown): boolean {
  if (!isPlainObject(value) && !Array.isArray(value)) return value === UNKNOWN;
  return Object.values(value).some(holdsUnknown);
}

/** Makes reading an unknown value call `refuse`, whoever reads it: a scope, or `when`. */
export function refuseUnknowns(
  container: unknown,
  refuse: (path: string) => never,
  prefix = '',
): void {
  if (!isPlainObject(container) && !Array.isArray(container)) return;
  for (const [key, value] of Object.entries(container)) {
    if (value === UNKNOWN)
      Object.defineProperty(container, key, { get: () => refuse(prefix + key) });
    else refuseUnknowns(value, refuse, `${prefix}${key}.`);
  }
}
