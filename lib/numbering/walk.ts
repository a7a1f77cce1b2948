/**
 * Finds the slots of a document, and of its subdocuments.
 *
 * A model lists most of its sequences, each with the paths of the subdocuments that lead to it. It
 * can't list those in embedded discriminators and recursive schemas, because only the data says
 * where they are. These "unlisted" sequences are found by walking the document beside its schema.
 */
import { types } from 'node:util';
import { ownSequencesOf } from '../model/all-sequences';
import { anyDeclarationIn, definitionsOf, withDiscriminators } from '../model/definitions';
import { inStages } from '../model/order';
import { ANY_KEY, type Sequence } from '../model/sequence';
import { bind, isOfKind, sequencesOf } from '../model/sequences';
import { dataOf, isDocument } from '../seams/documents';
import { innerSchemaOf } from '../seams/schemas';
import type { AnyDocument, AnyModel, AnySchema } from '../seams/types';
import { getOrCreate, hiddenField, RecentMap } from '../support/maps';
import { isContainer, valueAt, type Segments } from '../support/paths';
import type { Slot, TopDocument } from './slot';

/** Gives the slots of these sequences, one sequence after another and in array order. */
export function slotsFor(root: TopDocument, sequences: readonly Sequence[]): Slot[] {
  const slots: Slot[] = [];
  for (const sequence of sequences) descend(slots, root, sequence, root.data, AT_ROOT, 0);
  return slots;
}

const AT_ROOT: Segments = [];

/**
 * Adds the sequence's slots inside `value` to `slots`. `value` is at `position`, and `depth` says
 * how many of the sequence's `containers` have been entered.
 */
function descend(
  slots: Slot[],
  root: TopDocument,
  sequence: Sequence,
  value: unknown,
  position: Segments,
  depth: number,
): void {
  if (typeof value !== 'object' || value === null) return;
  if (Array.isArray(value)) {
    value.forEach((item, index) =>
      descend(slots, root, sequence, item, [...position, String(index)], depth),
    );
  } else if (depth < sequence.containers.length) {
    const next = sequence.containers[depth];
    for (const [path, child] of valuesAt(value, next))
      descend(slots, root, sequence, child, [...position, ...path], depth + 1);
  } else {
    const document = depth === 0 ? root.document : callersSubdocument(root, value, position);
    slots.push({ sequence, root, position, container: value, document, state: 'new' });
  }
}

/** Gives the caller's Mongoose subdocument for a container, which may be a plain copy of it. */
function callersSubdocument(
  root: TopDocument,
  container: object,
  position: Segments,
): AnyDocument | undefined {
  const candidate = root.document === root.data ? container : valueAt(root.document, position);
  return isDocument(candidate) ? candidate : undefined;
}

/**
 * Gives the value at a path, with that path. Where the path leads through a `Map`, there is one for
 * each key.
 */
function valuesAt(parent: unknown, path: Segments): [Segments, unknown][] {
  const keyIndex = path.indexOf(ANY_KEY);
  if (keyIndex < 0) return [[path, valueAt(parent, path)]];
  const mapPath = path.slice(0, keyIndex);
  return entriesOf(valueAt(parent, mapPath)).flatMap(([key, item]) =>
    valuesAt(item, path.slice(keyIndex + 1)).map(([rest, value]): [Segments, unknown] => [
      [...mapPath, key, ...rest],
      value,
    ]),
  );
}

/** A `Map` is a plain object in lean data. */
function entriesOf(value: unknown): [string, unknown][] {
  if (types.isMap(value)) return [...value].map(([key, item]) => [String(key), item]);
  return isContainer(value) ? Object.entries(value) : [];
}

/** Gives all slots of a document, including those of unlisted sequences. */
export function slotsOf(root: TopDocument): Slot[] {
  const listed = sequencesOf(root.model);
  const slots = slotsFor(root, listed);
  // Most models list all their sequences, and a second walk of a long document would find nothing.
  const hasUnlisted = ownSequencesOf(root.model).length > listed.length;
  if (hasUnlisted) collectInChildren(slots, root, root.model.schema, root.data, [], []);
  return slots;
}

const numberedChildren = hiddenField<AnySchema, [string, AnySchema[]][]>();

/** The paths whose subdocuments may declare sequences, each with its schema and discriminators. */
function numberedChildrenOf(schema: AnySchema): [string, AnySchema[]][] {
  return getOrCreate(numberedChildren, schema, () =>
    Object.entries(schema.paths).flatMap(([path, type]): [string, AnySchema[]][] => {
      const child = path.includes(ANY_KEY) ? undefined : innerSchemaOf(type);
      const kinds = child ? withDiscriminators(child) : [];
      return kinds.some(anyDeclarationIn) ? [[path, kinds]] : [];
    }),
  );
}

/**
 * Adds the slots of the unlisted sequences below `parent`. A "place" is a position with `$*` for
 * each key of a `Map`, so that all keys share one sequence. For example, if `parts` is a `Map`, the
 * position `lines.0.parts.left` has the place `lines.0.parts.$*`.
 */
function collectInChildren(
  slots: Slot[],
  root: TopDocument,
  parentSchema: AnySchema,
  parent: object,
  parentPosition: Segments,
  parentPlace: Segments,
): void {
  for (const [path, [base, ...kinds]] of numberedChildrenOf(parentSchema)) {
    const visit = (value: unknown, position: Segments, place: Segments, isMap: boolean): void => {
      if (!isContainer(value)) return;
      if (isMap || Array.isArray(value)) {
        for (const [key, item] of entriesOf(value))
          visit(item, [...position, key], [...place, isMap ? ANY_KEY : key], false);
        return;
      }
      const own = kinds.find((kind) => isOfKind(dataOf(value), kind));
      // A subdocument that has only the paths that an update names may be of any discriminator.
      const schemas = own ? [own] : [base, ...(root.isSketched?.(value) ? kinds : [])];
      for (const schema of schemas) {
        for (const sequence of unlistedIn(root.model, schema, place))
          descend(slots, root, sequence, value, position, containersAt(place).length);
        collectInChildren(slots, root, schema, value, position, place);
      }
    };
    const segments = path.split('.');
    visit(
      valueAt(parent, segments),
      [...parentPosition, ...segments],
      [...parentPlace, ...segments],
      parentSchema.paths[path].instance === 'Map',
    );
  }
}

/** Splits a place at its array positions: `lines.0.parts.1` gives `['lines', 'parts']`. */
function containersAt(place: Segments): string[] {
  return place
    .join('.')
    .split(/(?:\.\d+)+(?:\.|$)/)
    .filter(Boolean);
}

/**
 * The unlisted sequences that were bound so far, by the model's list, the child schema and its
 * place. A recursive schema has a place for each depth, so only the recent ones are kept.
 */
const unlisted = hiddenField<readonly Sequence[], Map<AnySchema, RecentMap<string, Sequence[]>>>();

function unlistedIn(model: AnyModel, schema: AnySchema, place: Segments): Sequence[] {
  const listed = sequencesOf(model);
  const containers = containersAt(place);
  const byPlace = getOrCreate(
    getOrCreate(unlisted, listed, () => new Map()),
    schema,
    () => new RecentMap(1000),
  );
  return getOrCreate(byPlace, JSON.stringify(containers), () => {
    const own = definitionsOf(schema)
      .map((definition) => bind(model, { definition, schema, containers }))
      .filter((sequence) => !listed.some(({ path }) => path === sequence.path));
    return inStages([...listed, ...own]).slice(listed.length);
  });
}
