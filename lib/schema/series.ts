import type { Connection } from 'mongoose';
import { sequencesOf, type Sequence } from './sequences';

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

/** The other sequences that draw from this one's counters, one for each place that values are stored. */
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

/** Other scope paths or periods give other counter keys. */
function shapeOf({ definition }: Sequence): string {
  return JSON.stringify([definition.scope.toSorted(), definition.reset]);
}

function storageOf({ model, path, filter }: Sequence): string {
  return JSON.stringify([model.collection.collectionName, path, filter]);
}
