/**
 * Applies the `settings` option, with which each scope has its own format, reset or start.
 *
 * A variant is a copy of the declared sequence with one scope's settings applied. The rest of the
 * library uses it like any other sequence. Settings come from outside, such as from a tenant's
 * record, so they are validated first.
 *
 * One case needs more. Say that the plugin resets each year, and a tenant's format is `A-{seq}`.
 * That format shows no year, so starting again would repeat `A-1`. The tenant's count must run on
 * across the years. Its variant therefore has a `withLongerPeriods`: a second copy, with
 * periods that are long enough for the format to tell them apart, or with none. The counters belong
 * to that copy.
 */
import { problemIn, sequenceError, SequenceError } from '../errors';
import { remembered, type WriteContext } from '../model/context';
import { hasSettings, type Sequence } from '../model/sequence';
import { aShortFormat, OPTION_TABLE } from '../options/option-table';
import type { Definition } from '../options/options';
import { redefine } from '../options/resolve-options';
import type { AnyDocument } from '../seams/types';
import { concurrencyLimiter } from '../support/batches';
import { isPlainObject, withoutUndefined, type Data } from '../support/data';
import { errorFieldsOf } from '../support/driver';
import { getOrCreate, hiddenField, RecentMap } from '../support/maps';
import { oneOf, problemWithOptions, show } from '../support/rules';
import { withTimeLimit } from '../support/timers';
import { CALENDAR_YEAR, DATE_TOKENS, periodRule, type Reset } from '../values/period';
import { scopeJson } from '../values/scope';
import { showThrown } from '../values/user-functions';
import { isBlank, namedScope, repeatsBetweenPeriods, trim } from '../values/values';
import { warnOnce } from '../warnings';

/** The options that a scope's settings may have, and the rule for each. */
const RULES = {
  format: aShortFormat,
  reset: oneOf('year', 'month', 'day', 'never'),
  timeZone: OPTION_TABLE.timeZone,
  yearStart: OPTION_TABLE.yearStart,
  start: { ...OPTION_TABLE.start, expected: "a whole number, such as 5001 or '5001'" },
};

/**
 * The variants of each declared sequence, by their settings. Scopes with equal settings share one
 * variant, so that their counters are incremented and their documents are scanned together.
 */
const variants = hiddenField<Sequence, RecentMap<string, Sequence>>();

/**
 * Whether a variant's `reset` can't take effect, because it inherits a format that doesn't show the
 * period. An example is a tenant that gives only `reset: 'year'`, where the plugin's format is
 * `INV-{seq}`. A write warns of this, and `previewOf` refuses it.
 */
const hidesReset = hiddenField<Sequence, boolean>();

const HIDDEN_RESET =
  'the inherited format can\'t show this "reset", so the count would not start again in each period. Give a "format" too.';

/**
 * Gives the variant for a scope, or the sequence itself if it has no `settings`. A write calls the
 * `settings` function once for each of its scopes.
 */
export async function sequenceFor(
  sequence: Sequence,
  scope: readonly unknown[],
  context: WriteContext,
): Promise<Sequence> {
  if (!hasSettings(sequence)) return sequence;
  const byScope = remembered(context, sequence, () => new Map<string, Promise<Sequence>>());
  // `settings` may use the session, which runs one command at a time. All the sequences of a write
  // share this limit, and `RULES` only serves as the key to remember it by.
  const inTurn = remembered(context, RULES, () => concurrencyLimiter(context.session ? 1 : 16));
  const variant = await getOrCreate(byScope, scopeJson(scope), async () => {
    const given = await inTurn(() => callSettings(sequence, scope, context));
    return variantOf(sequence, scope, given);
  });
  if (hidesReset.get(variant)) {
    warnOnce('NEXTVAL_HIDDEN_RESET', sequence, inSettingsOf(sequence, scope, HIDDEN_RESET));
  }
  return variant;
}

/**
 * Gives the sequence that a scope's counters belong to: its variant's `withLongerPeriods` if
 * it has one, or else the variant.
 */
export async function countingSequenceFor(
  sequence: Sequence,
  scope: readonly unknown[],
  context: WriteContext,
): Promise<Sequence> {
  const variant = await sequenceFor(sequence, scope, context);
  return variant.withLongerPeriods ?? variant;
}

/**
 * Does what `countingSequenceFor` does, but returns the error for invalid settings. One scope's bad
 * settings must not stop a routine for all the others.
 */
export function variantOrError(
  sequence: Sequence,
  scope: readonly unknown[],
  context: WriteContext,
): Promise<Sequence | InvalidSettings> {
  return countingSequenceFor(sequence, scope, context).catch((error) =>
    error instanceof InvalidSettings ? error : Promise.reject(error),
  );
}

