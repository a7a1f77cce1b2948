/**
 * Reads and prints values as MongoDB's Extended JSON, such as {"$oid":"…"}. Whatever a command
 * prints can be pasted back into a flag, and means the same value.
 */
import { InvalidArgumentError } from 'commander';
import type { Sequence } from '../model/sequence';
import { bsonTypeOf, isPlainObject } from '../support/data';
import { canonicalScopeValue } from '../values/scope';
import { inQuotes, printable } from './escape';
import { InexactNumber, parseExactly } from './exact-json';
import { messageOf, UsageError } from './failure';

/**
 * Prints relaxed Extended JSON. A number beyond 2^53 names its type, so that it is read back
 * exactly.
 */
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

/** Parses the JSON that `objectFlag` or `idFlag` has accepted. */
export function fromJson(sequence: Sequence, json: string | undefined): unknown {
  if (json === undefined) return undefined;
  try {
    return withBsonValues(sequence, parseExactly(json));
  } catch (error) {
    if (error instanceof InexactNumber) throw new UsageError(error.message);
    throw new UsageError(`${json} is not valid Extended JSON: ${messageOf(error)}`);
  }
}

/**
 * Turns Extended JSON into ObjectIds, dates and so on. It uses the sequence's own driver, because a
 * driver refuses the BSON values of another version.
 */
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

/**
 * Checks the text of a flag that takes an object. It stays text until `fromJson`, because the
 * driver that must make its values isn't known yet.
 */
export function objectFlag(text: string): string {
  if (isPlainObject(parsed(text))) return text;
  throw new InvalidArgumentError(`Use a JSON object, quoted for the shell: '{"tenant":"north"}'.`);
}

/**
 * Turns the text of a flag that takes an `_id` into JSON. Text that isn't JSON is taken as a
 * string.
 */
export function idFlag(text: string): string {
  // The hex form of an ObjectId may happen to be a valid JSON number, but it is meant as text.
  const isHexId = /^[0-9a-f]{24}$/.test(text);
  if (!isHexId && parsed(text) !== undefined) return text;
  const isMeantAsJson = /^[{"]/.test(text);
  if (!isMeantAsJson) return JSON.stringify(text);
  throw new UsageError(`the _id ${text} is not JSON. Quote it for the shell: '{"$oid":"…"}'.`);
}

/** Spells a value as it must be typed after a flag in a POSIX shell. */
export function shellWord(sequence: Sequence, value: unknown): string {
  return inQuotes(toJson(sequence, value));
}
