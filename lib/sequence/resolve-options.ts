import { sequenceError } from '../errors';
import { problemWithOptions } from '../support/rules';
import { canonicalZone, PERIOD_PARTS } from './calendar';
import { compileTemplate, periodTokens, type Template } from './format';
import { OPTION_TABLE } from './option-table';
import {
  DEFAULT_COUNTER_COLLECTION,
  DEFAULT_TIMEOUT_MS,
  type AutoIncrementOptions,
  type Definition,
} from './options';
import { INT64, isPast, origin, SAFE_INTEGERS, within, type Range, type Steps } from './steps';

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
  throw sequenceError('INVALID_OPTION', (label as string | undefined) ?? 'id', problem);
}

/** Validates options and fills in their defaults. */
export function resolveOptions(
  options: AutoIncrementOptions,
  declaredAt: (field: string) => DeclaredField | undefined,
): Definition {
  const problem = problemWithOptions(options, OPTION_TABLE) ?? contradictionIn(options);
  if (problem) invalidOption(options, problem);

  const { field = 'id', cycle = false, cache = 1, gapless = false } = options;
  const scope = Object.freeze([options.scope ?? []].flat());
  const declared = declaredAt(field);
  const type = resolveType(options, declared);
  const range = declared?.range ?? (type === 'number' ? SAFE_INTEGERS : INT64);
  return Object.freeze({
    field,
    type,
    range,
    steps: resolveSteps(options, range),
    mayRunOut: options.end !== undefined && !cycle,
    scope,
    template: resolveTemplate(options, scope),
    reset: options.reset,
    dateField: options.dateField,
    timeZone: canonicalZone(options.timeZone ?? 'UTC') as string,
    name: options.name,
    counterCollection: options.counterCollection ?? DEFAULT_COUNTER_COLLECTION,
    explicit: options.explicit ?? (gapless || cache > 1 ? 'reject' : 'keep'),
    isExplicitGiven: options.explicit !== undefined,
    when: options.when,
    cache,
    gapless,
    autoSeed: options.autoSeed ?? !cycle,
    index: options.index ?? !cycle,
    timeoutMS: options.timeoutMS ?? DEFAULT_TIMEOUT_MS,
  });
}

function contradictionIn(options: AutoIncrementOptions): string | undefined {
  const { field = 'id', cycle, gapless, cache = 1 } = options;
  const contradictions: [unknown, string][] = [
    [
      cycle && options.end === undefined,
      '"cycle" needs "end". Set the last value before it starts again.',
    ],
    [
      cycle && options.index,
      '"cycle" repeats values, which a unique "index" forbids. Remove "index".',
    ],
    [
      cycle && options.autoSeed,
      '"cycle" repeats values, so it is never seeded. Remove "autoSeed".',
    ],
    [cycle && field === '_id', '"cycle" repeats values, and _id is unique. Use another "field".'],
    [gapless && cycle, '"gapless" excludes "cycle". Remove one of them.'],
    [
      gapless && cache > 1,
      '"gapless" excludes "cache", whose unused values are gaps. Remove one of them.',
    ],
    [
      options.when && field === '_id',
      '"when" leaves documents unnumbered, and each needs an _id. Use another "field".',
    ],
    [
      [options.scope].flat().includes(field),
      '"scope" holds the numbered field itself. Remove it from "scope".',
    ],
    [
      options.reset && !options.format,
      '"reset" needs a "format" that shows the period, such as \'{YYYY}-{seq}\'.',
    ],
  ];
  return contradictions.find(([holds]) => holds)?.[1];
}

function resolveType(options: AutoIncrementOptions, declared?: DeclaredField): Definition['type'] {
  if (declared && options.type && options.type !== declared.type) {
    invalidOption(
      options,
      `"type" is '${options.type}', but the path is declared as a ${declared.type}. Remove "type", or change the path.`,
    );
  }
  const type = options.type ?? declared?.type ?? (options.format ? 'string' : 'number');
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

function resolveTemplate(
  options: AutoIncrementOptions,
  scope: readonly string[],
): Template | undefined {
  const { format, reset } = options;
  if (format === undefined) return undefined;
  const template = compileTemplate(format, scope, (problem) =>
    invalidOption(options, `"format" ${problem}`),
  );
  const missing = reset ? periodTokens(template, reset).indexOf(undefined) : -1;
  if (reset && missing >= 0) {
    const token = { year: '{YYYY} or {YY}', month: '{MM}', day: '{DD}' }[
      PERIOD_PARTS[reset][missing]
    ];
    invalidOption(
      options,
      `"reset" is '${reset}', but "format" can't tell one ${reset} from another, so values would repeat. Add ${token} to it.`,
    );
  }
  return template;
}
