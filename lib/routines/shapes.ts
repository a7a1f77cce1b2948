import { cond, isType, literal, type Expression } from '../stored/expressions';
import { IS_UNREADABLE } from '../stored/reading';
import { allRows, SAMPLE_SIZE } from './rows';
import type { ScopeGroup } from './scope-groups';

/** A pattern among unreadable values. */
export interface Shape {
  /** The value with each digit as 9, such as `'C-9999'`. For what is no text or number, its type: `'<objectId>'`. */
  shape: string;
  /** How many values have it. */
  count: number;
  /** One of them. */
  example: unknown;
}

const MAX_SHAPE_LENGTH = 64;

/** `known`, with the shapes of these scopes added: the commonest first. */
export async function withShapesOf(scopes: ScopeGroup, known: readonly Shape[]): Promise<Shape[]> {
  const text = { $substrCP: [{ $toString: '$value' }, 0, MAX_SHAPE_LENGTH] };
  const nines = [...'012345678'].reduce<Expression>(
    (input, find) => ({ $replaceAll: { input, find, replacement: '9' } }),
    text,
  );
  const shape = cond({ $or: [isType('$value', 'string'), { $isNumber: '$value' }] }, nines, {
    $concat: [literal('<'), { $type: '$value' }, '>'],
  });
  const found = await allRows<Shape>(scopes.sequence, [
    ...scopes.stages(false),
    { $match: { $expr: IS_UNREADABLE } },
    { $group: { _id: shape, count: { $sum: 1 }, example: { $first: '$value' } } },
    { $sort: { count: -1, _id: 1 } },
    // More than are shown, since other scopes may add to them.
    { $limit: 10 * SAMPLE_SIZE },
    { $project: { _id: 0, shape: '$_id', count: 1, example: 1 } },
  ]);
  const merged = new Map<string, Shape>();
  for (const { shape: name, count, example } of [...known, ...found]) {
    const earlier = merged.get(name);
    merged.set(name, {
      shape: name,
      count: Number(count) + (earlier?.count ?? 0),
      example: earlier?.example ?? example,
    });
  }
  return [...merged.values()].sort((a, b) => b.count - a.count).slice(0, 10 * SAMPLE_SIZE);
}
