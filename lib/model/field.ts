/**
 * Prepares the written paths in the schema: checks how they are declared, adds the missing ones,
 * and adapts `required`.
 *
 * Mongoose validates a document before the plugin numbers it, so that a failed validation uses no
 * number. A plain `required: true` on the field would therefore fail every new document. This file
 * replaces it with a condition that holds only if the plugin is going to leave the field blank.
 */
import type { Query, SchemaType, UpdateQuery } from 'mongoose';
import type { AutoIncrementOptions, Definition } from '../options/options';
import { invalidOption, type DeclaredField } from '../options/resolve-options';
import { isOwnHook, ownHook } from '../seams/compile';
import { isDocument, ownerOf, positionOf, saveOptionsOf } from '../seams/documents';
import { defaultValueOf, describeAsRequired, dropIdVirtual, requirementOf } from '../seams/schemas';
import { type AnyDocument, type AnySchema } from '../seams/types';
import type { Data } from '../support/data';
import { ancestorsOf, valueAt } from '../support/paths';
import { INT32 } from '../values/steps';
import { callWhen } from '../values/user-functions';
import { isBlank } from '../values/values';
import { definitionsOf } from './definitions';
import { locate } from './locate';

const DECLARED_TYPES: Readonly<Record<string, DeclaredField | undefined>> = {
  Number: { type: 'number' },
  Double: { type: 'number' },
  Int32: { type: 'number', range: INT32 },
  String: { type: 'string' },
  BigInt: { type: 'bigint' },
};

const ADDED_TYPES = { number: Number, string: String, bigint: BigInt };

/**
 * The path's type, if the user declared it. The ObjectId `_id` that Mongoose adds doesn't count.
 */
function userDeclared(schema: AnySchema, path: string): SchemaType | undefined {
  const type: SchemaType | undefined = schema.paths[path];
  return path === '_id' && type?.options.auto ? undefined : type;
}

/**
 * Returns the type that the schema declares for a written path, or undefined if it leaves the type
 * open. Throws if the path can't hold a sequence's value. `option` is the option that names the
 * path.
 */
export function declaredField(
  root: AnySchema,
  field: string,
  options: Pick<AutoIncrementOptions, 'name' | 'field'>,
  option = 'field',
): DeclaredField | undefined {
  const { schema, path, containers } = locate(root, field);
  const refuse = (problem: string): never => invalidOption(options, `"${option}" ${problem}`);
  const blocked = ancestorsOf(path).find((ancestor) => schema.paths[ancestor]);
  if (blocked) {
    refuse(
      `lies inside "${blocked}", which has no paths of its own. Declare "${blocked}" as an object or a subdocument.`,
    );
  }
  const pathType = schema.pathType(path);
  // Mongoose's own `id` virtual is allowed, because `prepareField` removes it.
  if (pathType === 'nested' || (pathType === 'virtual' && path !== 'id')) {
    refuse(`names the ${pathType} path "${field}". Name a path that holds one value.`);
  }
  if (String(containers) !== String(locate(root, options.field).containers)) {
    refuse('must be in the same document or subdocument as "field". Write its full path.');
  }
  const type = userDeclared(schema, path);
  if (!type) return undefined;
  if (!isBlank(defaultValueOf(type))) {
    refuse(
      'has a default, which would count as each document\'s own value. Remove the default, and use "start".',
    );
  }
  if (type.instance === 'Mixed') return undefined;
  return (
    DECLARED_TYPES[type.instance] ??
    refuse(`is declared as ${type.instance}. Declare it as a Number, String or BigInt.`)
  );
}

/**
 * Adds the written paths that the schema lacks, and makes `required` wait for the number. It is
 * safe to call this again.
 */
