import { InvalidArgumentError } from 'commander';
import type { Sequence } from '../model/sequence';
import { bsonTypeOf, isPlainObject } from '../support/data';
import { canonicalScopeValue } from '../values/scope';
import { inQuotes, printable } from './escape';
import { InexactNumber, parseExactly } from './exact-json';
import { messageOf, UsageError } from './failure';

/** Relaxed Extended JSON, but a number beyond 2^53 names its type, so that it is read back exactly. */
export function toJson({ connection }: Sequence, value: unknown): string {
  return printable(connection.base.mongo.BSON.EJSON.stringify(withExactNumbers(value)));
}

function withExactNumbers(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withExactNumbers);
  if (isPlainObject(value)) {
    return Object.fromEntries(
      Object.entries(value).map(([key, item]) => [key, withExactNumbers(item)]),
    );
  }
  if (typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER)
    return { $numberDouble: String(value) };
  if (typeof value !== 'bigint' && bsonTypeOf(value) !== 'Long') return value;
  const number = canonicalScopeValue(value);
  return typeof number === 'bigint' ? { $numberLong: String(number) } : number;
}

/** The value of a flag that `objectFlag` or `idFlag` has accepted. */
export function fromJson(sequence: Sequence, json: string | undefined): unknown {
  if (json === undefined) return undefined;
  try {
    return withBsonValues(sequence, parseExactly(json));
  } catch (error) {
    if (error instanceof InexactNumber) throw new UsageError(error.message);
    throw new UsageError(`${json} is not valid Extended JSON: ${messageOf(error)}`);
  }
}

/** Values are made by the sequence's own driver: another version of it would refuse them. */
export function withBsonValues({ connection }: Sequence, json: unknown): unknown {
  return connection.base.mongo.BSON.EJSON.parse(JSON.stringify(json), { useBigInt64: true });
}

function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** The JSON of a flag that takes an object. */
export function objectFlag(text: string): string {
  if (isPlainObject(parsed(text))) return text;
  throw new InvalidArgumentError(`Use a JSON object, quoted for the shell: '{"tenant":"north"}'.`);
}

/** The JSON of a flag that takes an `_id`. Bare text is a string. */
export function idFlag(text: string): string {
  const value = /^[0-9a-f]{24}$/.test(text) ? undefined : parsed(text);
  if (value !== undefined) return text;
  if (!/^[{"]/.test(text)) return JSON.stringify(text);
  throw new UsageError(`the _id ${text} is not JSON. Quote it for the shell: '{"$oid":"…"}'.`);
}

/** A value as it must be typed after a flag in a POSIX shell. */
export function shellWord(sequence: Sequence, value: unknown): string {
  return inQuotes(toJson(sequence, value));
}
