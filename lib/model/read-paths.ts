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

/** `containerPath` leads from `root` to the subdocument that has the field; it is '' for `root` itself. */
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
  check(root, definition, false);
}

/** Before compiling, a path may still come from a global plugin, or from the base of a discriminator. */
export function checkDeclaredReadPaths(root: AnySchema, definition: Definition): void {
  check(root, definition, true);
}

function check(root: AnySchema, definition: Definition, mayBeAdded: boolean): void {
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
    if (!problem || (problem === UNDECLARED && mayBeAdded)) continue;
    invalidOption(definition, `"${option}" names "${name}", which ${problem}`);
  }
}

/** For a model's own schema, which has no parent. */
export function checkParentReadPaths(root: AnySchema, definition: Definition): void {
  const name = [...definition.scope, definition.dateField].find((one) => one?.startsWith(PARENT));
  if (!name || locate(root, definition.field).containers.length > 0) return;
  const option = name === definition.dateField ? 'dateField' : 'scope';
  invalidOption(
    definition,
    `"${option}" names "${name}", but the field is not in a subdocument. Remove "${PARENT}".`,
  );
}

const UNDECLARED =
  'is not in the schema. Declare it. In a subdocument, write its own paths bare and its owner\'s as "$parent.x".';

function problemWithReadPath(schema: AnySchema, path: string, option: string): string | undefined {
  const type = declaredType(schema, path);
  if (!type) {
    if (schema.pathType(path) === 'nested') return 'is an object. List the paths inside it.';
    if (schema.pathType(path) === 'virtual') return 'is not stored. Name a stored path.';
    if (schema.get('strict') === false || path === schema.get('discriminatorKey')) return undefined;
    return UNDECLARED;
  }
  const isList = (candidate?: SchemaType): boolean => /Array$/.test(candidate?.instance ?? '');
  if (isList(type) || isList(schema.paths[locate(schema, path).containers[0]])) {
    return 'holds a list. Name a path that holds one value.';
  }
  if (option === 'dateField' && type.instance !== 'Date' && type.instance !== 'Mixed') {
    return `is a ${type.instance}. Name a Date path.`;
  }
  return undefined;
}

/**
 * A scope value as the schema reads it: a hex string, an ObjectId and a populated document give
 * one value. Stored data that the schema can't cast is a scope of its own.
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
    return canonicalScopeValue(value);
  }
}

/** The scope value that a document which lacks the path is loaded with, if that is always the same. */
export function constantDefaultOf(readPath: ReadPath): unknown {
  const value = defaultValueOf(readPath.type) ?? undefined;
  return value === undefined || typeof value === 'function'
    ? undefined
    : castScopeValue(readPath, value);
}

export function scopeFrom(sequence: Sequence, read: (readPath: ReadPath) => unknown): unknown[] {
  return sequence.scope.map((readPath) => castScopeValue(readPath, read(readPath)));
}