/** Calls the application's `settings` function, and waits for up to `timeoutMS`. */
function callSettings(
  { definition, name }: Sequence,
  scope: readonly unknown[],
  context: WriteContext,
): Promise<unknown> {
  const named = namedScope(definition, scope);
  // After one call has timed out, the write's later calls fail at once. Otherwise each of them
  // would wait just as long again. `callSettings` only serves as the key to remember the error by.
  const timeout = remembered(context, callSettings, (): { error?: Error } => ({}));
  if (timeout.error) throw timeout.error;
  const onTimeout = (): Error => {
    timeout.error = sequenceError(
      'TIMEOUT',
      name,
      `"settings" gave no answer for ${show(named)} within ${definition.timeoutMS} ms. Make it faster, or raise "timeoutMS".`,
    );
    return timeout.error;
  };
  const answer = async (): Promise<unknown> => {
    try {
      return await definition.settings!(named, { session: context.session });
    } catch (error) {
      if (error instanceof SequenceError || isDatabaseError(error)) throw error;
      const problem = `"settings" threw ${showThrown(error)} for ${show(named)}. Fix the function, or that scope's data.`;
      throw sequenceError('INVALID_OPTION', name, problem, error);
    }
  };
  return withTimeLimit(definition.timeoutMS, onTimeout, answer());
}

/**
 * A failed query is no fault of the option, so its error is passed on as it is. A transaction also
 * needs the error's labels to know that it can retry.
 */
function isDatabaseError(error: unknown): boolean {
  return String(errorFieldsOf(error).name).startsWith('Mongo');
}

/**
 * Gives the variant for the `settings` that are passed to the handle's `format()`, so that an
 * application can try them before it saves them. It also refuses a `reset` that the inherited
 * format can't show, which a write would only warn of.
 */
export function previewOf(sequence: Sequence, scope: readonly unknown[], given: unknown): Sequence {
  const variant = variantOf(sequence, scope, given);
  if (hidesReset.get(variant)) throw new InvalidSettings(sequence, scope, HIDDEN_RESET);
  return variant;
}

/** The error for settings that break a rule. Its message names the scope. */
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

/** Validates the settings that were given for a scope, and gives their variant. */
function variantOf(sequence: Sequence, scope: readonly unknown[], given: unknown): Sequence {
  const settings = tidySettings(given);
  const problem = problemWithOptions(settings, RULES);
  if (problem) throw new InvalidSettings(sequence, scope, problem);
  try {
    const known = getOrCreate(variants, sequence, () => new RecentMap(10_000));
    const values = Object.keys(RULES).map((name) => (settings as Data)[name]);
    return getOrCreate(known, scopeJson(values), () => createVariant(sequence, settings as Data));
  } catch (error) {
    if (!(error instanceof SequenceError)) throw error;
    throw new InvalidSettings(sequence, scope, problemIn(error));
  }
}

/**
 * Turns what was given into plain options. Settings often come as a subdocument, with an `_id` and
 * with nulls, or from a form, where every value is text.
 */
function tidySettings(given: unknown): unknown {
  const data =
    (given as Partial<AnyDocument> | null)?.toObject?.({ virtuals: false }) ?? given ?? {};
  if (!isPlainObject(data)) return data;
  const filled = Object.entries(data).filter(([key, value]) => key !== '_id' && !isBlank(value));
  const settings = Object.fromEntries(filled);
  // Only plain digits are read as a number. In much of the world, '5.000' means five thousand.
  if (typeof settings.start === 'string' && /^-?[0-9]{1,19}$/.test(trim(settings.start))) {
    settings.start = BigInt(trim(settings.start));
  }
  return settings;
}

/** The parts of a sequence that a scope's settings replace. */
type VariantParts = Pick<Sequence, 'definition' | 'adapt'>;

function createVariant(declared: Sequence, settings: Data): Sequence {
  const definition = definitionWith(declared.definition, settings);
  const { reset, yearStart, timeZone } = definition;
  // Marks are stored in the counters, so their text must not change.
  const mark = reset ? `${reset} ${yearStart} ${timeZone}` : 'never';
  const adapt = (sharer: Sequence): Sequence => adaptSharer(sharer, settings, definition);
  const needsLongerPeriods = periodsWouldRepeatText(declared.definition, settings, definition);
  const withLongerPeriods = needsLongerPeriods
    ? createWithLongerPeriods(declared, definition, settings, mark)
    : undefined;
  const variant = { ...markedCopy(declared, { definition, adapt }, mark), withLongerPeriods };
  hidesReset.set(variant, needsLongerPeriods && !settings.format);
  return variant;
}

function definitionWith(declared: Definition, settings: Data): Definition {
  const { format, alsoRead = [] } = declared.options;
  // A scope may have used the plugin's format before it had its own, so those values must stay
  // readable. The plugin's format therefore joins `alsoRead`, if it is a template that is short
  // enough for that option.
  const replacesFormat =
    settings.format && settings.format !== format && aShortFormat.accepts(format);
  const earlierFormats = replacesFormat ? [String(format)] : [];
  const changes: Data = { ...settings };
  if (settings.reset === 'never') changes.reset = undefined;
  changes.alsoRead = [alsoRead, earlierFormats].flat();
  return redefine(declared, changes);
}

