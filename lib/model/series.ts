/**
 * Finds all the places where the numbers of one series are stored.
 *
 * Sequences with the same `name` draw from the same counters. If invoices and credit notes share a
 * name, seeding must read both collections, or it would issue a number again. Each of the two is
 * called a sharer of the other.
 */
import type { Connection } from 'mongoose';
import { baseModelOf, discriminatorFilterOf } from '../seams/schemas';
import type { AnyModel } from '../seams/types';
import type { Data } from '../support/data';
import { type Sequence } from './sequence';
import { sequencesOf } from './sequences';

/** The sequences of this name on the connection's models. */
export function sequencesNamed(
  connection: Connection,
  name: string,
  counterCollection: string,
): Sequence[] {
  return Object.values(connection.models)
    .flatMap((model) => sequencesOf(model))
    .filter(
      (sequence) =>
        sequence.name === name && sequence.definition.counterCollection === counterCollection,
    );
}

/**
 * The other sequences that may draw from this one's counters. If several store their values in the
 * same place, only the first is listed.
 */
export function sharersOf(sequence: Sequence): Sequence[] {
  const { model, name, definition } = sequence;
  const places = new Set([storagePlaceOf(sequence)]);
  const sharers: Sequence[] = [];
  for (const other of sequencesNamed(model.collection.conn, name, definition.counterCollection)) {
    // A sequence with other scope paths has other counter keys.
    if (scopePathsOf(other) !== scopePathsOf(sequence)) continue;
    const place = storagePlaceOf(other);
    if (places.has(place)) continue;
    places.add(place);
    sharers.push(other);
  }
  return sharers;
}

/**
 * Applies the sequence's settings to a sharer. Returns undefined if the sharer then resets at other
 * times, because its counters are not the same ones.
 */
export function adaptedTo(sequence: Sequence, sharer: Sequence): Sequence | undefined {
  const adapted = sequence.adapt?.(sharer) ?? sharer;
  return adapted.definition.reset === sequence.definition.reset ? adapted : undefined;
}

/** The scope paths, as text that can be compared. */
function scopePathsOf({ definition }: Sequence): string {
  return JSON.stringify(definition.scope.toSorted());
}

/** The collection, path and documents that hold the values, as text that can be compared. */
function storagePlaceOf(sequence: Sequence): string {
  return JSON.stringify([
    sequence.model.collection.collectionName,
    sequence.path,
    documentFilterOf(sequence),
  ]);
}

/**
 * A filter for the documents that hold this sequence's values. That is not always the whole
 * collection, because a discriminator may number the same path in another way.
 *
 * Suppose that the discriminator Credit has another format than its base model. Credit's sequence
 * then gets `{ __t: 'Credit' }`, and the base's gets `{ __t: { $nin: ['Credit'] } }`. If all the
 * discriminators number the path as the base does, the filter is `{}`.
 */
export function documentFilterOf(sequence: Sequence): Data {
  const { model, filter } = sequence;
  const base = baseModelOf(model) ?? model;
  if (Object.keys(filter).length > 0 || !base.discriminators) return filter;

  const differsFromBase = (other: AnyModel): boolean =>
    numberingIn(other, sequence) !== numberingIn(base, sequence);
  if (differsFromBase(model)) return discriminatorFilterOf(model.schema);

  const excluded = Object.values(base.discriminators)
    .filter(differsFromBase)
    .flatMap(({ schema }) => Object.entries(discriminatorFilterOf(schema)));
  if (excluded.length === 0) return {};
  const [discriminatorKey] = excluded[0];
  return { [discriminatorKey]: { $nin: excluded.map(([, value]) => value) } };
}

/**
 * The options that decide how this model's values at the sequence's path are read, as text that can
 * be compared.
 */
function numberingIn(model: AnyModel, sequence: Sequence): string {
  const { name, definition } =
    sequencesOf(model).find(({ path }) => path === sequence.path) ?? sequence;
  const { scope, reset, dateField, numberField, periodField, options } = definition;
  const format = String(options.format);
  return JSON.stringify([name, format, scope, reset, dateField, numberField, periodField]);
}
