import type { Document, Model, mongo, Schema } from 'mongoose';
import { SequenceError } from '../errors';

/* eslint-disable @typescript-eslint/no-explicit-any -- private parts have no types to use */
export type Untyped = Record<PropertyKey, any>;
export type AnyModel = Model<any, any, any, any, any, any>;
export type AnySchema = Schema<any, any, any, any, any, any, any, any, any>;
export type AnyDocument = Document<any, any, any>;
export type Collection = mongo.Collection<any>;
export const untyped = (value: any): Untyped => value;
/* eslint-enable @typescript-eslint/no-explicit-any */

/** A private part that numbering needs is gone. */
export function changedInMongoose(owner: object, part: string): SequenceError {
  return new SequenceError(
    'UNSUPPORTED',
    `Mongoose ${untyped(owner).base.version} has changed ${part}, which numbering relies on. ` +
      'Upgrade mongoose-nextval, or use an earlier Mongoose.',
  );
}
