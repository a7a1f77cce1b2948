import { types } from 'node:util';
import { bsonTypeOf } from '../support/data';
import { getOrCreate } from '../support/maps';
import { SAMPLE_SIZE } from './survey';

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

/** Random text has a shape for each value. Beyond this many, the rarest are forgotten. */
const MAX_SHAPES = 10_000;

export class Shapes {
  #byShape = new Map<string, Shape>();

  add(example: unknown): void {
    const shape = shapeOf(example);
    getOrCreate(this.#byShape, shape, () => ({ shape, count: 0, example })).count++;
    if (this.#byShape.size > MAX_SHAPES)
      this.#byShape = new Map(this.commonest(MAX_SHAPES / 2).map((one) => [one.shape, one]));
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
