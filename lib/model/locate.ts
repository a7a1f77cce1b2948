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

export function locate(schema: AnySchema, path: string): Location {
  for (const container of ancestorsOf(path)) {
    const child = subdocumentSchemaOf(schema.paths[container]);
    if (!child) continue;
    const inner = locate(child, path.slice(container.length + 1));
    return { ...inner, containers: [container, ...inner.containers] };
  }
  return { containers: [], schema, path };
}

export function declaredType(schema: AnySchema, path: string): SchemaType | undefined {
  return schema.path(path) as SchemaType | undefined;
}