/**
 * Copies the declared sequence, with other parts and a mark. Requests under different marks never
 * share an increment.
 */
function markedCopy(declared: Sequence, parts: VariantParts, mark: string): Sequence {
  return {
    ...declared,
    ...parts,
    declared,
    mark: { settings: mark },
    queuePrefix: `${declared.queuePrefix}${mark}\0`,
  };
}

/**
 * Tells whether a scope's settings would make two periods write the same text by accident.
 * `declared` is the plugin's definition, and `own` is that definition with the settings applied.
 *
 * Say that the plugin has `{YYYY}-{seq}` and resets each year. A scope that gives only the format
 * `A-{seq}` would write `A-1` each year, so the answer is true. The repeats are taken to be wanted
 * if the scope gives both `format` and `reset`, or if the plugin's own options repeat already.
 */
function periodsWouldRepeatText(declared: Definition, settings: Data, own: Definition): boolean {
  const repeats = (definition: Definition): boolean =>
    !definition.formatter && repeatsBetweenPeriods(definition);
  const hasGivenBoth = Boolean(settings.format && settings.reset);
  return repeats(own) && !repeats(declared) && !hasGivenBoth;
}

/**
 * Makes a variant's `withLongerPeriods`: the copy that its counters belong to, with the shortest
 * periods that its format tells apart. With `{YYYY}-{seq}` and `reset: 'month'`, the copy resets
 * each year, so March and April both draw from the counter `2026`. The variant still gives the text
 * of a value and the month in `periodField`.
 */
function createWithLongerPeriods(
  declared: Sequence,
  own: Definition,
  { format }: Data,
  variantMark: string,
): Sequence {
  const definition = withPeriodsThatFormatShows(own);
  const settings = {
    // Only the scope's own format is passed on. Without one, each model that shares the counters
    // writes the format that it declares.
    format,
    reset: definition.reset ?? 'never',
    yearStart: definition.yearStart,
    timeZone: own.timeZone,
  };
  const adapt = (sharer: Sequence): Sequence =>
    adaptSharer(sharer, withoutUndefined(settings), definition);
  // This text must match that of version 1.2, which may use the same counters during a deploy. That
  // version stores a counter for each shorter period, and treats all counters with this mark as one
  // series. With the same mark, it allows for the numbers of this counter too.
  const mark = `${variantMark} within ${definition.reset ?? 'all'} ${definition.yearStart}`;
  return { ...markedCopy(declared, { definition, adapt }, mark), hasLongerPeriods: true };
}

/**
 * Lengthens the periods until the format tells them apart. If it never does, the result has no
 * `reset`. For example, a daily reset becomes monthly with `{YYYY}{MM}-{seq}`, and yearly with
 * `{YYYY}-{seq}`.
 */
function withPeriodsThatFormatShows(own: Definition): Definition {
  const tokens = own.template?.dateTokens ?? [];
  // The longer periods follow the kind of year that the format shows: fiscal for a token such as
  // `{FY}`, and otherwise the calendar year.
  const showsFiscalYear = tokens.some((token) => DATE_TOKENS[token].kind !== 'calendar');
  const yearStart = showsFiscalYear ? own.yearStart : CALENDAR_YEAR;
  const candidates = resetsThatContain(own.reset, yearStart);
  const reset = candidates.find((candidate) => periodRule(tokens, candidate, yearStart));
  return redefine(own, { reset, yearStart: reset ? yearStart : own.yearStart });
}

/** Gives the longer resets whose periods are made of whole periods of this one, shortest first. */
function resetsThatContain(reset: Definition['reset'], yearStart: string): Reset[] {
  if (reset === 'day') return ['month', 'year'];
  // If the fiscal year begins in the middle of a month, that month belongs to two years.
  if (reset === 'month' && yearStart.endsWith('-01')) return ['year'];
  return [];
}

/**
 * Applies a scope's settings to a sharer: another model's sequence that has the same name, and so
 * the same counters. Its documents must be read by this scope's periods too. For example, if a
 * tenant's invoices reset each month, the credit notes that share their numbers are read by month.
 *
 * A sharer without the `settings` option stays as it is. One for which these settings are invalid
 * keeps its own format, and takes only `reset`, `yearStart` and `timeZone`. A value that its format
 * can't read then counts only through its `numberField`, if it has one.
 */
function adaptSharer(
  sharer: Sequence,
  settings: Data,
  { reset, yearStart, timeZone }: Definition,
): Sequence {
  if (!sharer.definition.settings) return sharer;
  try {
    // The scope can be empty, because it is only used in the message of the error caught below.
    return variantOf(sharer, [], settings);
  } catch {
    return { ...sharer, definition: { ...sharer.definition, reset, yearStart, timeZone } };
  }
}
