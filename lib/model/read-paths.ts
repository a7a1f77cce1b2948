/**
 * Read paths are the paths that choose a document's counter: those in `scope`, and `dateField`.
 * This file finds them in the schema, checks them, and casts their values.
 */
import type { SchemaType } from 'mongoose';
import { types } from 'node:util';
import { PARENT, type Definition } from '../options/options';
import { invalidOption } from '../options/resolve-options';
import { defaultValueOf } from '../seams/schemas';
import type { AnySchema } from '../seams/types';
import { bsonTypeOf } from '../support/data';
import { isContainer, valueAt } from '../support/paths';
import { canonicalScopeValue } from '../values/scope';
import { declaredType, locate } from './locate';
import type { ReadPath, Sequence } from './sequence';

/**
 * Finds a read path by the name that it has in the options. `container` is the schema that has the
 * field, and `containerPath` leads there from `root`. It is '' if `root` itself has the field.
 */
export function readPathAt(
  name: string,
  root: AnySchema,
  container: AnySchema,
  containerPath: string,
): ReadPath {
  const inParent = name.startsWith(PARENT);
  const relative = inParent ? name.slice(PARENT.length) : name;
  const inRoot = inParent || containerPath === '';
  return {
    name,
    inRoot,
    segments: relative.split('.'),
    path: inRoot ? relative : `${containerPath}.${relative}`,
    type: declaredType(inRoot ? root : container, relative),
  };
}

/** Refuses a path that would read as null for every document, as a misspelt one would. */
export function checkReadPaths(root: AnySchema, definition: Definition): void {
  check(root, definition, { mayBeAddedLater: false });
}

/**
 * Makes the same check before the model is compiled. It allows a path that is not declared, because
 * a global plugin or the base of a discriminator may still add it.
 */
export function checkDeclaredReadPaths(root: AnySchema, definition: Definition): void {
  check(root, definition, { mayBeAddedLater: true });
}

function check(
  root: AnySchema,
  definition: Definition,
  { mayBeAddedLater }: { mayBeAddedLater: boolean },
): void {
  const { containers, schema: container } = locate(root, definition.field);
  const readPaths = definition.scope.map((name) => ['scope', name]);
  if (definition.dateField) readPaths.push(['dateField', definition.dateField]);
  for (const [option, name] of readPaths) {
    const inParent = name.startsWith(PARENT);
    // This may be a child schema, whose parent isn't known yet.
    if (inParent && containers.length === 0) continue;
    const problem = inParent
      ? problemWithReadPath(root, name.slice(PARENT.length), option)
      : problemWithReadPath(container, name, option);
    if (!problem || (problem === UNDECLARED && mayBeAddedLater)) continue;
    invalidOption(definition, `"${option}" names "${name}", which ${problem}`);
  }
}

/**
 * Refuses "$parent." for a top-level field. `root` must be a model's own schema, which has no
 * parent.
 */
export function checkParentReadPaths(root: AnySchema, definition: Definition): void {
  const name = [...definition.scope, definition.dateField].find((path) => path?.startsWith(PARENT));
  if (!name || locate(root, definition.field).containers.length > 0) return;
  const option = name === definition.dateField ? 'dateField' : 'scope';
  invalidOption(
    definition,
    `"${option}" names "${name}", but the field is not in a subdocument. Remove "${PARENT}".`,
  );
}

const UNDECLARED =
  'is not in the schema. Declare it. In a subdocument, write its own paths bare and its owner\'s as "$parent.x".';

function isArrayType(type: SchemaType | undefined): boolean {
  return /Array$/.test(type?.instance ?? '');
}

/** Returns the end of an error message that begins: "scope" names "x", which … */
function problemWithReadPath(schema: AnySchema, path: string, option: string): string | undefined {
  const type = declaredType(schema, path);
  if (!type) {
    if (schema.pathType(path) === 'nested') return 'is an object. List the paths inside it.';
    if (schema.pathType(path) === 'virtual') return 'is not stored. Name a stored path.';
    if (schema.get('strict') === false || path === schema.get('discriminatorKey')) return undefined;
    return UNDECLARED;
  }
  const [outermostContainer] = locate(schema, path).containers;
  if (isArrayType(type) || isArrayType(schema.paths[outermostContainer])) {
    return 'holds a list. Name a path that holds one value.';
  }
  if (option === 'dateField' && type.instance !== 'Date' && type.instance !== 'Mixed') {
    return `is a ${type.instance}. Name a Date path.`;
  }
  return undefined;
}

/**
 * Casts a scope value as the schema would, so that a hex string, an ObjectId and a populated
 * document all choose the same counter.
 */
export function castScopeValue({ type }: ReadPath, given: unknown): unknown {
  if (given === undefined || given === null) return null;
  if (!type || type.instance === 'Embedded') return canonicalScopeValue(given);
  const canPopulate = type.instance !== 'Mixed' || type.options.ref || type.options.refPath;
  const isDocumentLike = isContainer(given) && !bsonTypeOf(given) && !types.isDate(given);
  const value = canPopulate && isDocumentLike ? (valueAt(given, ['_id']) ?? given) : given;
  try {
    return canonicalScopeValue(type.cast(value));
  } catch {
    // Stored data that the schema can't cast is a scope of its own.
    return canonicalScopeValue(value);
  }
}

/**
 * Returns the path's default, cast as a scope value. Mongoose fills in the default when it loads a
 * document that lacks the path, so that document belongs to the default's scope. Returns undefined
 * if there is no default, or if a function computes it.
 */
export function constantDefaultOf(readPath: ReadPath): unknown {
  const value = defaultValueOf(readPath.type);
  if (value === undefined || value === null || typeof value === 'function') return undefined;
  return castScopeValue(readPath, value);
}

/** Reads each scope path with `read`, and returns the cast values in the order of `scope`. */
export function scopeFrom(sequence: Sequence, read: (readPath: ReadPath) => unknown): unknown[] {
  return sequence.scope.map((readPath) => castScopeValue(readPath, read(readPath)));
}
