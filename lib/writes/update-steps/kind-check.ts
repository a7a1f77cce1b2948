/**
 * Describes, for the server, the documents that a change of the discriminator key would give other
 * sequences.
 */
import { modelForData } from '../../model/sequences';
import { discriminatorFilterOf } from '../../seams/schemas';
import type { AnyModel } from '../../seams/types';
import type { Data } from '../../support/data';
import { documentFromFilter, UNKNOWN } from '../../syntax/filters';
import type { DriverCall } from '../common/call';
import { changesKind, kindsOf, sequenceOfOnlyOne } from '../common/ways-around';
import type { QueryWrite, ServerCheck } from './query-write';

/** `value` is what the write leaves in the discriminator key. */
export function kindChecksFor(call: DriverCall, write: QueryWrite, value: unknown): ServerCheck[] {
  const kinds = kindsOf(call.model);
  const [base] = kinds;
  const key = base.schema.get('discriminatorKey')!;
  const targets = value === UNKNOWN ? kinds : [modelForData(base, { [key]: value })];
  const inFilter = documentFromFilter(write.filter)[key];
  const isFiltered = inFilter !== undefined && inFilter !== UNKNOWN;
  const sources = isFiltered ? [modelForData(base, { [key]: inFilter })] : kinds;
  return sources.flatMap((source): ServerCheck[] => {
    const [unshared] = targets.flatMap((target) => sequenceOfOnlyOne(source, target, call) ?? []);
    if (!unshared) return [];
    return [{ refusedIf: ifOfKind(source, kinds, key), error: () => changesKind(unshared) }];
  });
}

/** A document is of the base model if it is of no other. */
function ifOfKind(kind: AnyModel, [base, ...others]: AnyModel[], key: string): Data {
  if (kind !== base) return discriminatorFilterOf(kind.schema);
  return { [key]: { $nin: others.map(({ schema }) => discriminatorFilterOf(schema)[key]) } };
}
