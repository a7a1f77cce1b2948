import { types } from 'node:util';
import type { mongo } from 'mongoose';
import { collationOf, collectionOf, type Sequence } from '../schema/sequences';
import { numberedBounds } from '../schema/unique-index';
import { PERIOD_PARTS } from '../sequence/calendar';
import { DATE_TOKENS, escapeRegex, fixedText, tokenText } from '../sequence/format';
import { scopeJson, type CounterId } from '../sequence/scope';
import { furthest } from '../sequence/steps';
import { scopeTexts, WHITESPACE } from '../sequence/values';
import { mapConcurrently } from '../support/collections';
import type { Data } from '../support/data';
import { literal, toBigInt } from './expressions';
import { freshRead } from './fresh-read';
import { furthestOf, counterIdFrom, counterGroup, seriesStages } from './reading';
import { spellingsOf } from './scope-spellings';

/** The highest number stored in each of these ids, from one aggregation that the default index serves. */
export async function highestStored(
  sequence: Sequence,
  ids: readonly CounterId[],
  limits: Pick<mongo.AggregateOptions, 'maxTimeMS' | 'session'>,
): Promise<(bigint | undefined)[]> {
  const collation = collationOf(sequence);
  // Only the server can tell which spellings are a scope's, and it is asked about one at a time.
  if (collation && ids.length > 1) {
    return (await mapConcurrently(ids, 8, (id) => highestStored(sequence, [id], limits))).flat();
  }
  const isWanted = ids.length === 1 &&
    sequence.scope.length > 0 && { $eq: ['$scope', literal(ids[0].scope)] };
  const pipeline = [
    ...seriesStages(sequence, { match: (source) => documentsOf(source, sequence, ids) }),
    {
      $group: {
        _id: counterGroup(sequence),
        highest: furthestOf(sequence, '$number'),
        isWanted: { $max: isWanted },
      },
    },
  ];
  const identity = ({ scope, period }: CounterId): string => scopeJson([scope, period]);
  const found = new Map(ids.map((id): [string, bigint | undefined] => [identity(id), undefined]));
  // A transaction can't run the `$unionWith` of a shared series, so that reads what is committed.
  const session = pipeline.some((stage) => '$unionWith' in stage) ? undefined : limits.session;
  const options = { ...limits, ...freshRead(session), collation, allowDiskUse: true };
  // Before the first connection, Mongoose gives a promise of the cursor.
  for await (const { _id, highest, isWanted } of await collectionOf(sequence).aggregate(
    pipeline,
    options,
  )) {
    const stored = counterIdFrom(sequence, _id);
    const id = identity(isWanted ? { ...stored, scope: ids[0].scope } : stored);
    if (highest === null || !found.has(id)) continue;
    found.set(id, furthest(sequence.definition.steps, toBigInt(highest), found.get(id)));
  }
  return ids.map((id) => found.get(identity(id)));
}

/** Selects at least the numbered documents of these ids. */
function documentsOf(source: Sequence, series: Sequence, ids: readonly CounterId[]): Data {
  const scopes = ids.map(({ scope }) =>
    source.scope.map(({ name }) => scope[series.definition.scope.indexOf(name)]),
  );
  const inScope: Data = {};
  source.scope.forEach((input, index) => {
    const values = scopes.flatMap((scope) => spellingsOf(source, input, scope[index]));
    // `$in` would run a regex, and can't find the array element that lacks a path.
    if (values.some((value) => types.isRegExp(value) || (value === null && !input.inRoot))) return;
    inScope[input.path] = { $in: values };
  });
  const { number, text } = numberedBounds();
  const prefix = ids.length === 1 ? knownPrefix(source, scopes[0], ids[0].period) : '';
  // A new period then reads its own values, and not those of all periods before it.
  // A RegExp would spell a line end as `\n`, which the server can't turn into an index bound.
  const { BSONRegExp } = source.connection.base.mongo;
  const starts = prefix && {
    $in: [prefix, ...WHITESPACE].map((start) => new BSONRegExp(`^${escapeRegex(start)}`)),
  };
  const bounds = source.definition.template ? [{ ...text, ...starts }] : [number, text];
  return { $or: bounds.map((bound) => ({ ...inScope, [source.path]: bound })) };
}

/** How every value of this scope and period begins, as far as printable ASCII goes. */
function knownPrefix(
  { definition }: Sequence,
  scope: readonly unknown[],
  period: string | null,
): string {
  const { template, reset } = definition;
  if (!template || !reset || !period) return '';
  const [year, month, day] = period.split('-');
  let prefix = '';
  for (const part of template.before) {
    if (part.kind !== 'date') prefix += fixedText(part, scopeTexts(scope));
    else if (PERIOD_PARTS[reset].includes(DATE_TOKENS[part.token].part))
      prefix += tokenText(part.token, { year, month, day });
    else break;
  }
  // The server refuses a regex of more than 32 kB.
  return /^[ -~]{0,200}/.exec(prefix)?.[0] ?? '';
}
