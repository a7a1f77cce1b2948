/**
 * Turns the definitions on a schema into the sequences of a model.
 *
 * The definitions are recorded when the model is compiled. They are bound to the model on first
 * use, and again whenever its collection changes.
 */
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

// The definitions are stored on the model itself, so that its subclasses inherit them. The key is
// a global symbol, so that the command line's copy of this package finds them too.
const DECLARED = Symbol.for('mongoose-nextval.declared');
const BOUND = Symbol('sequences');

/** Records the definitions that the model has now. A plugin that is applied later adds none. */
export function recordSequences(model: AnyModel): void {
  Object.assign(model, { [DECLARED]: declaredIn(model.schema, [], []) });
}

/** Whether the plugin saw this model being compiled, and so intercepts its writes. */
export function isSetUp(model: AnyModel): boolean {
  return DECLARED in model;
}

/**
 * Finds the definitions on a schema and on its subdocuments. `outer` holds the schemas on the way.
 */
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

/** A model's sequences, including those that are declared on its subdocuments. */
export function sequencesOf(model: AnyModel): readonly Sequence[] {
  const { [BOUND]: bound, [DECLARED]: declared, collection }: Untyped = model;
  if (!declared) return [];
  // The remembered list may not be this model's: a subclass inherits its parent's, and
  // useConnection() gives a model another collection.
  const isCurrent =
    bound?.model === model && bound.collection === collection && bound.declared === declared;
  if (isCurrent) return bound.sequences;

  const sequences = inStages(bindAll(model, declared));
  untyped(model)[BOUND] = { model, collection, declared, sequences };
  return sequences;
}

/** If a path has two definitions, the first counts, which is that of the outer schema. */
function bindAll(model: AnyModel, declarations: readonly Declared[]): Sequence[] {
  const byPath = new Map<string, Sequence>();
  for (const declared of declarations) {
    const sequence = bind(model, declared);
    if (!byPath.has(sequence.path)) byPath.set(sequence.path, sequence);
  }
  return [...byPath.values()];
}

/** Makes the sequence that a definition stands for in this model. */
export function bind(model: AnyModel, { definition, ...declared }: Declared): Sequence {
  const location = locate(declared.schema, definition.field);
  const containers = [...declared.containers, ...location.containers];
  const path = [...containers, location.path].join('.');
  const readPath = (name: string): ReadPath =>
    readPathAt(name, model.schema, location.schema, containers.join('.'));
  const writtenPath = (name: string): WrittenPath => {
    const leaf = locate(declared.schema, name).path;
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
  const fieldPath = writtenPath(field);
  const numberPath = numberField ? writtenPath(numberField) : undefined;
  const periodPath = periodField ? writtenPath(periodField) : undefined;
  const scope = definition.scope.map(readPath);
  const date = definition.dateField === undefined ? undefined : readPath(definition.dateField);
  const { counterCollection, steps, gapless } = definition;
  return {
    definition,
    name: definition.name ?? `${model.collection.collectionName}.${path}`,
    model,
    // `model.db` won't do, because multi-tenant plugins put a wrapper there.
    connection: model.collection.conn,
    path,
    containers: containers.map((container) => container.split('.')),
    leaf: fieldPath.leaf,
    numberPath,
    periodPath,
    writtenPaths: [fieldPath, numberPath, periodPath].filter((written) => written !== undefined),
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
  return withDiscriminators(model).flatMap((member) => sequencesOf(member));
}

/** The name to give in an error about a whole call. */
export function sequenceNameOf(model: AnyModel): string {
  return sequencesOfFamily(model)[0]?.name ?? model.modelName;
}

const numberedPaths = hiddenField<readonly Sequence[], string[]>();

/**
 * Whether this top-level path holds a written path of the model or of one of its discriminators.
 */
export function hasNumberIn(model: AnyModel, path: string): boolean {
  return withDiscriminators(model).some((member) =>
    getOrCreate(numberedPaths, sequencesOf(member), () => numberedPathsOf(member.schema)).includes(
      path,
    ),
  );
}
