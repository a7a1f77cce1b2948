/**
 * When a scope's `reset`, `yearStart` or `timeZone` changes, other counters issue its numbers. If it
 * changes back, the old counters are behind. So each counter records its settings, and one that is
 * seeded under some settings takes the mark off the scope's counters that have others. A counter
 * without the current mark is seeded before it is used.
 */
import type { ClientSession } from 'mongoose';
import type { Data } from '../support/data';
import type { CounterSource } from './counter';
import { durableWrite } from './write-options';

/** What a counter of this source records beside `last`. */
export function settingsMark({ settings }: CounterSource): Data {
  return settings === undefined ? {} : { settings };
}

/** Must come before these counters get their mark. */
export async function unmarkOthers(
  source: CounterSource,
  keys: readonly string[],
  session?: ClientSession,
): Promise<void> {
  const { settings, collection } = source;
  if (settings === undefined || keys.length === 0) return;
  // Without a scope, a key has `{}` only if it has a period too.
  const scopes = new Set(keys.map((key) => key.replace(/\|[\d-]+$/, '').replace(/\|\{\}$/, '')));
  // '}' is the character after '|'.
  const $or = [...scopes].flatMap((scope) => [
    { _id: scope },
    { _id: { $gt: `${scope}|`, $lt: `${scope}}` } },
  ]);
  const filter = { $or, settings: { $exists: true, $ne: settings } };
  await durableWrite(source, session, (options) =>
    collection.updateMany(filter, { $unset: { settings: 1 } }, options),
  );
}
