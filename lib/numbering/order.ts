import { inputsOf, type Sequence } from '../schema/sequences';
import type { NumberedField } from './fields';

/** Whether the sequence's scope holds the other's field, as `$parent._id` may. */
export function dependsOn(sequence: Sequence, other: Sequence): boolean {
  return inputsOf(sequence).some((input) => input.path === other.path);
}

/** The fields' sequences in groups, each of which needs only the values of the groups before it. */
export function* inDependencyOrder(fields: readonly NumberedField[]): Generator<Set<Sequence>> {
  let open = [...new Set(fields.map(({ sequence }) => sequence))];
  while (open.length > 0) {
    const paths = new Set(open.map(({ path }) => path));
    const ready = open.filter(
      (sequence) => !inputsOf(sequence).some(({ path }) => paths.has(path)),
    );
    const group = new Set(ready.length > 0 ? ready : open);
    yield group;
    open = open.filter((sequence) => !group.has(sequence));
  }
}

/** These sequences, and those of `all` whose values they need. */
export function withDependencies(
  sequences: readonly Sequence[],
  all: readonly Sequence[],
): readonly Sequence[] {
  const wider = all.filter(
    (other) => sequences.includes(other) || sequences.some((one) => dependsOn(one, other)),
  );
  return wider.length === sequences.length ? sequences : withDependencies(wider, all);
}
