/**
 * Sends each write that Mongoose makes on the driver's collection to the code in writes/ that
 * numbers it. save() doesn't come this way: it has hooks of its own.
 */
import type { Overrides } from '../seams/collections';
import { untyped, type AnyModel, type Collection } from '../seams/types';
import { isPlainObject, type Data } from '../support/data';
import type { DriverOperation } from '../writes/bulk-steps/operations';
import { bulkWrite } from '../writes/bulk-write';
import { callOf, QUERY_METHODS, type DriverCall, type QueryMethod } from '../writes/common/call';
import { withTransactionIfNeeded } from '../writes/common/own-transaction';
import { insertMany } from '../writes/insert-many';
import { update } from '../writes/update';
import { noteSeen } from './guard';

type Adapter = (call: DriverCall, ...args: never[]) => Promise<unknown>;

/**
 * The driver's methods that can insert a document or change a number, each with the function that
 * numbers and sends its call.
 */
const ADAPTERS: Record<string, Adapter> = {
  insertMany,
  bulkWrite: (call, operations: DriverOperation[]) =>
    withTransactionIfNeeded({ ...call, operations }, (prepared) => bulkWrite(prepared, operations)),
};
for (const method of Object.keys(QUERY_METHODS) as QueryMethod[]) {
  ADAPTERS[method] = (call, filter: Data, change: Data) =>
    withTransactionIfNeeded(call, (prepared) => update(prepared, method, filter, change));
}

/**
 * Returns a function that gives the replacement for a method of the driver's collection, or
 * undefined for a method that stays as it is.
 */
export function numberedWrites(
  model: AnyModel,
  collection: Collection,
  query?: { op: string },
): Overrides | undefined {
  // A query that doesn't write gets the native collection.
  if (query && !Object.hasOwn(QUERY_METHODS, query.op)) return undefined;
  return (method) => {
    if (!Object.hasOwn(ADAPTERS, method)) return undefined;
    return async (...args) => {
      // Mongoose always passes its options, and passes them last.
      const options: Data = args.at(-1) ?? {};
      const skipsNumbering = skipsPreHooks(model, options) || options.explain;
      const result = await (skipsNumbering
        ? untyped(collection)[method](...args)
        : ADAPTERS[method](callOf(model, collection, options), ...args));
      noteSeen(query ?? result, method === 'insertMany' ? args[0] : undefined);
      return result;
    };
  };
}

/** Whether the call turns pre hooks off. Mongoose 8 has no `middleware` option, and ignores it. */
function skipsPreHooks(model: AnyModel, { middleware }: Data): boolean {
  const skips = middleware === false || (isPlainObject(middleware) && middleware.pre === false);
  return skips && !model.base.version.startsWith('8.');
}
