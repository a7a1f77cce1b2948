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

/** What the schema already says of the field. */
export interface DeclaredField {
  readonly type: Definition['type'];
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

/** Validates options and fills in their defaults. */
export function resolveOptions(
  options: AutoIncrementOptions,
  declaredAt: (path: string, option?: string) => DeclaredField | undefined,
): Definition {
  const problem = problemWithOptions(options, OPTION_TABLE) ?? contradictionIn(options);
  if (problem) invalidOption(options, problem);

  const { field, cycle = false } = options;
  const scope = Object.freeze([options.scope ?? []].flat());
  const declared = declaredAt(field);
  const type = resolveType(options, declared);
  const declaredNumber =
    options.numberField === undefined ? undefined : declaredAt(options.numberField, 'numberField');
  const declaredPeriod =
    options.periodField === undefined ? undefined : declaredAt(options.periodField, 'periodField');
  if (declaredPeriod && declaredPeriod.type !== 'string')
    invalidOption(options, '"periodField" holds text such as \'2026\'. Declare it as a String.');
  const range = resolveRange(options, type, declared, declaredNumber);
  const steps = resolveSteps(options, range);
  const given = Object.entries(options).filter(
    ([name, value]) => value !== undefined && !CONVERTED_OPTIONS.includes(name),
  );
  const definition = {
    ...DEFAULTS,
    autoSeed: !cycle,
    index: !cycle,
    ...Object.fromEntries(given),
    type,
    range,
    steps,
    mayRunOut: options.end !== undefined && !cycle,
    scope,
    ...resolveFormats(options, scope, steps),
    numberType: declaredNumber?.type ?? (type === 'bigint' ? type : 'number'),
    timeZone: options.timeZone ? canonicalZone(options.timeZone) : 'UTC',
  };
  // Not enumerable, so that two spellings of the same options give equal definitions.
  return Object.freeze(
    Object.defineProperties(definition, {
      options: { value: { ...options } },
      isTypeGuessed: { value: !declared && !options.type && type === 'number' },
    }),
  ) as Definition;
}

/** The options that a definition holds in another form. */
const CONVERTED_OPTIONS = ['start', 'step', 'end', 'cycle', 'format'];

/** Stored values are read with a pattern that is made from the format. */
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

function resolveSteps(options: AutoIncrementOptions, range: Range): Steps {
  const [start, step] = [BigInt(options.start ?? 1), BigInt(options.step ?? 1)];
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
  if (template && template.text.length > MAX_FORMAT_LENGTH)
    invalidOption(options, `"format" is too long. Use at most ${MAX_FORMAT_LENGTH} characters.`);
  // A value that another format fits doesn't need `{*}`.
  const needsWildcard = (entry: Template | AlsoReadFunction): number =>
    Number(isTemplate(entry) && partsOf(entry).some(({ kind }) => kind === 'any'));
  const alsoRead = [options.alsoRead ?? []]
    .flat()
    .map((entry) => (typeof entry === 'string' ? compile('alsoRead', entry) : entry))
    .sort((a, b) => needsWildcard(a) - needsWildcard(b));
  const problem = problemWithPeriods(options, template, alsoRead.filter(isTemplate));
  if (problem) invalidOption(options, problem);
  return { template, formatter: typeof format === 'function' ? format : undefined, alsoRead };
}

/** A `numberField` must hold every number exactly, and a `format` function is given a Number. */
function resolveRange(
  options: AutoIncrementOptions,
  type: Definition['type'],
  declared?: DeclaredField,
  declaredNumber?: DeclaredField,
): Range {
  if (declaredNumber?.type === 'string')
    invalidOption(
      options,
      '"numberField" is declared as a String. Declare it as a Number or BigInt.',
    );
  const rangeOf = (one: DeclaredField): Range =>
    one.range ?? (one.type === 'number' ? SAFE_INTEGERS : INT64);
  const ranges = [
    rangeOf(declared ?? { type }),
    ...(options.numberField
      ? [rangeOf(declaredNumber ?? { type: type === 'bigint' ? type : 'number' })]
      : []),
    ...(typeof options.format === 'function' ? [SAFE_INTEGERS] : []),
  ];
  return ranges.reduce((narrowest, range) => (range.max < narrowest.max ? range : narrowest));
}

/** The same sequence with some options changed. */
export function redefine(base: Definition, changes: Partial<AutoIncrementOptions>): Definition {
  const declaredAt = (path: string): DeclaredField => ({
    type: path === base.field ? base.type : path === base.numberField ? base.numberType : 'string',
    range: base.range,
  });
  return resolveOptions({ ...base.options, ...changes }, declaredAt);
}
