/** What a schema knows and doesn't tell through public methods. */
import type { Connection, SchemaType, VirtualType } from 'mongoose';
import type { Data } from '../support/data';
import { isOwnHook, ownHook } from './compile';
import { changedInMongoose, untyped, type AnyModel, type AnySchema } from './types';

/** Global and connection plugins skip a schema that is marked as having had them. */
export function shieldFromGlobalPlugins(schema: AnySchema): void {
  Object.assign(schema, { $globalPluginsApplied: true, $connectionPluginsApplied: true });
}

/** Global and connection plugins, which come after a schema's own. Some are Mongoose's. */
export function globalPluginsOf(schema: AnySchema): { all: object[]; applications: object[] } {
  const { base } = untyped(schema);
  const pluginsOf = (owner: object): object[] => untyped(owner).plugins.map(([fn]: [object]) => fn);
  const builtIn = pluginsOf(new base.Mongoose());
  const all = [base, ...base.connections].flatMap(pluginsOf);
  return { all, applications: all.filter((fn) => !builtIn.includes(fn)) };
}

let isChecked = false;

/** The reads in this file would give wrong answers in silence if Mongoose changed, so they are tried once. */
export function checkSchemaSeams(schema: AnySchema): void {
  const { Schema } = untyped(schema).base;
  if (isChecked || !Schema) return;
  const [child, condition] = [new Schema({}), (): boolean => true];
  const { paths } = new Schema({
    one: child,
    many: [child],
    text: { type: String, default: 'a', required: condition },
  });
  const isAsExpected =
    subdocumentSchemaOf(paths.one) &&
    subdocumentSchemaOf(paths.many) &&
    defaultValueOf(paths.text) === 'a' &&
    requirementOf(paths.text).condition === condition &&
    untyped(paths.text).applySetters;
  if (!isAsExpected) throw changedInMongoose(schema, 'how schemas describe their paths');
  isChecked = true;
}

/** All models of the schema's Mongoose, on any connection. */
export function modelsBeside(schema: AnySchema): AnyModel[] {
  return untyped(schema).base.connections.flatMap(({ models }: Connection) =>
    Object.values(models),
  );
}

/** `removeVirtual` would also remove a path of the same name. */
export function dropIdVirtual(schema: AnySchema): void {
  delete untyped(schema.virtuals).id;
}

export function subdocumentSchemaOf(type: SchemaType | undefined): AnySchema | undefined {
  const { $isSingleNested, $isMongooseDocumentArray, schema } = untyped(type ?? {});
  return $isSingleNested || $isMongooseDocumentArray ? schema : undefined;
}

/** The same, through maps and arrays of arrays. */
export function innerSchemaOf(type: SchemaType | undefined): AnySchema | undefined {
  return type && (subdocumentSchemaOf(type) ?? innerSchemaOf(type.getEmbeddedSchemaType()));
}

export function defaultValueOf(type: SchemaType | undefined): unknown {
  return untyped(type)?.defaultValue;
}

/** The condition and the message that `required` was given. */
export function requirementOf(type: SchemaType): { condition: unknown; message?: string } {
  const validator = type.validators.find((entry) => entry.type === 'required');
  return { condition: untyped(type).originalRequiredValue, message: untyped(validator)?.message };
}

/**
 * From 9.14, `toJSONSchema()` takes a path for optional if its `required` is a function. This keeps
 * the path required there, and in its clones, while that function is the plugin's own.
 */
export function describeAsRequired(type: SchemaType): void {
  const { clone, _isAlwaysRequired } = Object.getPrototypeOf(type);
  function isAlwaysRequired(): boolean {
    const { condition } = requirementOf(type);
    return (
      (typeof condition === 'function' && isOwnHook(condition)) || _isAlwaysRequired.call(type)
    );
  }
  function cloneAsRequired(): SchemaType {
    const copy: SchemaType = clone.call(type);
    describeAsRequired(copy);
    return copy;
  }
  Object.defineProperties(type, {
    _isAlwaysRequired: { value: isAlwaysRequired, configurable: true },
    clone: { value: cloneAsRequired, configurable: true },
  });
}

/** Runs a path's setters and casts, as Mongoose does for a value in a query. */
export function castAsInQuery(type: SchemaType, value: unknown): unknown {
  return untyped(type).applySetters(value, null);
}

/** For a discriminator's schema, the filter that selects its documents. Otherwise empty. */
export function discriminatorFilterOf(schema: AnySchema): Data {
  const { discriminatorMapping: mapping } = untyped(schema);
  return mapping && !mapping.isRoot ? { [mapping.key]: mapping.value } : {};
}

/** `baseModelName` is set only after the discriminator has been compiled. */
export function baseModelOf({ db, schema }: AnyModel): AnyModel | undefined {
  return Object.values(db.models).find((other) => other.schema === untyped(schema)._baseSchema);
}

export interface BuiltInRule {
  /** As in the schema. */
  readonly name: string;
  readonly validator: (value: unknown) => unknown;
}

export function builtInRulesOf(type: SchemaType | undefined): BuiltInRule[] {
  return (type?.validators ?? [])
    .filter((one) => /^(m(ax|in)(length)?|regexp|enum)$/.test(one.type ?? ''))
    .map((one) => ({
      name: one.type === 'regexp' ? 'match' : one.type!,
      validator: untyped(one).validator,
    }));
}

/** A schema may be compiled, cloned or embedded many times. A bundler may have renamed the function, so it is marked. */
export function addOnce(
  type: SchemaType | VirtualType<unknown>,
  kind: 'get' | 'set',
  accessor: (value: unknown) => unknown,
): void {
  const present: object[] = untyped(type)[`${kind}ters`];
  if (!present.some(isOwnHook)) untyped(type)[kind](ownHook(accessor));
}
