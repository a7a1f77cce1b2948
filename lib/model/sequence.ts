/**
 * The `Sequence` type, which nearly every other file works with.
 *
 * `schema.plugin()` turns its options into a definition, which knows no model. When a model is
 * compiled, each definition on its schema becomes a sequence: it gains a collection, a connection,
 * and paths that start at the top-level document.
 */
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
  /**
   * The path of the field from the top-level document, such as 'lines.number'. It has no array
   * positions, and `$*` stands for the key of a `Map`.
   */
  readonly path: string;
  /** The subdocuments on the way to the field, each relative to the one before. */
  readonly containers: readonly Segments[];
  /** The path of the field within the document or subdocument that has it. */
  readonly leaf: Segments;
  /** The path that `numberField` names. */
  readonly numberPath?: WrittenPath;
  /** The path that `periodField` names. */
  readonly periodPath?: WrittenPath;
  readonly scope: readonly ReadPath[];
  /** The path that `dateField` names. */
  readonly date?: ReadPath;
  /** The field, followed by its companion paths. Together they hold one value. */
  readonly writtenPaths: readonly WrittenPath[];
  /** The scope paths, followed by `dateField`. */
  readonly readPaths: readonly ReadPath[];
  /** A lower stage is numbered first, because one sequence may read another's value. */
  readonly stage: number;

  /**
   * The options that affect an increment, such as `step` and `counterCollection`, as text. It is
   * part of the key of a counter's queue, so that requests with different options never share an
   * increment.
   */
  readonly queuePrefix: string;
  /**
   * Says which `settings` this copy of the sequence has. The stored counter must have the same
   * mark, or else it is seeded again.
   */
  readonly mark?: { readonly settings: string };
  /**
   * Selects a discriminator's documents, such as `{ __t: 'Credit' }`, if the sequence is the
   * discriminator's own. It is empty if the model is no discriminator, or inherits the sequence
   * from its base. To read the stored numbers, use `documentFilterOf`.
   */
  readonly filter: Data;
  /**
   * The sequence as the schema declares it. It is set only on a copy that has the `settings` of one
   * scope applied.
   */
  readonly declared?: Sequence;
  /**
   * The copy of this sequence that chooses the counter, if a scope's format can't tell its periods
   * apart. The copy resets less often, or never. For example, with `reset: 'year'`, a tenant's
   * format `A-{seq}` would repeat `A-1` each year. That tenant's `withLongerPeriods` therefore has
   * no `reset`.
   */
  readonly withLongerPeriods?: Sequence;
  /**
   * Whether this is the `withLongerPeriods` of another sequence. If so, `periodField` holds
   * shorter periods than this one's.
   */
  readonly hasLongerPeriods?: boolean;
  /**
   * A model's sequence of the same name, whose documents seed the counter. It is set only on the
   * sequence that `counterModel`'s `increment` makes up, which has no documents of its own.
   */
  readonly seededFrom?: Sequence;
  /** Applies this sequence's settings to another sequence of the same name. */
  readonly adapt?: (sharer: Sequence) => Sequence;
}

/** A path that numbering fills. */
export interface WrittenPath extends Pick<Sequence, 'path' | 'leaf'> {
  readonly type: SchemaType;
}

/** A path that numbering reads: one of `scope`, or `dateField`. */
export interface ReadPath {
  /** The path as the options spell it, such as '$parent.tenant'. */
  readonly name: string;
  /** Whether it is read from the top-level document, and not from a subdocument. */
  readonly inRoot: boolean;
  /** The path within the document or subdocument that it is read from. */
  readonly segments: Segments;
  /** The path from the top-level document, without array positions. */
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

/**
 * The sequence without any scope's `settings` applied. It is the same for all scopes, and so are
 * `step`, `end` and the place where the counters are stored.
 */
export function declaredOf(sequence: Sequence): Sequence {
  return sequence.declared ?? sequence;
}

/** The driver's collection of the numbered documents. Calls on it run no Mongoose middleware. */
export function collectionOf({ connection, model }: Sequence): Collection {
  return nativeCollection(connection, model.collection.collectionName);
}

/** The schema's collation, unless it compares text exactly. */
export function collationOf({ model }: Sequence): mongo.CollationOptions | undefined {
  const collation = model.schema.get('collation');
  return collation?.locale === 'simple' ? undefined : (collation ?? undefined);
}
