/** One scope's own options. They come from outside, such as a tenant's record, so they are validated. */
import { problemIn, sequenceError, SequenceError } from '../errors';
import { remembered, type WriteContext } from '../model/context';
import { hasSettings, type Sequence } from '../model/sequence';
import { aShortFormat, OPTION_TABLE } from '../options/option-table';
import type { Definition } from '../options/options';
import { redefine } from '../options/resolve-options';
import type { AnyDocument } from '../seams/types';
import { limited } from '../support/batches';
import { isPlainObject, withoutUndefined, type Data } from '../support/data';
import { getOrCreate, hiddenField, RecentMap } from '../support/maps';
import { oneOf, problemWithOptions, show } from '../support/rules';
import { withTimeLimit } from '../support/timers';
import { CALENDAR_YEAR, DATE_TOKENS, periodRule, type Reset } from '../values/period';
import { scopeJson } from '../values/scope';
import { showThrown } from '../values/user-functions';
import { isBlank, namedScope, repeatsBetweenPeriods, trim } from '../values/values';
import { warnOnce } from '../warnings';

const RULES = {
  format: aShortFormat,
  reset: oneOf('year', 'month', 'day', 'never'),
  timeZone: OPTION_TABLE.timeZone,
  yearStart: OPTION_TABLE.yearStart,
  start: { ...OPTION_TABLE.start, expected: "a whole number, such as 5001 or '5001'" },
};

/** Scopes with equal settings share one sequence, so that they are drawn and read together. */
const variants = hiddenField<Sequence, RecentMap<string, Sequence>>();

const hidesReset = hiddenField<Sequence, boolean>();

const HIDDEN_RESET =
  'the inherited format can\'t show this "reset", so the count would not start again in each period. Give a "format" too.';

/** The sequence as it is for this scope. It asks `settings` once for each scope of a write. */
export async function sequenceFor(
  sequence: Sequence,
  scope: readonly unknown[],
  context: WriteContext,
): Promise<Sequence> {
  if (!hasSettings(sequence)) return sequence;
  const known = remembered(context, sequence, () => new Map<string, Promise<Sequence>>());
  // `settings` may use the session, which runs one command at a time.
  const inTurn = remembered(context, RULES, () => limited(context.session ? 1 : 16));
  const variant = await getOrCreate(known, scopeJson(scope), async () =>
    variantOf(sequence, scope, await inTurn(() => ask(sequence, scope, context))),
  );
  if (hidesReset.get(variant))
    warnOnce('NEXTVAL_HIDDEN_RESET', sequence, inSettingsOf(sequence, scope, HIDDEN_RESET));
  return variant;
}

/** The sequence that a scope's counters belong to. */
export async function countingSequenceFor(
  sequence: Sequence,
  scope: readonly unknown[],
  context: WriteContext,
): Promise<Sequence> {
  const variant = await sequenceFor(sequence, scope, context);
  return variant.series ?? variant;
}

/** One scope's bad settings must not stop a routine for the others. */
export function variantOrError(
  sequence: Sequence,
  scope: readonly unknown[],
  context: WriteContext,
): Promise<Sequence | InvalidSettings> {
  return countingSequenceFor(sequence, scope, context).catch((error) =>
    error instanceof InvalidSettings ? error : Promise.reject(error),
  );
}

function ask(
  { definition, name }: Sequence,
  scope: readonly unknown[],
  context: WriteContext,
): Promise<unknown> {
  const named = namedScope(definition, scope);
  // Those behind a call that gave no answer would each wait as long again.
  const failed = remembered(context, ask, (): { error?: Error } => ({}));
  if (failed.error) throw failed.error;
  const late = (): Error =>
    (failed.error = sequenceError(
      'TIMEOUT',
      name,
      `"settings" gave no answer for ${show(named)} within ${definition.timeoutMS} ms. Make it faster, or raise "timeoutMS".`,
    ));
  const answer = async (): Promise<unknown> => {
    try {
      return await definition.settings!(named, { session: context.session });
    } catch (error) {
      if (error instanceof SequenceError || isDatabaseError(error)) throw error;
      const problem = `"settings" threw ${showThrown(error)} for ${show(named)}. Mend the function, or that scope's data.`;
      throw sequenceError('INVALID_OPTION', name, problem, error);
    }
  };
  return withTimeLimit(definition.timeoutMS, late, answer());
}

/** A failed query is no fault of the option, and the retry of a transaction must see its labels. */
function isDatabaseError(error: unknown): boolean {
  return String((error as Error | undefined)?.name).startsWith('Mongo');
}

/** For settings that are not saved yet. It also refuses what a write would only warn of. */
export function previewOf(sequence: Sequence, scope: readonly unknown[], given: unknown): Sequence {
  const variant = variantOf(sequence, scope, given);
  if (hidesReset.get(variant)) throw new InvalidSettings(sequence, scope, HIDDEN_RESET);
  return variant;
}

export class InvalidSettings extends SequenceError {
  constructor(sequence: Sequence, scope: readonly unknown[], problem: string) {
    super(
      'INVALID_OPTION',
      `Sequence "${sequence.name}": ${inSettingsOf(sequence, scope, problem)}`,
    );
  }
}

