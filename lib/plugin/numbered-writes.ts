import type { Overrides } from '../seams/collections';
import { untyped, type AnyModel, type Collection } from '../seams/types';
import type { Data } from '../support/data';
import { bulkWrite } from '../writes/bulk/bulk-write';
import { callOf, type Call } from '../writes/call';
import { insertMany } from '../writes/insert-many';
import { Query, QUERY_METHODS, type QueryMethod } from '../writes/query';
import { withTransactionIfNeeded } from '../writes/transaction';
import { markSeen, markSent } from './guard';

type Adapter = (call: Call, ...args: never[]) => Promise<unknown>;

/** The driver's methods that can insert, each with its adapter to the numbering stages. */
const ADAPTERS: Readonly<Record<string, Adapter>> = {
  insertMany,
  bulkWrite,
  ...Object.fromEntries(
    (Object.keys(QUERY_METHODS) as QueryMethod[]).map((method) => [
      method,
      (call: Call, filter: Data, change: Data) => new Query(call, method, filter, change).run(),
    ]),
  ),
};

export function numberedWrites(model: AnyModel, collection: Collection, query?: object): Overrides {
  return (method) => {
    if (!Object.hasOwn(ADAPTERS, method)) return undefined;
    return async (...args) => {
      // Mongoose always passes its options, and passes them last.
      const options: Data = args.at(-1) ?? {};
      if (method === 'bulkWrite') markSent(args[0]);
      const result = await (skipsPreHooks(model, options) || options.explain
        ? untyped(collection)[method](...args)
        : withTransactionIfNeeded(callOf(model, collection, options), (call) =>
            ADAPTERS[method](call, ...args),
          ));
      markSeen(query ?? result, method === 'insertMany' ? args[0] : undefined);
      return result;
    };
  };
}

/** `middleware: false` came with Mongoose 9. */
function skipsPreHooks(model: AnyModel, { middleware }: Data): boolean {
  const skips = middleware === false || untyped(middleware)?.pre === false;
  return skips && !model.base.version.startsWith('8.');
}
