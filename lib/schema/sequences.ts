import type { Connection, mongo, SchemaType } from 'mongoose';
import { nativeCollection } from '../seams/collections';
import { baseModelOf, discriminatorFilterOf, subdocumentSchemaOf } from '../seams/schemas';
import {
  untyped,
  type AnyModel,
  type AnySchema,
  type Collection,
  type Untyped,
} from '../seams/types';
import type { Definition } from '../sequence/options';
import { getOrCreate } from '../support/batches';
import type { Data } from '../support/data';
import { hiddenField } from '../support/hidden-field';
import type { Segments } from '../support/paths';
import { definitionsOf, numberedPathsOf } from './definitions';
import { inputAt, type Input } from './inputs';
import { locate } from './locate';
import { inStages } from './order';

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
  /** The field, and then `numberField` and `periodField`. They are one value. */
  readonly outputs: readonly Output[];
  /** The scope's paths, and then the date's. */
  readonly inputs: readonly Input[];
  /** Sequences are numbered in this order, since one may read another's value. */
  readonly stage: number;

  /** Equal for sequences whose requests one increment can serve. */
  readonly queuePrefix: string;
  /** What a stored counter must hold beside `last`. Without it, the counter is seeded again. */
  readonly mark?: { readonly settings: string };
  /** Selects the sequence's documents, where it belongs to one discriminator. */
  readonly filter: Data;
  /** Where `definition` has one scope's `settings` applied: the sequence as it is declared. */
  readonly declared?: Sequence;
  /** Where the format can't tell its periods apart: the sequence with the longer periods that its counters have. */
  readonly series?: Sequence;
  /** It is another's `series`, so `periodField` holds shorter periods than its own. */
  readonly isSeries?: boolean;
  /** For `Counter.increment`, which has no documents: the model's sequence of the same name. */
  readonly seededFrom?: Sequence;
  /** Gives a sequence of the same name the settings that this one has. */
  readonly adapt?: (sharer: Sequence) => Sequence;
}

/** A path that numbering fills. */
export interface Output extends Pick<Sequence, 'path' | 'leaf'> {
  readonly type: SchemaType;
}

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
  const input = (name: string): Input =>
    inputAt(name, model.schema, location.schema, containers.join('.'));
  const output = (name: string | undefined): Output | undefined => {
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
  const [own, numberPath, periodPath] = [field, numberField, periodField].map(output);
  const scope = definition.scope.map(input);
  const date = definition.dateField === undefined ? undefined : input(definition.dateField);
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
    outputs: [own, numberPath, periodPath].filter((one) => one !== undefined),
    scope,
    date,
    inputs: date ? [...scope, date] : scope,
    filter: isInherited ? {} : discriminatorFilterOf(model.schema),
    stage: 0,
    queuePrefix: ['', counterCollection, Object.values(steps), Boolean(gapless), ''].join('\0'),
  };
}

/** Whether each scope's `settings` are still to be applied. */
export function hasSettings({ definition, declared }: Sequence): boolean {
  return definition.settings !== undefined && !declared;
}

/** The same for all scopes, whatever their `settings`. So are the steps and the place of the counters. */
export function declaredOf(sequence: Sequence): Sequence {
  return sequence.declared ?? sequence;
}

export function collectionOf({ connection, model }: Sequence): Collection {
  return nativeCollection(connection, model.collection.collectionName);
}

/** The schema's collation, unless it compares text exactly. */
export function collationOf({ model }: Sequence): mongo.CollationOptions | undefined {
  const collation = model.schema.get('collation');
  return collation?.locale === 'simple' ? undefined : (collation ?? undefined);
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
  return [model, ...Object.values(model.discriminators ?? {})].flatMap((one) => sequencesOf(one));
}

const numberedPaths = hiddenField<readonly Sequence[], string[]>();

/** Whether this top-level path has a number in it, in the model or in one of its discriminators. */
export function hasNumberIn(model: AnyModel, path: string): boolean {
  return [model, ...Object.values(model.discriminators ?? {})].some((one) =>
    getOrCreate(numberedPaths, sequencesOf(one), () => numberedPathsOf(one.schema)).includes(path),
  );
}
