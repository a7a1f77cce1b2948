/** A document that lacks a scope path counts for that path's constant default, and for a scope that its value shows. */
import { constantDefaultOf } from '../model/read-paths';
import { hasSettings, type ReadPath, type Sequence } from '../model/sequence';
import { castAsInQuery } from '../seams/schemas';
import { getOrCreate } from '../support/maps';
import { partsOf } from '../values/format';
import { exactly, MAX_LOOSE_LENGTH } from '../values/loose-format';
import { isSameValue } from '../values/scope';
import { readableTemplates, trim } from '../values/values';
import type { KnownScope } from './scopes';

const SHOWN_PATTERNS: Readonly<Record<string, string | undefined>> = {
  ObjectId: '[0-9a-f]{24}|',
  Number: '[0-9]*?',
  Int32: '[0-9]*?',
  BigInt: '[0-9]*?',
};

/** What a value can show in place of a path that the document lacks: the assumed text or none, or else any of its type. */
export function lackingPattern({ type }: ReadPath, assumed: string | undefined): string {
  if (assumed !== undefined) return `${exactly(assumed)}|`;
  return SHOWN_PATTERNS[type?.instance ?? ''] ?? '.*?';
}

export function isShown({ definition }: Sequence, index: number): boolean {
  return readableTemplates(definition)
    .flatMap(partsOf)
    .some((part) => part.kind === 'scope' && part.index === index);
}

/** Whether a document that lacks this path can count for one of these values. */
export function takesLacking(source: Sequence, index: number, wanted: readonly unknown[]): boolean {
  const constant = constantDefaultOf(source.scope[index]);
  // Each scope's settings may show the path.
  const mayShow = isShown(source, index) || hasSettings(source);
  return mayShow || (constant !== undefined && wanted.some((one) => isSameValue(one, constant)));
}

/** The scope value that a save would store for this text: 'F' for 'f', on an `uppercase` path. */
export function valueShown({ type }: ReadPath, text: string): unknown {
  try {
    return type ? castAsInQuery(type, text) : text;
  } catch {
    return text;
  }
}

/** Scopes that a value may show, found without trying each. 'A17' may be of 'a' and of 'A1'. */
export class ShownScopes {
  readonly #byText = new Map<string, KnownScope[]>();
  readonly #lengths = new Set<number>();

  constructor(scopes: Iterable<KnownScope>) {
    for (const scope of scopes) {
      for (const text of scope.texts.filter(Boolean).map((one) => one.toUpperCase())) {
        getOrCreate(this.#byText, text, () => []).push(scope);
        this.#lengths.add(text.length);
      }
    }
  }

  in(value: unknown): Set<KnownScope> {
    const text = typeof value === 'string' ? trim(value).toUpperCase() : '';
    const found = new Set<KnownScope>();
    for (const length of text.length > 2 * MAX_LOOSE_LENGTH ? [] : this.#lengths) {
      for (let at = 0; at + length <= text.length; at++)
        this.#byText.get(text.slice(at, at + length))?.forEach((scope) => found.add(scope));
    }
    return found;
  }
}
