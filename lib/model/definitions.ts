import type { Definition } from '../options/options';
import { attachmentsOf, attachToSchema, type Compiler } from '../seams/compile';
import { innerSchemaOf } from '../seams/schemas';
import type { AnySchema } from '../seams/types';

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

/** A model or a schema, and then its discriminators. */
export function withDiscriminators<Kind extends { discriminators?: Record<string, Kind> }>(
  base: Kind,
): Kind[] {
  return [base, ...Object.values(base.discriminators ?? {})];
}

/** The schemas that this one embeds, at any depth. */
export function childSchemasOf(schema: AnySchema): AnySchema[] {
  const kindsIn = ({ paths }: AnySchema): AnySchema[] =>
    Object.values(paths)
      .flatMap((type) => innerSchemaOf(type) ?? [])
      .flatMap(withDiscriminators);
  const children = new Set(kindsIn(schema));
  for (const child of children) for (const kind of kindsIn(child)) children.add(kind);
  return [...children];
}

/** A declaration on the schema, or on a schema that it embeds. */
export function anyDeclarationIn(schema: AnySchema): Declaration | undefined {
  return (
    attachmentsOf<Declaration>(schema).at(-1) ??
    childSchemasOf(schema)
      .flatMap(attachmentsOf<Declaration>)
      .at(0)
  );
}

/** The top-level paths that have a number in them. */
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
