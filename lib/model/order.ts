/** The order in which a model's sequences are numbered. */
import type { Sequence } from './sequence';

/** Whether the sequence counts by the other's value, as with `$parent._id` or a `periodField`. */
export function dependsOn(sequence: Sequence, other: Sequence): boolean {
  return sequence.readPaths.some((readPath) =>
    other.writtenPaths.some(({ path }) => path === readPath.path),
  );
}

/** Gives each its stage: after those that it counts by, and after the earlier ones that its `when` may read. */
export function inStages(sequences: readonly Sequence[]): Sequence[] {
  const mayRead = (sequence: Sequence, other: Sequence): boolean =>
    sequence.definition.when !== undefined &&
    sequences.indexOf(other) < sequences.indexOf(sequence) &&
    String(other.containers) === String(sequence.containers) &&
    !withDependencies(other, sequences).includes(sequence);
  const stageOf = (sequence: Sequence, later: readonly Sequence[]): number => {
    const earlier = sequences.filter(
      (other) =>
        other !== sequence &&
        !later.includes(other) &&
        (dependsOn(sequence, other) || mayRead(sequence, other)),
    );
    return Math.max(
      0,
      ...earlier
        .map((other) => stages.get(other) ?? stageOf(other, [...later, sequence]))
        .map((stage) => stage + 1),
    );
  };
  const stages = new Map<Sequence, number>();
  for (const sequence of sequences) stages.set(sequence, stageOf(sequence, []));
  return sequences.map((sequence) => Object.assign(sequence, { stage: stages.get(sequence)! }));
}

/** The sequence, and those of `all` whose values it needs. */
export function withDependencies(sequence: Sequence, all: readonly Sequence[]): Sequence[] {
  const needed = new Set([sequence]);
  for (const one of needed) for (const other of all) if (dependsOn(one, other)) needed.add(other);
  return all.filter((one) => needed.has(one));
}
