/** Stage 1: finds the fields of a document that a sequence numbers. */
import { types } from 'node:util';
import { anyDeclarationIn, definitionsOf } from '../schema/definitions';
import { bind, isOfKind, sequencesOf, type Sequence } from '../schema/sequences';
import { dataOf, isDocument } from '../seams/documents';
import { innerSchemaOf } from '../seams/schemas';
import type { AnySchema } from '../seams/types';
import { getOrCreate } from '../support/batches';
import { hiddenField } from '../support/hidden-field';
import { isContainer, valueAt, type Segments } from '../support/paths';
import type { NumberedField, RootDocument } from './fields';

/** The root's fields, in array order within each sequence. */
export function collectFields(root: RootDocument): NumberedField[] {
  const listed = sequencesOf(root.model);
  const fields = fieldsOf(root, listed);
  collectInChildren(
    root,
    root.model.schema,
    root.data,
    [],
    (sequence, container, position, depth) => {
      if (!listed.some(({ path }) => path === sequence.path))
        descend(fields, root, sequence, container, position, depth);
    },
  );
  return fields;
}

/** The fields of these sequences only. */
export function fieldsOf(root: RootDocument, sequences: readonly Sequence[]): NumberedField[] {
  const fields: NumberedField[] = [];
  for (const sequence of sequences) descend(fields, root, sequence, root.data, [], 0);
  return fields;
}

function descend(
  fields: NumberedField[],
  root: RootDocument,
  sequence: Sequence,
  value: unknown,
  position: Segments,
  depth: number,
): void {
  if (Array.isArray(value)) {
    value.forEach((item, index) =>
      descend(fields, root, sequence, item, [...position, String(index)], depth),
    );
  } else if (isContainer(value) && depth < sequence.containers.length) {
    const next = sequence.containers[depth];
    descend(fields, root, sequence, valueAt(value, next), [...position, ...next], depth + 1);
  } else if (isContainer(value)) {
    const callers = root.document === root.data ? value : valueAt(root.document, position);
    const document = isDocument(callers) ? callers : undefined;
    fields.push({ sequence, root, position, container: value, document, state: 'new' });
  }
}

const numberedChildren = hiddenField<AnySchema, [string, AnySchema[]][]>();

/** The paths whose subdocuments may declare sequences, each with its schema and discriminators. */
function numberedChildrenOf(schema: AnySchema): [string, AnySchema[]][] {
  return getOrCreate(numberedChildren, schema, () =>
    Object.entries(schema.paths).flatMap(([path, type]): [string, AnySchema[]][] => {
      const child = path.includes('$*') ? undefined : innerSchemaOf(type);
      const kinds = child ? [child, ...Object.values(child.discriminators ?? {})] : [];
      return kinds.some(anyDeclarationIn) ? [[path, kinds]] : [];
    }),
  );
}

/** A model can't list the sequences in maps, embedded discriminators and recursive schemas. */
function collectInChildren(
  root: RootDocument,
  parentSchema: AnySchema,
  parent: object,
  parentPosition: Segments,
  found: (sequence: Sequence, container: object, position: Segments, depth: number) => void,
): void {
  for (const [path, [base, ...kinds]] of numberedChildrenOf(parentSchema)) {
    const visit = (value: unknown, position: Segments, isMap: boolean): void => {
      if (!isContainer(value)) return;
      if (isMap || Array.isArray(value)) {
        const entries = types.isMap(value) ? value : Object.entries(value);
        for (const [key, item] of entries) visit(item, [...position, String(key)], false);
        return;
      }
      const schema = kinds.find((kind) => isOfKind(dataOf(value), kind)) ?? base;
      const containers = position
        .join('.')
        .split(/(?:\.\d+)+(?:\.|$)/)
        .filter(Boolean);
      for (const definition of definitionsOf(schema)) {
        found(
          bind(root.model, { definition, schema, containers }),
          value,
          position,
          containers.length,
        );
      }
      collectInChildren(root, schema, value, position, found);
    };
    const segments = path.split('.');
    const isMap = parentSchema.paths[path].instance === 'Map';
    visit(valueAt(parent, segments), [...parentPosition, ...segments], isMap);
  }
}
