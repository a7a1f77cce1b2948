/**
 * `sequencesOf` lists only the sequences that every document of a model has. Those in maps and in
 * embedded discriminators are found as a document is walked. An update query has no document to
 * walk, so this finds them in the schema.
 */
import { innerSchemaOf } from '../seams/schemas';
import type { AnyModel, AnySchema } from '../seams/types';
import { getOrCreate, hiddenField } from '../support/maps';
import { definitionsOf, withDiscriminators } from './definitions';
import type { Sequence } from './sequence';
import { bind, sequencesOf, type Declared } from './sequences';

const byListed = hiddenField<readonly Sequence[], readonly Sequence[]>();

/** Every sequence that a document of this model, or of one of its discriminators, may have. */
export function allSequencesOf(model: AnyModel): readonly Sequence[] {
  return model.discriminators
    ? withDiscriminators(model).flatMap(ownSequencesOf)
    : ownSequencesOf(model);
}

/** The same for the documents of exactly this model. A sequence in a map has `$*` in its path. */
export function ownSequencesOf(model: AnyModel): readonly Sequence[] {
  const listed = sequencesOf(model);
  return getOrCreate(byListed, listed, () => {
    const unlisted = declaredBeneath(model.schema, [], [model.schema])
      .map((declared) => bind(model, declared))
      .filter(({ path }) => !listed.some((sequence) => sequence.path === path));
    return [...listed, ...unlisted];
  });
}

/** `outer` has the schemas on the way here. A recursive schema is followed only once around. */
function declaredBeneath(parent: AnySchema, way: string[], outer: AnySchema[]): Declared[] {
  return Object.entries(parent.paths).flatMap(([path, type]) => {
    const child = path.includes('$*') ? undefined : innerSchemaOf(type);
    if (!child) return [];
    const containers = [...way, type.instance === 'Map' ? `${path}.$*` : path];
    return withDiscriminators(child).flatMap((schema) => [
      ...definitionsOf(schema).map((definition) => ({ definition, schema, containers })),
      ...(outer.includes(schema) ? [] : declaredBeneath(schema, containers, [...outer, schema])),
    ]);
  });
}
