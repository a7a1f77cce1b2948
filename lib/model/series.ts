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

/** The other sequences that may draw from this one's counters, one for each place that values are stored. */
export function sharersOf(sequence: Sequence): Sequence[] {
  const seen = new Set([storageOf(sequence)]);
  return sequencesNamed(
    sequence.model.collection.conn,
    sequence.name,
    sequence.definition.counterCollection,
  )
    .filter((other) => shapeOf(other) === shapeOf(sequence))
    .filter((other) => !seen.has(storageOf(other)) && seen.add(storageOf(other)));
}

/** A sharer with the settings that the sequence has. Undefined if its periods differ, so that it has other counters. */
export function adaptedTo(sequence: Sequence, sharer: Sequence): Sequence | undefined {
  const adapted = sequence.adapt?.(sharer) ?? sharer;
  return adapted.definition.reset === sequence.definition.reset ? adapted : undefined;
}

/** Other scope paths give other counter keys. */
function shapeOf({ definition }: Sequence): string {
  return JSON.stringify(definition.scope.toSorted());
}

function storageOf(sequence: Sequence): string {
  return JSON.stringify([
    sequence.model.collection.collectionName,
    sequence.path,
    documentsOf(sequence),
  ]);
}

/** Selects the documents whose values this sequence reads. A discriminator may have another sequence on the same path. */
export function documentsOf(sequence: Sequence): Data {
  const { model, path, filter } = sequence;
  const base = baseModelOf(model) ?? model;
  if (Object.keys(filter).length > 0 || !base.discriminators) return filter;
  const readingOf = (owner: AnyModel): string => {
    const { name, definition } = sequencesOf(owner).find((one) => one.path === path) ?? sequence;
    const { scope, reset, dateField, numberField, periodField, options } = definition;
    return JSON.stringify([
      name,
      String(options.format),
      scope,
      reset,
      dateField,
      numberField,
      periodField,
    ]);
  };
  const differs = (owner: AnyModel): boolean => readingOf(owner) !== readingOf(base);
  if (differs(model)) return discriminatorFilterOf(model.schema);
  const others = Object.values(base.discriminators)
    .filter(differs)
    .flatMap(({ schema }) => Object.entries(discriminatorFilterOf(schema)));
  return others.length === 0 ? {} : { [others[0][0]]: { $nin: others.map(([, value]) => value) } };
}
