import type { Connection, mongo, SchemaType } from 'mongoose';
import type { Definition } from '../options/options';
import { nativeCollection } from '../seams/collections';
import type { AnyModel, Collection } from '../seams/types';
import type { Data } from '../support/data';
import type { Segments } from '../support/paths';

/** A definition, bound to one model and its connection. */
export interface Sequence {
  readonly definition: Definition;
  readonly name: string;
  readonly model: AnyModel;
  readonly connection: Connection;
  /** The field from the top-level document, without array positions, and with `$*` for the key of a `Map`. */
  readonly path: string;
  /** The subdocuments on the way to the field, each relative to the one before. */
  readonly containers: readonly Segments[];
  /** The field within the document or subdocument that has it. */
  readonly leaf: Segments;
  readonly numberPath?: WrittenPath;
  readonly periodPath?: WrittenPath;
  readonly scope: readonly ReadPath[];
  readonly date?: ReadPath;
  /** The field, and then `numberField` and `periodField`. They are one value. */
  readonly writtenPaths: readonly WrittenPath[];
  /** The scope's paths, and then the date's. */
  readonly readPaths: readonly ReadPath[];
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
export interface WrittenPath extends Pick<Sequence, 'path' | 'leaf'> {
  readonly type: SchemaType;
}

/** A path that numbering reads: one of `scope`, or `dateField`. */
export interface ReadPath {
  /** As written in the options. */
  readonly name: string;
  /** Whether it is read from the top-level document, and not from a subdocument. */
  readonly inRoot: boolean;
  /** From the document that it is read from. */
  readonly segments: Segments;
  /** From the top-level document, without array positions. */
  readonly path: string;
  readonly type?: SchemaType;
}

/** In a path, this stands for every key of a `Map`, as it does in Mongoose's schemas. */
export const ANY_KEY = '$*';

/** Whether a path leads through a `Map`. The server can't filter by such a path. */
export function isInMap({ path }: { readonly path: string }): boolean {
  return path.includes(`.${ANY_KEY}`);
}

/** Whether each scope's `settings` are still to be applied. */
export function hasSettings({ definition, declared }: Sequence): boolean {
  return definition.settings !== undefined && !declared;
}

/** The same for all scopes, whatever their `settings`. So are `step`, `end` and the place of the counters. */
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
