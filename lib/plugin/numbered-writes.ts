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

/** The driver's methods that can insert, each with the adapter that turns its call into slots. */
const ADAPTERS: Readonly<Record<string, Adapter>> = {
  insertMany,
  bulkWrite: (call, operations: DriverOperation[]) =>
    withTransactionIfNeeded({ ...call, operations }, (own) => bulkWrite(own, operations)),
  ...Object.fromEntries(
    (Object.keys(QUERY_METHODS) as QueryMethod[]).map((method) => [
      method,
      (call: DriverCall, filter: Data, change: Data) =>
        withTransactionIfNeeded(call, (own) => update(own, method, filter, change)),
    ]),
  ),
};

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
      const result = await (skipsPreHooks(model, options) || options.explain
        ? untyped(collection)[method](...args)
        : ADAPTERS[method](callOf(model, collection, options), ...args));
      noteSeen(query ?? result, method === 'insertMany' ? args[0] : undefined);
      return result;
    };
  };
}

/** `middleware: false` came with Mongoose 9. */
function skipsPreHooks(model: AnyModel, { middleware }: Data): boolean {
  const skips = middleware === false || (isPlainObject(middleware) && middleware.pre === false);
  return skips && !model.base.version.startsWith('8.');
}
