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

/** The ObjectId `_id` that Mongoose adds is not the user's declaration. */
function userDeclared(schema: AnySchema, path: string): SchemaType | undefined {
  const type: SchemaType | undefined = schema.paths[path];
  return path === '_id' && type?.options.auto ? undefined : type;
}

/** What the schema says of the field. Refuses a declaration that can't hold a sequence. */
export function declaredField(
  root: AnySchema,
  field: string,
  options: Pick<AutoIncrementOptions, 'name' | 'field'>,
  option = 'field',
): DeclaredField | undefined {
  const { schema, path, containers } = locate(root, field);
  const refuse = (problem: string): never => invalidOption(options, `"${option}" ${problem}`);
  const blocked = ancestorsOf(path).find((ancestor) => schema.paths[ancestor]);
  if (blocked)
    refuse(
      `lies inside "${blocked}", which has no paths of its own. Declare "${blocked}" as an object or a subdocument.`,
    );
  if (
    schema.pathType(path) === 'nested' ||
    (schema.pathType(path) === 'virtual' && path !== 'id')
  ) {
    refuse(`names the ${schema.pathType(path)} path "${field}". Name a path that holds one value.`);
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

/** Adds the paths to fill if they are not declared, and makes `required` wait for the number. Safe to repeat. */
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

function latestOf(schema: AnySchema, definition: Definition): Definition {
  return (
    (definition.when && definitionsOf(schema).find(({ field }) => field === definition.field)) ||
    definition
  );
}

/** Validation comes before numbering, so that a failed one uses no number. The plugin then fills or restores a blank. */
function exemptUntilNumbered(type: SchemaType, path: string, current: () => Definition): void {
  const { condition, message } = requirementOf(type);
  if (typeof condition === 'function' && isOwnHook(condition)) return;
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

/** Whether this is an old document without a number, or one whose number is removed on purpose. */
function leavesBlank(document: AnyDocument, path: string, definition: Definition): boolean {
  const { when, scope, dateField } = definition;
  if (document.isNew || isReplaced(document)) return false;
  if (!document.isModified(path)) return !when;
  const { explicit, renumber } = saveOptionsOf(ownerOf(document)) ?? {};
  const isUnset =
    document.isDirectModified(path) && valueAt(document, path.split('.')) === undefined;
  const givesSeries = document.isModified([...scope, ...(dateField ? [dateField] : [])]);
  return explicit === 'keep' && !renumber && isUnset && !givesSeries && !when?.(document);
}

/** With `runValidators`, Mongoose asks with the query. */
function unsetsOnPurpose(
  query: Partial<Query<unknown, unknown>> | undefined,
  path: string,
  definition: Definition,
): boolean {
  const { when, scope, dateField } = definition;
  const { explicit = definition.explicit, renumber } = query?.getOptions?.() ?? {};
  const { $unset = {}, $set = {} } = (query?.getUpdate?.() ?? {}) as UpdateQuery<Data>;
  const givesSeries = [...scope, dateField].some(
    (readPath) => readPath !== undefined && readPath in $set,
  );
  return explicit === 'keep' && !renumber && path in $unset && !givesSeries && !when;
}

/** Mongoose leaves `isNew` false on a subdocument that is set on a stored document. */
function isReplaced(document: AnyDocument): boolean {
  const position = positionOf(document).join('.');
  return position !== '' && ownerOf(document).directModifiedPaths().includes(position);
}
