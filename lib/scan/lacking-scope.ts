/**
 * Decides which scope a document counts for when it lacks a scope path, as old documents often do.
 *
 * It counts for that path's constant default, and for a scope that its value shows. For example,
 * with the format '{tenant}-{seq}', `{ number: 'north-7' }` counts for the tenant 'north'.
 * Otherwise that tenant's counter would issue 'north-7' again.
 */
import { constantDefaultOf } from '../model/read-paths';
import { hasSettings, type ReadPath, type Sequence } from '../model/sequence';
import { castAsInQuery } from '../seams/schemas';
import { getOrCreate } from '../support/maps';
import { partsOf } from '../values/format';
import { scopeValuePattern, MAX_LOOSE_LENGTH } from '../values/loose-format';
import { isSameValue } from '../values/scope';
import { readableTemplates, trim } from '../values/values';
import type { KnownScope } from './scopes';

/** What a scope value of each schema type looks like inside a formatted value. It may be empty. */
const SHOWN_PATTERNS: Readonly<Record<string, string | undefined>> = {
  ObjectId: '[0-9a-f]{24}|',
  Number: '[0-9]*?',
  Int32: '[0-9]*?',
  BigInt: '[0-9]*?',
};

/**
 * Returns the pattern for the part of a value that shows a scope path which the document lacks. It
 * matches the `assumed` text or nothing. Without `assumed`, it matches any text of the path's type.
 */
export function lackingPattern({ type }: ReadPath, assumed: string | undefined): string {
  if (assumed !== undefined) return `${scopeValuePattern(assumed)}|`;
  return SHOWN_PATTERNS[type?.instance ?? ''] ?? '.*?';
}

/** Whether any readable format of the sequence shows the scope path at `index`. */
export function isShown({ definition }: Sequence, index: number): boolean {
  return readableTemplates(definition)
    .flatMap(partsOf)
    .some((part) => part.kind === 'scope' && part.index === index);
}

/**
 * Whether a document that lacks the scope path at `index` can count for one of the `wanted` values.
 */
export function acceptsLackingPath(
  source: Sequence,
  index: number,
  wanted: readonly unknown[],
): boolean {
  const constant = constantDefaultOf(source.scope[index]);
  // A scope's settings may give it a format that shows the path, even if the schema's doesn't.
  const mayShow = isShown(source, index) || hasSettings(source);
  if (mayShow) return true;
  return constant !== undefined && wanted.some((value) => isSameValue(value, constant));
}

/**
 * Returns the scope value that a save would store for this text, such as 'F' for 'f' on an
 * `uppercase` path.
 */
export function valueShown({ type }: ReadPath, text: string): unknown {
  try {
    return type ? castAsInQuery(type, text) : text;
  } catch {
    return text;
  }
}

/**
 * An index of scopes by their text. It finds the scopes that a value may show without trying each
 * of them. For example, 'A17' may belong to the scope 'a' and to the scope 'A1'.
 */
export class ShownScopes {
  readonly #byText = new Map<string, KnownScope[]>();
  readonly #lengths = new Set<number>();

  constructor(scopes: Iterable<KnownScope>) {
    for (const scope of scopes) {
      for (const original of scope.texts.filter(Boolean)) {
        const text = original.toUpperCase();
        getOrCreate(this.#byText, text, () => []).push(scope);
        this.#lengths.add(text.length);
      }
    }
  }

  /** Returns the scopes whose text occurs anywhere in the value, in any case. */
  in(value: unknown): Set<KnownScope> {
    const text = typeof value === 'string' ? trim(value).toUpperCase() : '';
    const found = new Set<KnownScope>();
    // Longer text is never read loosely. The limit is in characters, and each may take two UTF-16
    // units.
    if (text.length > 2 * MAX_LOOSE_LENGTH) return found;
    for (const length of this.#lengths) {
      for (let at = 0; at + length <= text.length; at++) {
        this.#byText.get(text.slice(at, at + length))?.forEach((scope) => found.add(scope));
      }
    }
    return found;
  }
}
