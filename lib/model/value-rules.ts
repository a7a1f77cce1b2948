/**
 * Checks a generated value against the rules of its schema path. Mongoose can't do that, because it
 * validates a document before the plugin numbers it.
 */
import { builtInRulesOf } from '../seams/schemas';
import { show } from '../support/rules';
import type { WrittenPath } from './sequence';

const TEXT_SETTERS: Readonly<Record<string, (text: string) => string>> = {
  uppercase: (text) => text.toUpperCase(),
  lowercase: (text) => text.toLowerCase(),
  trim: (text) => text.trim(),
};

/**
 * Says why the path can't hold this value, or returns undefined if it can. Only Mongoose's built-in
 * rules are checked, because the application's own validators may need the document or do I/O.
 */
export function problemWithValue({ path, type }: WrittenPath, value: unknown): string | undefined {
  const broken = builtInRulesOf(type).find(({ validator }) => !validator(value));
  if (broken) return `${show(value)} breaks the "${broken.name}" rule of "${path}".`;
  if (typeof value !== 'string') return undefined;

  // Mongoose runs setters on the values in a query too. On a lowercase path, a search for
  // "INV-1" looks for "inv-1", and would never find the stored value.
  const setter = Object.keys(TEXT_SETTERS).find(
    (name) => type.options[name] && TEXT_SETTERS[name](value) !== value,
  );
  if (!setter) return undefined;
  return `the "${setter}" rule of "${path}" would change ${show(value)}, so no query could find it.`;
}
