/** Reads and changes the parts of a Mongoose schema that its public methods don't reach. */
import type { Connection, SchemaType, VirtualType } from 'mongoose';
import type { Data } from '../support/data';
import { isOwnHook, ownHook } from './compile';
import { changedInMongoose, untyped, type AnyModel, type AnySchema } from './types';

/** Keeps global and connection plugins off a schema, by telling Mongoose that it has had them. */
export function shieldFromGlobalPlugins(schema: AnySchema): void {
  Object.assign(schema, { $globalPluginsApplied: true, $connectionPluginsApplied: true });
}

/**
 * Lists the global and connection plugins, which Mongoose applies after a schema's own. `all`
 * includes Mongoose's built-in plugins, and `applications` has only those of the application.
 */
export function globalPluginsOf(schema: AnySchema): { all: object[]; applications: object[] } {
  const { base } = untyped(schema);
  const pluginsOf = (owner: object): object[] => untyped(owner).plugins.map(([fn]: [object]) => fn);
  const builtIn = pluginsOf(new base.Mongoose());
  const all = [base, ...base.connections].flatMap(pluginsOf);
  return { all, applications: all.filter((fn) => !builtIn.includes(fn)) };
}

let isChecked = false;

/**
 * Tries the functions that read a path's subdocument schema, default and `required` on a small
 * schema, once in each process. If Mongoose renamed the private properties that they read, they
 * would otherwise give wrong answers without any error.
 */
export function checkSchemaSeams(schema: AnySchema): void {
  const { Schema } = untyped(schema).base;
  if (isChecked || !Schema) return;
  const child = new Schema({});
  const condition = (): boolean => true;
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

/** Lists all models of the schema's Mongoose, on every connection. */
export function modelsBeside(schema: AnySchema): AnyModel[] {
  return untyped(schema).base.connections.flatMap(({ models }: Connection) =>
    Object.values(models),
  );
}

/** Removes the `id` virtual. `removeVirtual()` would also remove a path of the same name. */
export function dropIdVirtual(schema: AnySchema): void {
  delete untyped(schema.virtuals).id;
}

/** Returns the schema of a path that holds a subdocument, or an array of subdocuments. */
export function subdocumentSchemaOf(type: SchemaType | undefined): AnySchema | undefined {
  const { $isSingleNested, $isMongooseDocumentArray, schema } = untyped(type ?? {});
  return $isSingleNested || $isMongooseDocumentArray ? schema : undefined;
}

/** Works like `subdocumentSchemaOf`, but also looks inside maps and arrays of arrays. */
export function innerSchemaOf(type: SchemaType | undefined): AnySchema | undefined {
  return type && (subdocumentSchemaOf(type) ?? innerSchemaOf(type.getEmbeddedSchemaType()));
}

export function defaultValueOf(type: SchemaType | undefined): unknown {
  return untyped(type)?.defaultValue;
}

/** Returns the condition and the message that the path's `required` was given. */
export function requirementOf(type: SchemaType): { condition: unknown; message?: string } {
  const validator = type.validators.find((entry) => entry.type === 'required');
  return { condition: untyped(type).originalRequiredValue, message: untyped(validator)?.message };
}

/**
 * Keeps a required path required in `toJSONSchema()`. The plugin replaces `required` with a
 * function, to let a document pass validation before it has its number. From Mongoose 9.14,
 * `toJSONSchema()` takes any path with such a function for optional. This corrects that, on the
 * path and its clones, for as long as the function is the plugin's own.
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

/** Returns the filter that selects a discriminator's documents, or `{}` for any other schema. */
export function discriminatorFilterOf(schema: AnySchema): Data {
  const { discriminatorMapping: mapping } = untyped(schema);
  return mapping && !mapping.isRoot ? { [mapping.key]: mapping.value } : {};
}

/**
 * Returns the base model of a discriminator. It searches by schema, because Mongoose sets
 * `baseModelName` only after the discriminator has been compiled.
 */
export function baseModelOf({ db, schema }: AnyModel): AnyModel | undefined {
  const { _baseSchema: baseSchema } = untyped(schema);
  if (!baseSchema) return undefined;
  return Object.values(db.models).find((other) => other.schema === baseSchema);
}

/** One of Mongoose's own validators on a path, such as `max`, `minlength`, `match` or `enum`. */
export interface BuiltInRule {
  /** The name is spelled as in a schema: `match`, which Mongoose itself calls `regexp`. */
  readonly name: string;
  readonly validator: (value: unknown) => unknown;
}

const BUILT_IN_VALIDATORS = ['min', 'max', 'minlength', 'maxlength', 'regexp', 'enum'];

export function builtInRulesOf(type: SchemaType | undefined): BuiltInRule[] {
  const rules: BuiltInRule[] = [];
  for (const entry of type?.validators ?? []) {
    const kind = entry.type ?? '';
    if (!BUILT_IN_VALIDATORS.includes(kind)) continue;
    rules.push({ name: kind === 'regexp' ? 'match' : kind, validator: untyped(entry).validator });
  }
  return rules;
}

/**
 * Adds a getter or setter, unless the path has one from this package already. A schema may be
 * compiled, cloned or embedded many times. The function is recognised by the label from `ownHook`,
 * because a bundler may have changed its name.
 */
export function addOnce(
  type: SchemaType | VirtualType<unknown>,
  kind: 'get' | 'set',
  accessor: (value: unknown) => unknown,
): void {
  const present: object[] = untyped(type)[kind === 'get' ? 'getters' : 'setters'];
  if (!present.some(isOwnHook)) untyped(type)[kind](ownHook(accessor));
}
