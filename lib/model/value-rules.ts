/** Validation comes before numbering, so the plugin checks a generated value against its path's rules itself. */
import { builtInRulesOf } from '../seams/schemas';
import { show } from '../support/rules';
import type { WrittenPath } from './sequence';

const TEXT_SETTERS: Readonly<Record<string, (text: string) => string>> = {
  uppercase: (text) => text.toUpperCase(),
  lowercase: (text) => text.toLowerCase(),
  trim: (text) => text.trim(),
};

/** The application's own validators may need the document or do I/O, so only Mongoose's are asked. */
export function problemWithValue({ path, type }: WrittenPath, value: unknown): string | undefined {
  const broken = builtInRulesOf(type).find(({ validator }) => !validator(value));
  if (broken) return `${show(value)} breaks the "${broken.name}" rule of "${path}".`;
  if (typeof value !== 'string') return undefined;
  // Mongoose runs setters on the values in a query.
  const setter = Object.keys(TEXT_SETTERS).find(
    (name) => type.options[name] && TEXT_SETTERS[name](value) !== value,
  );
  return (
    setter &&
    `the "${setter}" rule of "${path}" would change ${show(value)}, so no query could find it.`
  );
}