export function prepareField(root: AnySchema, definition: Definition): void {
  const { field, numberField, periodField } = definition;
  const writtenPaths = [
    [field, definition.type],
    [numberField, definition.numberType],
    [periodField, 'string'],
  ] as const;
  for (const [name, kind] of writtenPaths) {
    if (name === undefined) continue;
    const { schema, path } = locate(root, name);
    // A compiled, cloned or embedded schema has the virtual already, and toJSON would prefer it.
    if (path === 'id') dropIdVirtual(schema);
    if (!userDeclared(schema, path)) schema.add({ [path]: ADDED_TYPES[kind] });
    const type: SchemaType = schema.paths[path];
    if (type.isRequired) exemptUntilNumbered(type, path, () => latestOf(root, definition));
  }
}

/**
 * Returns the definition that the schema has now for the same field. The plugin may have been
 * applied again with a new `when` function, and the `required` condition must then call the new
 * one.
 */
function latestOf(schema: AnySchema, definition: Definition): Definition {
  if (!definition.when) return definition;
  return definitionsOf(schema).find(({ field }) => field === definition.field) ?? definition;
}

/** Makes `required` accept a blank that the plugin will fill or restore after validation. */
function exemptUntilNumbered(type: SchemaType, path: string, current: () => Definition): void {
  const { condition, message } = requirementOf(type);
  const isExemptAlready = typeof condition === 'function' && isOwnHook(condition);
  if (isExemptAlready) return;
  function isRequiredOnceNumbered(
    this: AnyDocument | Query<unknown, unknown> | undefined,
  ): boolean {
    const isLeftBlank = isDocument(this)
      ? leavesBlank(this, path, current())
      : unsetsOnPurpose(this, path, current());
    return isLeftBlank && (typeof condition === 'function' ? condition.call(this) : true);
  }
  type.required(false);
  type.required(Object(ownHook(isRequiredOnceNumbered)), message);
  if (typeof condition !== 'function') describeAsRequired(type);
}

/**
 * Whether a blank field would stay blank in this save, so that `required` should refuse it. That is
 * so in two cases, both of a stored document:
 *
 * The save doesn't touch the field, and the sequence has no `when`. This is an old document that
 * has no number. With `when`, it may be a draft, which is allowed to be blank.
 *
 * The save removes the number on purpose: it sets the field to `undefined`, changes no read path,
 * and `when` is not true. The call itself must pass `explicit: 'keep'`, and no `renumber`. The
 * sequence's own `explicit` is not enough, because DTO classes assign `undefined` by accident.
 */
function leavesBlank(document: AnyDocument, path: string, definition: Definition): boolean {
  const { when, scope, dateField } = definition;
  if (document.isNew || isReplaced(document)) return false;
  if (!document.isModified(path)) return !when;
  const { explicit, renumber } = saveOptionsOf(ownerOf(document)) ?? {};
  const isUnset =
    document.isDirectModified(path) && valueAt(document, path.split('.')) === undefined;
  const changesReadPath = document.isModified([...scope, ...(dateField ? [dateField] : [])]);
  const asksToRemove = explicit === 'keep' && !renumber && isUnset && !changesReadPath;
  return asksToRemove && !callWhen(definition, document);
}

/**
 * Whether an update query removes the number on purpose. With `runValidators`, Mongoose calls the
 * `required` condition on the query instead of a document.
 */
function unsetsOnPurpose(
  query: Partial<Query<unknown, unknown>> | undefined,
  path: string,
  definition: Definition,
): boolean {
  const { when, scope, dateField } = definition;
  const { explicit = definition.explicit, renumber } = query?.getOptions?.() ?? {};
  const { $unset = {}, $set = {} } = (query?.getUpdate?.() ?? {}) as UpdateQuery<Data>;
  const changesReadPath = [...scope, dateField].some(
    (readPath) => readPath !== undefined && readPath in $set,
  );
  return explicit === 'keep' && !renumber && path in $unset && !changesReadPath && !when;
}

/**
 * Whether this subdocument has just been set on a stored document. It is new in effect, although
 * Mongoose leaves its `isNew` false.
 */
function isReplaced(document: AnyDocument): boolean {
  const position = positionOf(document).join('.');
  return position !== '' && ownerOf(document).directModifiedPaths().includes(position);
}
