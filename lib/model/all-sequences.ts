/**
 * Lists every sequence that a model's documents may have, by looking at the schema alone.
 *
 * `sequencesOf` leaves out the sequences in maps and in embedded discriminators, because numbering
 * finds those as it goes through a document. An update query has no document to go through, so it
 * needs the longer list that this file gives.
 */
import { innerSchemaOf } from '../seams/schemas';
import type { AnyModel, AnySchema } from '../seams/types';
import { getOrCreate, hiddenField } from '../support/maps';
import { definitionsOf, withDiscriminators } from './definitions';
import { ANY_KEY, type Sequence } from './sequence';
import { bind, sequencesOf, type Declared } from './sequences';

/**
 * Remembers the result of `ownSequencesOf`. The key is the array that `sequencesOf` returned, so
 * the result is computed again whenever the model's sequences are bound again.
 */
const byListed = hiddenField<readonly Sequence[], readonly Sequence[]>();

/** Every sequence that a document of this model, or of one of its discriminators, may have. */
export function allSequencesOf(model: AnyModel): readonly Sequence[] {
  return model.discriminators
    ? withDiscriminators(model).flatMap(ownSequencesOf)
    : ownSequencesOf(model);
}

/**
 * Every sequence that a document of exactly this model may have, without those of its
 * discriminators. A sequence in a map has `$*` in its path.
 */
export function ownSequencesOf(model: AnyModel): readonly Sequence[] {
  const listed = sequencesOf(model);
  return getOrCreate(byListed, listed, () => {
    const unlisted = declaredBeneath(model.schema, [], [model.schema])
      .map((declared) => bind(model, declared))
      .filter(({ path }) => !listed.some((sequence) => sequence.path === path));
    return [...listed, ...unlisted];
  });
}

/**
 * Finds the definitions on all the schemas that `parent` embeds. `way` holds the subdocument paths
 * that lead to `parent`, and `outer` holds their schemas, so that a recursive schema is followed
 * only until it has come round again.
 */
function declaredBeneath(parent: AnySchema, way: string[], outer: AnySchema[]): Declared[] {
  const found: Declared[] = [];
  for (const [path, type] of Object.entries(parent.paths)) {
    // Mongoose lists a map twice, as "prices" and as "prices.$*". The first is enough.
    if (path.includes(ANY_KEY)) continue;
    const child = innerSchemaOf(type);
    if (!child) continue;

    const containers = [...way, type.instance === 'Map' ? `${path}.${ANY_KEY}` : path];
    for (const schema of withDiscriminators(child)) {
      for (const definition of definitionsOf(schema))
        found.push({ definition, schema, containers });
      if (outer.filter((other) => other === schema).length > 1) continue;
      found.push(...declaredBeneath(schema, containers, [...outer, schema]));
    }
  }
  return found;
}
