/** The highest stored number of each counter. Seeding, automatic or not, is built on it. */
import { sequenceError } from '../errors';
import { collationOf, type Sequence } from '../schema/sequences';
import { scopeJson, type CounterId } from '../sequence/scope';
import { furthest, isPast } from '../sequence/steps';
import { wholeNumberIn } from '../sequence/values';
import { getOrCreate, groupBy, inBatches, toBatches } from '../support/batches';
import { show } from '../support/rules';
import { warnOnce } from '../warnings';
import type { CursorOptions } from './cursor';
import { ShownScopes } from './lacking-scope';
import { isUnreadable, type Row } from './rows';
import { scan } from './scan';
import { Scopes, type KnownCounter } from './scopes';
import { rangesOf, scopeIn, selectionsFor, type Selection } from './selections';

/** What the stored values say about one counter. */
export interface Summary {
  /** The highest number by the exact format, in the scope as it is stored. */
  exact?: bigint;
  /** The highest by any reading. */
  highest?: bigint;
  /** The value that gave `highest`, where only a loose reading did. */
  doubtful?: unknown;
  /** The highest that is stored as text. */
  inText?: bigint;
}

export class Summaries extends Map<KnownCounter, Summary> {
  of(counter: KnownCounter): Summary {
    return getOrCreate(this, counter, () => ({}));
  }

  /** A row can count for several counters: by its value and by `numberField`, and in two scopes. */
  add(row: Row): void {
    const { number, fieldNumber, storedScope, source, stored } = row;
    if (number === undefined) return;
    const { steps, formatter, isTypeGuessed } = source.definition;
    const note = (summary: Summary, one: bigint, isExact: boolean, doubtful?: unknown): void => {
      if (isExact) summary.exact = furthest(steps, one, summary.exact);
      if (isTypeGuessed && typeof stored.value === 'string')
        summary.inText = furthest(steps, one, summary.inText);
      const { highest } = summary;
      if (highest === undefined || isPast(steps, one, highest) || (one === highest && !doubtful))
        [summary.highest, summary.doubtful] = [one, doubtful];
    };
    const isInBoth = row.scope !== storedScope && !row.isInferred;
    for (const scope of isInBoth ? [row.scope, storedScope] : [row.scope]) {
      const isMoved = scope !== storedScope;
      const isExact = !isMoved && !row.isLoose;
      note(
        this.of(scope.counterIn(row.period)),
        number,
        isExact,
        isExact ? undefined : stored.value,
      );
      if (fieldNumber === undefined) continue;
      const byField = this.of(scope.counterIn(row.fieldPeriod));
      note(
        byField,
        fieldNumber,
        !isMoved && Boolean(formatter),
        isMoved ? stored.value : undefined,
      );
    }
  }
}

/** Each different set of ranges adds branches to one `$or`. */
const RANGE_SETS_IN_A_QUERY = 250;
const BRANCHES = 16;

/** What is stored for each of these counters. It reads only their scopes and periods. */
export async function summarize(
  sequence: Sequence,
  ids: readonly CounterId[],
  limits: CursorOptions,
  onRow?: (row: Row) => void,
): Promise<Summary[]> {
  const scopes = new Scopes(sequence);
  const wanted = await scopes.resolve(ids.map(({ scope }) => scope));
  const assumed = new ShownScopes(new Set(wanted));
  const summaries = new Summaries();
  const alike = groupBy(ids, (id) => JSON.stringify(rangesOf(sequence, id)));
  for await (const groups of inBatches(alike.values(), undefined, RANGE_SETS_IN_A_QUERY)) {
    // Each branch of the query repeats the scopes.
    for (const batch of toBatches(groups.flat(), (id) => BRANCHES * scopeJson(id.scope).length)) {
      const select = (source: Sequence): Selection[] =>
        selectionsFor(
          source,
          batch.map(({ scope, period }) => ({ scope: scopeIn(source, sequence, scope), period })),
        );
      // Ranges of text are in binary order, whatever collation the collection has.
      const collation =
        collationOf(sequence) ?? (rangesOf(sequence, batch[0]) && { locale: 'simple' });
      const cursor = { ...limits, collation };
      for await (const rows of scan(scopes, { select, assumed, cursor, highestOnly: true })) {
        for (const row of rows) {
          summaries.add(row);
          onRow?.(row);
        }
      }
    }
  }
  return ids.map(({ period }, index) => summaries.of(wanted[index].counterIn(period)));
}

/** Automatic seeding: the highest number of each counter by any reading, with warnings about doubtful ones. */
export async function highestStored(
  sequence: Sequence,
  ids: readonly CounterId[],
): Promise<(bigint | undefined)[]> {
  // No time limit, not even the client's own: a scan that began again would never get further.
  const limits = sequence.connection.getClient()?.options?.timeoutMS ? { timeoutMS: 0 } : {};
  return (await summarize(sequence, ids, limits, warnIfUnreadable)).map((summary) => {
    refuseIfStoredAsText(sequence, summary);
    if (summary.doubtful === undefined) return summary.highest;
    const problem = `a new counter starts after ${show(summary.doubtful)}, which doesn't have the exact format or lacks its scope. If that value is not of this series, call restart({ at }).`;
    warnOnce('NEXTVAL_LOOSE_VALUE', sequence, problem);
    return summary.highest;
  });
}

export function refuseIfStoredAsText({ name, definition }: Sequence, summary: Summary): void {
  const { inText, exact } = summary;
  if (!definition.isTypeGuessed || inText === undefined || inText !== exact) return;
  throw sequenceError(
    'INVALID_OPTION',
    name,
    `the highest stored value, '${inText}', is text, and nothing names the field's type. Set type: 'string' to go on with text. With type: 'number', queries will not find the old values.`,
  );
}

/** Only of a value that looks like a number. */
export function warnIfUnreadable(row: Row): void {
  const { value } = row.stored;
  if (!isUnreadable(row)) return;
  if (typeof value === 'string' ? !/[0-9]/.test(value) : wholeNumberIn(value) === undefined) return;
  warnOnce(
    'NEXTVAL_UNREADABLE_VALUE',
    row.source,
    `stored values such as ${show(value)} can't be read and were skipped, so their numbers may be issued again. Add their format to "alsoRead" and run seed(). audit() lists them.`,
  );
}
