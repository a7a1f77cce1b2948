import { attachmentsOf, attachToSchema, type Compiler } from '../seams/compile';
import { innerSchemaOf } from '../seams/schemas';
import type { AnySchema } from '../seams/types';
import type { Definition } from '../sequence/options';

/** One `schema.plugin()` call. After a hot reload, `compile` is that of the copy that was called. */
interface Declaration {
  readonly definition: Definition;
  readonly compile: Compiler;
}

export const declare: (schema: AnySchema, declaration: Declaration) => void = attachToSchema;

/** The sequences declared on this very schema. A discriminator's replaces its base's. */
export function definitionsOf(schema: AnySchema): Definition[] {
  const all = attachmentsOf<Declaration>(schema).map(({ definition }) => definition);
  return [...new Map(all.map((definition) => [definition.field, definition])).values()];
}

/** A declaration on the schema, or on a schema that it embeds at any depth. */
export function anyDeclarationIn(schema: AnySchema): Declaration | undefined {
  const schemas = new Set([schema]);
  for (const next of schemas) {
    const [declaration] = attachmentsOf<Declaration>(next);
    if (declaration) return declaration;
    for (const child of Object.values(next.paths).flatMap((type) => innerSchemaOf(type) ?? [])) {
      for (const kind of [child, ...Object.values(child.discriminators ?? {})]) schemas.add(kind);
    }
  }
  return undefined;
}
