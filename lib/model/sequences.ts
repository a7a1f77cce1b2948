import type { Definition } from '../options/options';
import { baseModelOf, discriminatorFilterOf, subdocumentSchemaOf } from '../seams/schemas';
import { untyped, type AnyModel, type AnySchema, type Untyped } from '../seams/types';
import type { Data } from '../support/data';
import { getOrCreate, hiddenField } from '../support/maps';
import { definitionsOf, numberedPathsOf, withDiscriminators } from './definitions';
import { locate } from './locate';
import { inStages } from './order';
import { readPathAt } from './read-paths';
import type { ReadPath, WrittenPath, Sequence } from './sequence';

/** A definition, the schema that it is declared on, and the subdocument paths that lead there. */
export interface Declared {
  readonly definition: Definition;
  readonly schema: AnySchema;
  readonly containers: readonly string[];
}

// Kept on the model, where its subclasses and the command line's copy of this package find them.
const DECLARED = Symbol.for('mongoose-nextval.declared');
const BOUND = Symbol('sequences');

/** Fixes a model's sequences. A plugin that is applied to its schema later adds none. */
export function recordSequences(model: AnyModel): void {
  Object.assign(model, { [DECLARED]: declaredIn(model.schema, [], []) });
}

export function isSetUp(model: AnyModel): boolean {
  return DECLARED in model;
}

function declaredIn(schema: AnySchema, containers: string[], outer: AnySchema[]): Declared[] {
  // A recursive schema has no end to walk to.
  if (outer.includes(schema)) return [];
  const inner = Object.entries(schema.paths).flatMap(([path, type]) => {
    const child = subdocumentSchemaOf(type);
    return child ? declaredIn(child, [...containers, path], [...outer, schema]) : [];
  });
  return [
    ...definitionsOf(schema).map((definition) => ({ definition, schema, containers })),
    ...inner,
  ];
}

/** A model's sequences, those declared on its child schemas too. */
export function sequencesOf(model: AnyModel): readonly Sequence[] {
  const { [BOUND]: bound, [DECLARED]: declared, collection }: Untyped = model;
  if (!declared) return [];
  // A subclass inherits what is bound, and useConnection() moves a model.
  if (bound?.model === model && bound.collection === collection && bound.declared === declared)
    return bound.sequences;
  const sequences = inStages(
    (declared as Declared[])
      .map((one) => bind(model, one))
      .filter(({ path }, index, all) => all.findIndex((other) => other.path === path) === index),
  );
  untyped(model)[BOUND] = { model, collection, declared, sequences };
  return sequences;
}

export function bind(model: AnyModel, { definition, ...declared }: Declared): Sequence {
  const location = locate(declared.schema, definition.field);
  const containers = [...declared.containers, ...location.containers];
  const path = [...containers, location.path].join('.');
  const readPath = (name: string): ReadPath =>
    readPathAt(name, model.schema, location.schema, containers.join('.'));
  const writtenPath = (name: string | undefined): WrittenPath | undefined => {
    const leaf = name && locate(declared.schema, name).path;
    if (!leaf) return undefined;
    const type = location.schema.paths[leaf];
    return { path: [...containers, leaf].join('.'), leaf: leaf.split('.'), type };
  };
  // A discriminator shares its base's sequence, or else has one for its own documents.
  const base = baseModelOf(model);
  const isInherited =
    base &&
    sequencesOf(base).some(
      (other) => other.path === path && other.definition.name === definition.name,
    );
  const { field, numberField, periodField } = definition;
  const [own, numberPath, periodPath] = [field, numberField, periodField].map(writtenPath);
  const scope = definition.scope.map(readPath);
  const date = definition.dateField === undefined ? undefined : readPath(definition.dateField);
  const { counterCollection, steps, gapless } = definition;
  return {
    definition,
    name: definition.name ?? `${model.collection.collectionName}.${path}`,
    model,
    // Tenant plugins put a wrapper in `model.db`.
    connection: model.collection.conn,
    path,
    containers: containers.map((container) => container.split('.')),
    leaf: own!.leaf,
    numberPath,
    periodPath,
    writtenPaths: [own, numberPath, periodPath].filter((one) => one !== undefined),
    scope,
    date,
    readPaths: date ? [...scope, date] : scope,
    filter: isInherited ? {} : discriminatorFilterOf(model.schema),
    stage: 0,
    queuePrefix: ['', counterCollection, Object.values(steps), Boolean(gapless), ''].join('\0'),
  };
}

/** Whether plain data belongs to this discriminator's schema. */
export function isOfKind(data: object, schema: AnySchema): boolean {
  const [[key, value]] = Object.entries(discriminatorFilterOf(schema));
  return String((data as Data)[key]) === String(value);
}

/** The model that plain data belongs to, by its discriminator key. */
export function modelForData(model: AnyModel, data: Data): AnyModel {
  if (!model.discriminators) return model;
  return Object.values(model.discriminators).find(({ schema }) => isOfKind(data, schema)) ?? model;
}

/** The sequences of a model and of its discriminators: all that a write through it can meet. */
export function sequencesOfFamily(model: AnyModel): Sequence[] {
  return withDiscriminators(model).flatMap((one) => sequencesOf(one));
}

/** The name to give in an error about a whole call. */
export function sequenceNameOf(model: AnyModel): string {
  return sequencesOfFamily(model)[0]?.name ?? model.modelName;
}

const numberedPaths = hiddenField<readonly Sequence[], string[]>();

/** Whether this top-level path has a number in it, in the model or in one of its discriminators. */
export function hasNumberIn(model: AnyModel, path: string): boolean {
  return withDiscriminators(model).some((one) =>
    getOrCreate(numberedPaths, sequencesOf(one), () => numberedPathsOf(one.schema)).includes(path),
  );
}
