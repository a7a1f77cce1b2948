/** Finds the schema that declares a dotted path, which may lead through subdocuments. */
import type { SchemaType } from 'mongoose';
import { subdocumentSchemaOf } from '../seams/schemas';
import type { AnySchema } from '../seams/types';
import { ancestorsOf } from '../support/paths';

/** Where a path ends up: in the schema itself, or in a subdocument's. */
export interface Location {
  /** The subdocuments on the way, outermost first, each relative to the one before. */
  readonly containers: readonly string[];
  /** The schema that holds the path. */
  readonly schema: AnySchema;
  /** The path within that schema. */
  readonly path: string;
}

/**
 * Follows a path into the subdocuments on its way. If `lines` is an array of subdocuments, then
 * 'lines.number' gives the containers ['lines'], the schema of a line, and the path 'number'.
 */
export function locate(schema: AnySchema, path: string): Location {
  for (const container of ancestorsOf(path)) {
    const child = subdocumentSchemaOf(schema.paths[container]);
    if (!child) continue;
    const inner = locate(child, path.slice(container.length + 1));
    return { ...inner, containers: [container, ...inner.containers] };
  }
  return { containers: [], schema, path };
}

/** The same as `schema.path()`, with a return type that admits that the path may not exist. */
export function declaredType(schema: AnySchema, path: string): SchemaType | undefined {
  return schema.path(path) as SchemaType | undefined;
}
