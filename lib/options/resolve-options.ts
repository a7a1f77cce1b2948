/** Checks a sequence's options, and turns them into a `Definition` with all defaults filled in. */
import { sequenceError } from '../errors';
import { problemWithOptions } from '../support/rules';
import { canonicalZone } from '../values/calendar';
import { compileTemplate, isTemplate, partsOf, type Template } from '../values/format';
import { CALENDAR_YEAR } from '../values/period';
import {
  INT64,
  isPast,
  origin,
  SAFE_INTEGERS,
  within,
  type Range,
  type Steps,
} from '../values/steps';
import { contradictionIn, problemWithPeriods } from './contradictions';
import { OPTION_TABLE } from './option-table';
import {
  DEFAULTS,
  type AlsoReadFunction,
  type AutoIncrementOptions,
  type Definition,
} from './options';

/** What the schema declares for a path that the plugin writes. */
export interface DeclaredField {
  readonly type: Definition['type'];
  /** This is set if the path holds fewer numbers than its type suggests, as an Int32 does. */
  readonly range?: Range;
}

/** Throws `INVALID_OPTION`. `problem` names the option, the cause and the fix. */
export function invalidOption(
  options: { name?: unknown; field?: unknown } | null,
  problem: string,
): never {
  const label = [options?.name, options?.field].find((text) => typeof text === 'string' && text);
  throw sequenceError('INVALID_OPTION', (label as string | undefined) ?? 'autoIncrement', problem);
}

/**
 * Makes a definition, or throws `INVALID_OPTION`. `declaredAt` looks a path up in the schema, and
 * gives undefined if it is not declared. Its `option` says which option named the path, for error
 * messages, and is left out for `field`.
 */
export function resolveOptions(
  options: AutoIncrementOptions,
  declaredAt: (path: string, option?: string) => DeclaredField | undefined,
): Definition {
  const problem = problemWithOptions(options, OPTION_TABLE) ?? contradictionIn(options);
  if (problem) invalidOption(options, problem);

  const { field, numberField, periodField, cycle = false } = options;
  const scope = Object.freeze([options.scope ?? []].flat());
  const declared = declaredAt(field);
  const type = resolveType(options, declared);
  const declaredNumber =
    numberField === undefined ? undefined : declaredAt(numberField, 'numberField');
  const declaredPeriod =
    periodField === undefined ? undefined : declaredAt(periodField, 'periodField');
  if (declaredPeriod && declaredPeriod.type !== 'string') {
    invalidOption(options, '"periodField" holds text such as \'2026\'. Declare it as a String.');
  }
  const range = resolveRange(options, type, declared, declaredNumber);
  const steps = resolveSteps(options, range);
  const copiedOptions = Object.entries(options).filter(
    ([name, value]) => value !== undefined && !CONVERTED_OPTIONS.includes(name),
  );
  const definition = {
    ...DEFAULTS,
    autoSeed: !cycle,
    index: !cycle,
    ...Object.fromEntries(copiedOptions),
    type,
    range,
    steps,
    mayRunOut: options.end !== undefined && !cycle,
    scope,
    ...resolveFormats(options, scope, steps),
    numberType: declaredNumber?.type ?? defaultNumberType(type),
    timeZone: options.timeZone ? canonicalZone(options.timeZone) : 'UTC',
  };
  // If the plugin is applied to one field twice, the two definitions are compared. `scope: 'org'`
  // and `scope: ['org']` must then be equal. So the two properties that depend on how the options
  // were written are not enumerable. A spread of a definition leaves them out too.
  return Object.freeze(
    Object.defineProperties(definition, {
      options: { value: { ...options } },
      isTypeGuessed: { value: !declared && !options.type && type === 'number' },
    }),
  ) as Definition;
}

/** A definition holds these options in another form, so they are not copied into it. */
const CONVERTED_OPTIONS = ['start', 'step', 'end', 'cycle', 'format'];

/** Stored values are read with a pattern that is made from the format, which limits its length. */
const MAX_FORMAT_LENGTH = 32_000;

function resolveType(options: AutoIncrementOptions, declared?: DeclaredField): Definition['type'] {
  if (declared && options.type && options.type !== declared.type) {
    invalidOption(
      options,
      `"type" is '${options.type}', but the path is declared as a ${declared.type}. Remove "type", or change the path.`,
    );
  }
  const type =
    options.type ?? declared?.type ?? (options.format || options.settings ? 'string' : 'number');
  if (options.format && type !== 'string') {
    invalidOption(
      options,
      `"format" gives strings, but the field is a ${type}. Make it a String, or remove "format".`,
    );
  }
  return type;
}

