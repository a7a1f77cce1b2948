/** Finds the slots of a document, and of its subdocuments. */
import { types } from 'node:util';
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

/** The slots of these sequences, in array order within each. */
export function slotsFor(root: TopDocument, sequences: readonly Sequence[]): Slot[] {
  const slots: Slot[] = [];
  for (const sequence of sequences) descend(slots, root, sequence, root.data, AT_ROOT, 0);
  return slots;
}

const AT_ROOT: Segments = [];

/** `value` is at `position`, behind `depth` of the sequence's containers. */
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
    const callers =
      depth === 0
        ? root.document
        : root.document === root.data
          ? value
          : valueAt(root.document, position);
    const document = depth === 0 || isDocument(callers) ? (callers as AnyDocument) : undefined;
    slots.push({ sequence, root, position, container: value, document, state: 'new' });
  }
}

/** The value at a path, with that path. Where the path leads through a `Map`, there is one for each key. */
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

/** All slots of a document, also of the sequences that its model can't list: in embedded discriminators and recursive schemas. */
export function slotsOf(root: TopDocument): Slot[] {
  const slots = slotsFor(root, sequencesOf(root.model));
  collectInChildren(slots, root, root.model.schema, root.data, [], []);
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

/** `parentPlace` is `parentPosition` with `$*` for each key of a `Map`, so that all keys share one sequence. */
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
      for (const schema of own ? [own] : [base, ...(root.isSketched?.(value) ? kinds : [])]) {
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

function containersAt(place: Segments): string[] {
  return place
    .join('.')
    .split(/(?:\.\d+)+(?:\.|$)/)
    .filter(Boolean);
}

/** By a model's list of sequences, a child schema and its place. A recursive schema has a place for each depth. */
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
