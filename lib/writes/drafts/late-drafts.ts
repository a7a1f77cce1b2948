/**
 * A write may meet a draft that the plugin didn't find beforehand, because it came a moment later.
 * Usually the write is told to pass over such drafts. An upsert can't be, since it would then insert
 * a second document. So for those, this looks for drafts that have come to look as the write leaves them.
 */
import type { Data } from '../../support/data';
import { overlaps, valueAt } from '../../support/paths';
import { pathsNamedBy } from '../../syntax/editable-update';
import { survives } from '../../syntax/on-insert';
import { scopeJson } from '../../values/scope';
import type { DriverCall } from '../common/call';
import { findIds } from '../update-steps/candidates';
import type { QueryWrite } from '../update-steps/query-write';

/** Call this before the writes. After them, the function that it gives finds the `_id`s of such drafts. */
export async function watchForLateDrafts(
  call: DriverCall,
  writes: readonly QueryWrite[],
  unnumbered: Data,
): Promise<() => Promise<unknown[]>> {
  const results = writes.map((write) => ({ ...write, filter: filterAfter(write) }));
  const before = new Set((await findIds(call, results, unnumbered)).map(scopeJson));
  return async () => {
    const after = await findIds(call, results, unnumbered);
    return after.filter((id) => !before.has(scopeJson(id)));
  };
}

/** Matches at least the documents that the write has changed. */
function filterAfter(write: QueryWrite): Data {
  const kept = Object.entries(write.filter).filter(
    ([path]) => path === '_id' || (!path.startsWith('$') && !writesPath(write, path)),
  );
  const given = write.replacement?.body ?? valueAt(write.update, ['$set']) ?? {};
  const set = Object.entries(given).filter(
    ([path, value]) =>
      !path.includes('$') && ['string', 'number', 'boolean'].includes(typeof value),
  );
  return Object.fromEntries([...set, ...kept]);
}

function writesPath({ update = {}, replacement }: QueryWrite, path: string): boolean {
  if (replacement) return !replacement.carried.includes(path);
  if (Array.isArray(update)) return !survives({}, update, path.split('.'));
  return pathsNamedBy(update).some((key) => overlaps(key.split('.'), path.split('.')));
}
