import { InvalidArgumentError } from 'commander';
import type { Sequence } from '../model/sequence';
import { bsonTypeOf, isPlainObject } from '../support/data';
import { canonicalScopeValue } from '../values/scope';
import { messageOf, UsageError } from './failure';

/** Relaxed Extended JSON, but exact beyond 2^53. */
export function toJson({ connection }: Sequence, value: unknown): string {
  return connection.base.mongo.BSON.EJSON.stringify(withExactLongs(value));
}

function withExactLongs(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withExactLongs);
  if (isPlainObject(value)) {
    return Object.fromEntries(
      Object.entries(value).map(([key, item]) => [key, withExactLongs(item)]),
    );
  }
  if (typeof value !== 'bigint' && bsonTypeOf(value) !== 'Long') return value;
  const number = canonicalScopeValue(value);
  return typeof number === 'bigint' ? { $numberLong: String(number) } : number;
}

/** Values are made by the sequence's own driver: another version of it would refuse them. */
export function fromJson({ connection }: Sequence, json: string | undefined): unknown {
  if (json === undefined) return undefined;
  try {
    return connection.base.mongo.BSON.EJSON.parse(json, { useBigInt64: true });
  } catch (error) {
    throw new UsageError(`${json} is not valid Extended JSON: ${messageOf(error)}`);
  }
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
  if (/^-?\d+$/.test(text) && typeof value === 'number' && !Number.isSafeInteger(value)) {
    return JSON.stringify({ $numberLong: text });
  }
  if (value !== undefined) return text;
  if (!/^[{"]/.test(text)) return JSON.stringify(text);
  throw new UsageError(`the _id ${text} is not JSON. Quote it for the shell: '{"$oid":"…"}'.`);
}

/** A value as it must be typed after a flag in a POSIX shell. */
export function shellWord(sequence: Sequence, value: unknown): string {
  return inQuotes(toJson(sequence, value));
}

/** Text as a POSIX shell must be given it. */
export function quoted(text: string): string {
  return /^[\w./,=:@+-]+$/.test(text) ? text : inQuotes(text);
}

function inQuotes(text: string): string {
  return `'${text.replaceAll("'", `'\\''`)}'`;
}
