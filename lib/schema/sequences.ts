import type { Connection, mongo } from 'mongoose';
import { nativeCollection } from '../seams/collections';
import { baseModelOf, discriminatorFilterOf, subdocumentSchemaOf } from '../seams/schemas';
import { untyped, type AnyModel, type AnySchema, type Collection } from '../seams/types';
import type { Definition } from '../sequence/options';
import type { Data } from '../support/data';
import type { Segments } from '../support/paths';
import { definitionsOf } from './definitions';
import { inputAt, type Input } from './inputs';
import { locate } from './locate';

/** A definition, bound to one model and its connection. */
export interface Sequence {
  readonly definition: Definition;
  readonly name: string;
  readonly model: AnyModel;
  readonly connection: Connection;
  /** The field from the top-level document, without array positions. */
  readonly path: string;
  /** The subdocuments on the way to the field, each relative to the one before. */
  readonly containers: readonly Segments[];
  /** The field within the document or subdocument that has it. */
  readonly leaf: Segments;
  readonly numberPath?: Output;
  readonly periodPath?: Output;
  readonly scope: readonly Input[];
  readonly date?: Input;
  /** Selects the sequence's documents, where it belongs to one discriminator. */
  readonly filter: Data;
  /** Where `definition` has one scope's `settings` applied: the sequence as it is declared. */
  readonly declared?: Sequence;
}

/** A path that numbering fills. */
export type Output = Pick<Sequence, 'path' | 'leaf'>;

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
  untyped(model)[DECLARED] = declaredIn(model.schema, [], []);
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
  const bound = untyped(model)[BOUND];
  // A subclass inherits what is bound, and useConnection() moves a model.
  if (bound?.model === model && bound.collection === model.collection) return bound.sequences;
  const declared: Declared[] = untyped(model)[DECLARED] ?? [];
  const sequences = declared
    .map((one) => bind(model, one))
    .filter(({ path }, index, all) => all.findIndex((other) => other.path === path) === index);
  if (isSetUp(model)) untyped(model)[BOUND] = { model, collection: model.collection, sequences };
  return sequences;
}

export function bind(model: AnyModel, { definition, ...declared }: Declared): Sequence {
  const location = locate(declared.schema, definition.field);
  const containers = [...declared.containers, ...location.containers];
  const path = [...containers, location.path].join('.');
  const input = (name: string): Input =>
    inputAt(name, model.schema, location.schema, containers.join('.'));
  const output = (name: string | undefined): Output | undefined => {
    const leaf = name && locate(declared.schema, name).path;
    return leaf ? { path: [...containers, leaf].join('.'), leaf: leaf.split('.') } : undefined;
  };
  // A discriminator shares its base's sequence, or else has one for its own documents.
  const base = baseModelOf(model);
  const isInherited =
    base &&
    sequencesOf(base).some(
      (other) => other.path === path && other.definition.name === definition.name,
    );
  return {
    definition,
    name: definition.name ?? `${model.collection.collectionName}.${path}`,
    model,
    // Tenant plugins put a wrapper in `model.db`.
    connection: model.collection.conn,
    path,
    containers: containers.map((container) => container.split('.')),
    leaf: location.path.split('.'),
    numberPath: output(definition.numberField),
    periodPath: output(definition.periodField),
    scope: definition.scope.map(input),
    date: definition.dateField === undefined ? undefined : input(definition.dateField),
    filter: isInherited ? {} : discriminatorFilterOf(model.schema),
  };
}

export function collectionOf({ connection, model }: Sequence): Collection {
  return nativeCollection(connection, model.collection.collectionName);
}

/** The schema's collation, unless it compares text exactly. */
export function collationOf({ model }: Sequence): mongo.CollationOptions | undefined {
  const collation = model.schema.get('collation');
  return collation?.locale === 'simple' ? undefined : (collation ?? undefined);
}

/** The field, and then `numberField` and `periodField`. */
export function outputsOf(sequence: Sequence): readonly Output[] {
  return [sequence, sequence.numberPath, sequence.periodPath].filter(
    (output) => output !== undefined,
  );
}

export function inputsOf({ scope, date }: Sequence): readonly Input[] {
  return date ? [...scope, date] : scope;
}

/** Whether plain data belongs to this discriminator's schema. */
export function isOfKind(data: object, schema: AnySchema): boolean {
  const [[key, value]] = Object.entries(discriminatorFilterOf(schema));
  return String(untyped(data)[key]) === String(value);
}

/** The model that plain data belongs to, by its discriminator key. */
export function modelForData(model: AnyModel, data: Data): AnyModel {
  const kinds = Object.values(model.discriminators ?? {});
  return kinds.find(({ schema }) => isOfKind(data, schema)) ?? model;
}

/** The sequences of a model and of its discriminators: all that a write through it can meet. */
export function sequencesOfFamily(model: AnyModel): Sequence[] {
  return [model, ...Object.values(model.discriminators ?? {})].flatMap((one) => sequencesOf(one));
}
