import type { Sequence } from '../schema/sequences';
import type { CounterId } from '../sequence/scope';
import { getOrCreate } from '../support/batches';
import { hiddenField } from '../support/hidden-field';
import type { Counter, CounterSource } from './counter';
import { counterKey } from './key';
import { counterModel } from './model';
import { createSource } from './source';

const sources = hiddenField<Sequence, CounterSource>();

export function sourceOf(sequence: Sequence): CounterSource {
  return getOrCreate(sources, sequence, () => {
    const { connection, definition, name } = sequence;
    const model = counterModel(connection, definition.counterCollection);
    const { reset, yearStart, timeZone } = definition;
    const settings = definition.settings && (reset ? `${reset} ${yearStart} ${timeZone}` : 'never');
    return createSource(name, model, definition, () => sequence, settings);
  });
}

export function keyOf({ name, definition }: Sequence, id: CounterId): string {
  return counterKey(name, definition.scope, id);
}

export function counterOf(sequence: Sequence, id: CounterId): Counter {
  return { source: sourceOf(sequence), id, key: keyOf(sequence, id) };
}
