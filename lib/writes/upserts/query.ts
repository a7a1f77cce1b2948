import type { mongo } from 'mongoose';
import { numberFields } from '../../numbering/number-fields';
import type { Data } from '../../support/data';
import { isUnacknowledged, type Call } from '../call';
import { planInsert } from './insert-plan';
import { prepareReplacement } from './replacement';
import { updateOf, type Write } from './write';

type UpdateMethod = 'updateOne' | 'updateMany' | 'findOneAndUpdate';
type ReplaceMethod = 'replaceOne' | 'findOneAndReplace';

/** A replacement that carries values over is sent as an update. */
const AS_UPDATE: Readonly<Record<string, UpdateMethod>> = {
  replaceOne: 'updateOne',
  findOneAndReplace: 'findOneAndUpdate',
};

export function update(
  method: UpdateMethod,
  call: Call,
  filter: Data,
  change: Data | Data[],
): Promise<unknown> {
  const upsert = Boolean(call.options.upsert);
  return run(call, method, { filter, update: change, upsert, many: method === 'updateMany' });
}

export async function replace(
  method: ReplaceMethod,
  call: Call,
  filter: Data,
  body: Data,
): Promise<unknown> {
  return run(call, method, await prepareReplacement(call, filter, body));
}

/**
 * An upsert runs as a plain update first, so a match uses no number. Only a miss draws one, and
 * the write that may then insert carries it: there is no moment for a match to vanish in.
 */
async function run(
  call: Call,
  method: UpdateMethod | ReplaceMethod,
  write: Write,
): Promise<unknown> {
  const { collection, options } = call;
  const send = (sent: Write, overrides?: Data): Promise<unknown> => {
    const change = updateOf(sent);
    const name = change ? (AS_UPDATE[method] ?? method) : method;
    const args = [
      sent.filter,
      change ?? sent.replacement?.body,
      overrides ? { ...options, ...overrides } : options,
    ];
    return Reflect.apply(collection[name], collection, args);
  };
  if (!write.upsert) return send(write);

  const acknowledged = isUnacknowledged(call) && { writeConcern: { w: 1 } };
  const result = await send(write, { upsert: false, ...acknowledged });
  if (hasMatched(method, result, options)) return result;
  const plan = planInsert(call.model, write, false);
  await numberFields(plan.fields, call);
  return send(plan.finish());
}

function hasMatched(method: string, result: unknown, options: Data): boolean {
  if (!method.startsWith('findOne')) return (result as mongo.UpdateResult).matchedCount > 0;
  return (options.includeResultMetadata ? (result as mongo.ModifyResult).value : result) !== null;
}
