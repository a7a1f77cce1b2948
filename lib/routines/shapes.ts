/**
 * Groups unreadable values by their pattern, so that `audit` can show which old formats a
 * collection has. For example, 'C-0012' and 'C-0345' both have the shape 'C-9999'.
 */
import { types } from 'node:util';
import { bsonTypeOf } from '../support/data';
import { getOrCreate } from '../support/maps';
import { SAMPLE_SIZE } from './filtered-scan';

/** A pattern among unreadable values. */
export interface Shape {
  /**
   * The value with each digit replaced by 9, such as `'C-9999'`. A value that is neither text nor a
   * number is shown by its type, such as `'<objectId>'`.
   */
  shape: string;
  /** How many values have this shape. */
  count: number;
  /** One of those values. */
  example: unknown;
}

const MAX_SHAPE_LENGTH = 64;

/** Random text has a shape for each value. Beyond this many, the rarest are forgotten. */
const MAX_SHAPES = 10_000;

export class Shapes {
  #byShape = new Map<string, Shape>();

  add(example: unknown): void {
    const shape = shapeOf(example);
    const entry = getOrCreate(this.#byShape, shape, () => ({ shape, count: 0, example }));
    entry.count++;
    if (this.#byShape.size <= MAX_SHAPES) return;
    const survivors = this.commonest(MAX_SHAPES / 2);
    this.#byShape = new Map(survivors.map((survivor) => [survivor.shape, survivor]));
  }

  commonest(count = SAMPLE_SIZE): Shape[] {
    return [...this.#byShape.values()]
      .sort((a, b) => b.count - a.count || (a.shape < b.shape ? -1 : 1))
      .slice(0, count);
  }
}

const TYPE_NAMES: Readonly<Record<string, string | undefined>> = {
  ObjectId: 'objectId',
  Binary: 'binData',
  boolean: 'bool',
};

function shapeOf(value: unknown): string {
  const type = bsonTypeOf(value) ?? typeof value;
  if (['string', 'number', 'bigint', 'Long', 'Int32', 'Double', 'Decimal128'].includes(type)) {
    const characters = [...String(value).slice(0, 2 * MAX_SHAPE_LENGTH)];
    return characters.slice(0, MAX_SHAPE_LENGTH).join('').replace(/[0-8]/g, '9');
  }
  if (Array.isArray(value)) return '<array>';
  return types.isDate(value) ? '<date>' : `<${TYPE_NAMES[type] ?? type}>`;
}
