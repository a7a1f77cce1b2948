/**
 * Decides the order in which a model's sequences are numbered.
 *
 * One sequence may need another's value. If lines are numbered with the scope '$parent._id', and
 * the order's `_id` is a sequence too, the order must get its number first. So the order's sequence
 * has stage 0, and the lines' has stage 1.
 */
import type { Sequence } from './sequence';

/** Whether one of the sequence's read paths is written by the other sequence. */
export function dependsOn(sequence: Sequence, other: Sequence): boolean {
  return sequence.readPaths.some((readPath) =>
    other.writtenPaths.some(({ path }) => path === readPath.path),
  );
}

/** Sets the `stage` of each sequence, and returns them in the order in which they were given. */
export function inStages(sequences: readonly Sequence[]): Sequence[] {
  const stages = new Map<Sequence, number>();

  // `waiting` holds the sequences that wait for this one. Skipping them breaks a cycle.
  function stageOf(sequence: Sequence, waiting: readonly Sequence[]): number {
    let stage = 0;
    for (const other of sequences) {
      if (other === sequence || waiting.includes(other)) continue;
      if (!dependsOn(sequence, other) && !whenMayRead(sequence, other, sequences)) continue;
      const otherStage = stages.get(other) ?? stageOf(other, [...waiting, sequence]);
      stage = Math.max(stage, otherStage + 1);
    }
    return stage;
  }

  return sequences.map((sequence) => {
    const stage = stageOf(sequence, []);
    stages.set(sequence, stage);
    return Object.assign(sequence, { stage });
  });
}

/**
 * Whether the sequence's `when` function may read the other's value. There is no way to see what a
 * function reads, so this assumes that it reads each sequence that was declared earlier in the same
 * document, unless that one needs this one's value.
 */
function whenMayRead(sequence: Sequence, other: Sequence, all: readonly Sequence[]): boolean {
  return (
    sequence.definition.when !== undefined &&
    all.indexOf(other) < all.indexOf(sequence) &&
    String(other.containers) === String(sequence.containers) &&
    !withDependencies(other, all).includes(sequence)
  );
}

/** The sequence, and those of `all` whose values it needs, directly or through others. */
export function withDependencies(sequence: Sequence, all: readonly Sequence[]): Sequence[] {
  const needed = new Set([sequence]);
  // The loop also visits what it adds to the set.
  for (const dependent of needed) {
    for (const other of all) {
      if (dependsOn(dependent, other)) needed.add(other);
    }
  }
  return all.filter((candidate) => needed.has(candidate));
}
