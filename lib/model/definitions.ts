/** Stores the definitions of sequences on a schema, and finds them there again. */
import type { Definition } from '../options/options';
import { attachmentsOf, attachToSchema, type Compiler } from '../seams/compile';
import { innerSchemaOf } from '../seams/schemas';
import type { AnySchema } from '../seams/types';

/** What one `schema.plugin()` call leaves on the schema. */
interface Declaration {
  readonly definition: Definition;
  /**
   * Compiles a model from the schema. A hot reload can load this package twice, and this function
   * then belongs to the copy that `schema.plugin()` was given.
   */
  readonly compile: Compiler;
}

/** Stores a declaration on the schema. */
export const declare: (schema: AnySchema, declaration: Declaration) => void = attachToSchema;

/**
 * The definitions on this schema itself, without those on the schemas that it embeds. If a field
 * has several, the last one counts, so a discriminator's definition replaces that of its base.
 */
export function definitionsOf(schema: AnySchema): Definition[] {
  const all = attachmentsOf<Declaration>(schema).map(({ definition }) => definition);
  return [...new Map(all.map((definition) => [definition.field, definition])).values()];
}

/** Lists a model or a schema, followed by its discriminators. */
export function withDiscriminators<Kind extends { discriminators?: Record<string, Kind> }>(
  base: Kind,
): Kind[] {
  return [base, ...Object.values(base.discriminators ?? {})];
}

/** The schemas that this one embeds, at any depth. */
export function childSchemasOf(schema: AnySchema): AnySchema[] {
  const children = new Set(directChildrenOf(schema));
  // The loop also visits what it adds to the set, and so reaches every depth.
  for (const child of children) {
    for (const grandchild of directChildrenOf(child)) children.add(grandchild);
  }
  return [...children];
}

function directChildrenOf(schema: AnySchema): AnySchema[] {
  return Object.values(schema.paths)
    .flatMap((type) => innerSchemaOf(type) ?? [])
    .flatMap(withDiscriminators);
}

/** The schema's latest declaration, or else the first on any schema that it embeds. */
export function anyDeclarationIn(schema: AnySchema): Declaration | undefined {
  return (
    attachmentsOf<Declaration>(schema).at(-1) ??
    childSchemasOf(schema)
      .flatMap(attachmentsOf<Declaration>)
      .at(0)
  );
}

/**
 * The top-level paths that are a written path or contain one, such as 'lines' for 'lines.number'.
 */
export function numberedPathsOf(schema: AnySchema): string[] {
  const own = definitionsOf(schema).flatMap(({ field, numberField, periodField }) =>
    [field, numberField, periodField].filter((path) => path !== undefined),
  );
  const children = Object.keys(schema.paths).filter((path) => {
    const child = innerSchemaOf(schema.paths[path]);
    return child && withDiscriminators(child).some(anyDeclarationIn);
  });
  return [...own, ...children].map((path) => path.split('.')[0]);
}