function inSettingsOf(
  { definition }: Sequence,
  scope: readonly unknown[],
  problem: string,
): string {
  return `in the settings of ${show(namedScope(definition, scope))}, ${problem}`;
}

function variantOf(sequence: Sequence, scope: readonly unknown[], given: unknown): Sequence {
  const settings = tidy(given);
  const problem = problemWithOptions(settings, RULES);
  if (problem) throw new InvalidSettings(sequence, scope, problem);
  try {
    const known = getOrCreate(variants, sequence, () => new RecentMap(10_000));
    const values = Object.keys(RULES).map((name) => (settings as Data)[name]);
    return getOrCreate(known, scopeJson(values), () => withSettings(sequence, settings as Data));
  } catch (error) {
    if (!(error instanceof SequenceError)) throw error;
    throw new InvalidSettings(sequence, scope, problemIn(error));
  }
}

/** Settings often come as a subdocument, with its `_id` and with nulls, or from a form, where all is text. */
function tidy(given: unknown): unknown {
  const data =
    (given as Partial<AnyDocument> | null)?.toObject?.({ virtuals: false }) ?? given ?? {};
  if (!isPlainObject(data)) return data;
  const filled = Object.entries(data).filter(([key, value]) => key !== '_id' && !isBlank(value));
  const settings = Object.fromEntries(filled);
  // Only plain digits count. In much of the world, '5.000' means five thousand.
  if (typeof settings.start === 'string' && /^-?[0-9]{1,19}$/.test(trim(settings.start)))
    settings.start = BigInt(trim(settings.start));
  return settings;
}

function withSettings(declared: Sequence, settings: Data): Sequence {
  const { format, alsoRead = [] } = declared.definition.options;
  // A scope may have used the plugin's own format before it had one.
  const earlier =
    settings.format && settings.format !== format && aShortFormat.accepts(format)
      ? [String(format)]
      : [];
  const changes = {
    ...settings,
    ...(settings.reset === 'never' && { reset: undefined }),
    alsoRead: [alsoRead, earlier].flat(),
  };
  const definition = redefine(declared.definition, changes);
  const { reset, yearStart, timeZone } = definition;
  const adapt = (sharer: Sequence): Sequence => adapted(sharer, settings, definition);
  const calendar = reset ? `${reset} ${yearStart} ${timeZone}` : 'never';
  const runsOn = runsPeriodsTogether(declared.definition, settings, definition);
  const marked = (own: Pick<Sequence, 'definition' | 'adapt'>, mark: string): Sequence => ({
    ...declared,
    ...own,
    declared,
    mark: { settings: mark },
    queuePrefix: `${declared.queuePrefix}${mark}\0`,
  });
  const longer = runsOn ? seriesOf(definition, settings) : undefined;
  // 1.2 gives this mark to each shorter period's counter, and so takes this one for part of the series.
  const series = longer && {
    ...marked(
      longer,
      `${calendar} within ${longer.definition.reset ?? 'all'} ${longer.definition.yearStart}`,
    ),
    isSeries: true,
  };
  const variant = { ...marked({ definition, adapt }, calendar), series };
  hidesReset.set(variant, runsOn && !settings.format);
  return variant;
}

/** Whether a scope has given half of a pair, so that two of its periods would write the same text. */
function runsPeriodsTogether(declared: Definition, settings: Data, own: Definition): boolean {
  const repeats = (definition: Definition): boolean =>
    !definition.formatter && repeatsBetweenPeriods(definition);
  return repeats(own) && !repeats(declared) && !(settings.format && settings.reset);
}

/** The definition whose periods are the shortest that the format tells apart. */
function seriesOf(own: Definition, { format }: Data): Pick<Sequence, 'definition' | 'adapt'> {
  const tokens = own.template?.dateTokens ?? [];
  const isFiscal = tokens.some((token) => DATE_TOKENS[token].kind !== 'calendar');
  const yearStart = isFiscal ? own.yearStart : CALENDAR_YEAR;
  // A month in which the fiscal year turns belongs to two years.
  const fitsYears = own.reset === 'day' || (own.reset === 'month' && yearStart.endsWith('-01'));
  const longer: Reset[] = [
    ...(own.reset === 'day' ? ['month' as const] : []),
    ...(fitsYears ? ['year' as const] : []),
  ];
  const reset = longer.find((one) => periodRule(tokens, one, yearStart));
  const definition = redefine(own, { reset, yearStart: reset ? yearStart : own.yearStart });
  const settings = {
    // Only the scope's own: without one, each model that shares the series writes its own format.
    format,
    reset: reset ?? 'never',
    yearStart: definition.yearStart,
    timeZone: own.timeZone,
  };
  return { definition, adapt: (sharer) => adapted(sharer, withoutUndefined(settings), definition) };
}

/** A model that shares the series is read by this scope's periods. If the format doesn't fit it, its `numberField` does. */
function adapted(
  sharer: Sequence,
  settings: Data,
  { reset, yearStart, timeZone }: Definition,
): Sequence {
  if (!sharer.definition.settings) return sharer;
  try {
    return variantOf(sharer, [], settings);
  } catch {
    return { ...sharer, definition: { ...sharer.definition, reset, yearStart, timeZone } };
  }
}
