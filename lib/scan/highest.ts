/** The highest stored number of each counter. Seeding, automatic or not, is built on it. */
import { sequenceError } from '../errors';
import { collationOf, declaredOf, hasSettings, type Sequence } from '../model/sequence';
import { adaptedTo } from '../model/series';
import { groupBy, inBatches, toBatches } from '../support/batches';
import { getOrCreate } from '../support/maps';
import { show } from '../support/rules';
import { scopeJson } from '../values/scope';
import { furthest, isPast, lastCovering } from '../values/steps';
import { wholeNumberIn } from '../values/values';
import { warnOnce } from '../warnings';
import type { CursorOptions } from './cursor';
import { ShownScopes } from './lacking-scope';
import { isUnreadable, type Row } from './rows';
import { scan } from './scan';
import { Scopes, type KnownCounter } from './scopes';
import { rangesOf, scopeIn, selectionsFor, type Selection, type WantedCounter } from './selections';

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

/** What is stored for each of these counters of one sequence. It reads only their scopes and periods. */
export async function summarize(
  counters: readonly WantedCounter[],
  limits: CursorOptions,
  onRow?: (row: Row) => void,
): Promise<Summary[]> {
  const found = new Map<WantedCounter, Summary>();
  for (const group of withOneVariantEach(counters)) {
    const sequence = declaredOf(group[0].sequence);
    const variants = new Map(group.map((one) => [scopeJson(one.id.scope), one.sequence]));
    const scopes = new Scopes(sequence, [], async (scope) =>
      hasSettings(sequence) ? variants.get(scopeJson(scope)) : sequence,
    );
    const wanted = await scopes.resolve(group.map(({ id }) => id.scope));
    const [assumed, summaries] = [new ShownScopes(new Set(wanted)), new Summaries()];
    for await (const batch of inQueries(group)) {
      const select = (source: Sequence): Selection[] =>
        selectionsFor(batch.flatMap((counter) => asStoredBy(source, counter) ?? []));
      // Ranges of text are in binary order, whatever collation the collection has.
      const collation =
        collationOf(sequence) ?? (batch.some(rangesOf) ? { locale: 'simple' } : undefined);
      const cursor = { ...limits, collation };
      for await (const rows of scan(scopes, { select, assumed, cursor, highestOnly: true })) {
        for (const row of rows) {
          summaries.add(row);
          onRow?.(row);
        }
      }
    }
    group.forEach((one, index) =>
      found.set(one, summaries.of(wanted[index].counterIn(one.id.period))),
    );
  }
  return counters.map((counter) => found.get(counter)!);
}

/** One scan reads a scope in one way. So there is one group, unless a scope's settings have just changed. */
function withOneVariantEach(counters: readonly WantedCounter[]): Iterable<WantedCounter[]> {
  const seen = new Map<string, Sequence[]>();
  return groupBy(counters, ({ sequence, id }) => {
    const variants = getOrCreate(seen, scopeJson(id.scope), () => []);
    return variants.includes(sequence) ? variants.indexOf(sequence) : variants.push(sequence) - 1;
  }).values();
}

async function* inQueries(counters: readonly WantedCounter[]): AsyncGenerator<WantedCounter[]> {
  const alike = groupBy(counters, (counter) => JSON.stringify(rangesOf(counter)));
  for await (const groups of inBatches(alike.values(), undefined, RANGE_SETS_IN_A_QUERY)) {
    // Each branch of the query repeats the scopes.
    yield* toBatches(groups.flat(), ({ id }) => BRANCHES * scopeJson(id.scope).length);
  }
}

/** The counter as the sequence's own model has it, or one that shares the series. */
function asStoredBy(source: Sequence, counter: WantedCounter): WantedCounter | undefined {
  const { sequence, id } = counter;
  if (source === declaredOf(sequence)) return counter;
  const adapted = adaptedTo(sequence, source);
  const scope = scopeIn(source, sequence, id.scope);
  return adapted && { sequence: adapted, id: { scope, period: id.period } };
}

/** Automatic seeding: the highest number of each counter by any reading, with warnings about doubtful ones. */
export async function highestStored(
  counters: readonly WantedCounter[],
): Promise<(bigint | undefined)[]> {
  if (counters.length === 0) return [];
  const [{ sequence }] = counters;
  // No time limit, not even the client's own: a scan that began again would never get further.
  const limits = sequence.connection.getClient()?.options?.timeoutMS ? { timeoutMS: 0 } : {};
  return (await summarize(counters, limits, warnIfUnreadable)).map((summary) => {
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

/** What counters of one sequence must hold at least, so that they issue no stored value. */
export async function lastsCoveringStored(counters: readonly WantedCounter[]): Promise<bigint[]> {
  const { definition, seededFrom } = counters[0].sequence;
  if (seededFrom)
    return lastsCoveringStored(counters.map(({ id }) => ({ id, sequence: seededFrom })));
  const highest = definition.autoSeed ? await highestStored(counters) : [];
  return counters.map(({ sequence }, index) =>
    lastCovering(sequence.definition.steps, highest[index]),
  );
}