/** Returns the type of a `numberField` that the schema doesn't declare. */
function defaultNumberType(fieldType: Definition['type']): Definition['type'] {
  return fieldType === 'bigint' ? 'bigint' : 'number';
}

function resolveSteps(options: AutoIncrementOptions, range: Range): Steps {
  const start = BigInt(options.start ?? 1);
  const step = BigInt(options.step ?? 1);
  const end = BigInt(options.end ?? (step > 0n ? range.max : range.min));
  const steps = Object.freeze({ start, step, end, cycle: options.cycle ?? false });
  for (const [name, value] of Object.entries({ start, step, end })) {
    if (within(range, value)) continue;
    const wider = range === INT64 ? '' : ", or a wider type such as 'bigint'";
    invalidOption(
      options,
      `"${name}" is ${value}, beyond the field's exact range. Use ${range.min} to ${range.max}${wider}.`,
    );
  }
  // A new counter stores the number one step before `start`.
  if (!within(INT64, origin(steps))) {
    invalidOption(
      options,
      '"start" minus "step" must fit an int64. Move "start" one step inwards.',
    );
  }
  if (isPast(steps, start, end)) {
    invalidOption(
      options,
      `"end" (${end}) comes before "start" (${start}). Swap them, or change the sign of "step".`,
    );
  }
  return steps;
}

function resolveFormats(
  options: AutoIncrementOptions,
  scope: readonly string[],
  steps: Steps,
): Pick<Definition, 'template' | 'formatter' | 'alsoRead'> {
  const { format, yearStart = CALENDAR_YEAR } = options;
  const isSigned = steps.start < 0n || steps.end < 0n;
  const compile = (option: string, text: string): Template =>
    compileTemplate(text, scope, (problem) => invalidOption(options, `"${option}" ${problem}`), {
      yearStart,
      isSigned,
      isReadOnly: option === 'alsoRead',
    });
  const template = typeof format === 'string' ? compile('format', format) : undefined;
  if (template && template.text.length > MAX_FORMAT_LENGTH) {
    invalidOption(options, `"format" is too long. Use at most ${MAX_FORMAT_LENGTH} characters.`);
  }
  // Templates with `{*}` are tried last, because `{*}` skips text that another format may
  // understand. For '2026-7', '{YYYY}-{seq}' finds the year too, and '{*}-{seq}' only the number.
  const alsoRead = [options.alsoRead ?? []]
    .flat()
    .map((entry) => (typeof entry === 'string' ? compile('alsoRead', entry) : entry))
    .sort((a, b) => Number(hasWildcard(a)) - Number(hasWildcard(b)));
  const problem = problemWithPeriods(options, template, alsoRead.filter(isTemplate));
  if (problem) invalidOption(options, problem);
  return { template, formatter: typeof format === 'function' ? format : undefined, alsoRead };
}

function hasWildcard(entry: Template | AlsoReadFunction): boolean {
  return isTemplate(entry) && partsOf(entry).some(({ kind }) => kind === 'any');
}

/**
 * Returns the numbers that stay exact everywhere they go: in the field, in any `numberField`, and
 * in the Number that a `format` function is given.
 */
function resolveRange(
  options: AutoIncrementOptions,
  type: Definition['type'],
  declared?: DeclaredField,
  declaredNumber?: DeclaredField,
): Range {
  if (declaredNumber?.type === 'string') {
    invalidOption(
      options,
      '"numberField" is declared as a String. Declare it as a Number or BigInt.',
    );
  }
  const ranges = [rangeOf(declared ?? { type })];
  if (options.numberField)
    ranges.push(rangeOf(declaredNumber ?? { type: defaultNumberType(type) }));
  if (typeof options.format === 'function') ranges.push(SAFE_INTEGERS);
  return ranges.reduce((narrowest, range) => (range.max < narrowest.max ? range : narrowest));
}

function rangeOf({ type, range }: DeclaredField): Range {
  return range ?? (type === 'number' ? SAFE_INTEGERS : INT64);
}

/**
 * Makes a definition like `base` with some options changed, or throws `INVALID_OPTION`. It applies
 * a scope's `settings`, such as `{ format: 'A-{seq}' }`, and the command line's changes. The result
 * keeps the types of `base` as if the schema had declared them, so its `isTypeGuessed` is false.
 */
export function redefine(base: Definition, changes: Partial<AutoIncrementOptions>): Definition {
  // The schema is not at hand, so the first definition says what it declared.
  const declaredAt = (path: string): DeclaredField => {
    const { range } = base;
    if (path === base.field) return { type: base.type, range };
    if (path === base.numberField) return { type: base.numberType, range };
    // The only other path that is looked up is `periodField`.
    return { type: 'string', range };
  };
  return resolveOptions({ ...base.options, ...changes }, declaredAt);
}
