/**
 * The types that all seams share. A seam is a place where the plugin uses a private part of
 * Mongoose or its driver. All seams are in this folder, so a new Mongoose is checked against it.
 */
import type { Document, Model, mongo, Schema } from 'mongoose';
import { SequenceError } from '../errors';

/* eslint-disable @typescript-eslint/no-explicit-any -- private parts have no types to use */
export type Untyped = Record<PropertyKey, any>;
export type AnyModel = Model<any, any, any, any, any, any>;
export type AnySchema = Schema<any, any, any, any, any, any, any, any, any>;
export type AnyDocument = Document<any, any, any>;
export type Collection = mongo.Collection<any>;
/** Lets the caller use private members of an object. It does nothing at run time. */
export const untyped = (value: any): Untyped => value;
/* eslint-enable @typescript-eslint/no-explicit-any */

/**
 * Makes the error for a private part that this version of Mongoose no longer has. `owner` is a
 * model or a schema, whose `base` gives the version.
 */
export function changedInMongoose(owner: object, part: string): SequenceError {
  return new SequenceError(
    'UNSUPPORTED',
    `Mongoose ${untyped(owner).base.version} has changed ${part}, which numbering relies on. ` +
      'Upgrade mongoose-nextval, or use an earlier Mongoose.',
  );
}
