/**
 * A write may meet a "late" draft, which appeared just after the plugin had looked for drafts.
 * Usually the write gets a condition that skips such drafts. An upsert can't, since it would then
 * insert a second document.
 *
 * So this file searches twice, before and after the write, for unnumbered documents that have the
 * values which the write leaves. One that only the second search finds may be a late draft.
 */
import type { Data } from '../../support/data';
import { overlaps, valueAt } from '../../support/paths';
import { pathsNamedBy } from '../../syntax/editable-update';
import { survives } from '../../syntax/on-insert';
import { scopeJson } from '../../values/scope';
import type { DriverCall } from '../common/call';
import { findIds } from '../update-steps/candidates';
import type { QueryWrite } from '../update-steps/query-write';

/**
 * Call this before the writes. After them, the function that it gives finds the `_id`s of such
 * drafts.
 */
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

/**
 * Builds a filter that matches at least the documents that the write has changed. It has the
 * write's conditions on the paths that stay, and the plain values that the write sets.
 */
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
