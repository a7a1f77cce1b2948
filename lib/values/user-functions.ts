/**
 * Calls the functions that an application gives as `format`, as `when` and in `alsoRead`. If one
 * throws or returns something unusable, the error says which function it was, and for what input.
 */
import { types } from 'node:util';
import { SequenceError, sequenceError } from '../errors';
import type { AlsoReadFunction, Definition, FormatInput } from '../options/options';
import { isPlainObject, type Data } from '../support/data';
import { aWholeNumber, show } from '../support/rules';
import type { Reading } from './format';
import { asPeriod, isPeriodOf, periodContaining, PERIOD_EXAMPLES } from './period';
import { INT64, within } from './steps';

/**
 * This is thrown when a `format` function reads `doc` in a call that has none, such as `next()`.
 */
export class MissingDocument extends SequenceError {
  constructor(definition: Definition) {
    super(
      'INVALID_ARGUMENT',
      `Sequence "${labelOf(definition)}": the "format" function reads "doc", and this call has no document. ` +
        "Pass one, as in next({ doc: { kind: 'A' } }).",
    );
  }
}

/**
 * Calls the `format` function and returns its text. `getDocument` is called only if the function
 * reads `doc`.
 */
export function callFormat(
  definition: Definition,
  parts: Omit<FormatInput, 'doc'>,
  getDocument?: () => Data,
): string {
  let document: Data | undefined;
  const readDocument = (): Data => {
    if (!getDocument) throw new MissingDocument(definition);
    document ??= getDocument();
    return document;
  };
  // `doc` is not enumerable, so that a function which copies or logs its input needs no document.
  const input = Object.defineProperty(parts, 'doc', { get: readDocument }) as FormatInput;
  const forWhat = (): string => {
    // In an upsert, an `_id` that only the server knows is a getter that throws. Reading the
    // property's descriptor doesn't call the getter.
    const id: unknown = document && Object.getOwnPropertyDescriptor(document, '_id')?.value;
    return id == null ? `for the number ${parts.number}` : `for the document with _id ${show(id)}`;
  };
  const text = call(definition, 'the "format" function', forWhat, () =>
    definition.formatter?.call(undefined, input),
  );
  if (typeof text === 'string' && text !== '') return text;
  throw invalid(
    definition,
    `the "format" function returned ${show(text)} ${forWhat()}. Make it return, at once, a string that is not empty.`,
  );
}

/** Calls `when` for a document, and returns its result. */
export function callWhen(definition: Definition, document: unknown): unknown {
  return call(
    definition,
    '"when"',
    () => 'for a document',
    () => definition.when?.call(undefined, document),
  );
}

/** Calls an `alsoRead` function on stored text. It gives undefined if the function returns null. */
export function callAlsoRead(
  definition: Definition,
  read: AlsoReadFunction,
  text: string,
): Reading | undefined {
  const subject = 'an "alsoRead" function';
  const forText = (): string => `for ${show(text)}`;
  const result = call(definition, subject, forText, () => read(text));
  if (result === null) return undefined;
  const refuse = (fix: string): never => {
    throw invalid(definition, `${subject} returned ${show(result)} ${forText()}. ${fix}`);
  };
  if (!isNumberAndPeriod(result)) {
    return refuse(
      'Make it return, at once, { number, period } with a whole number, or null for text that is not its own.',
    );
  }
  return {
    number: BigInt(result.number),
    period: periodFrom(definition, result.period, refuse),
    // Text that only `alsoRead` can read is not in today's format. A `format` function is the
    // exception, because `alsoRead` may be how its own values are read.
    isLoose: !definition.formatter,
  };
}

function isNumberAndPeriod(
  result: unknown,
): result is { number: number | bigint; period?: unknown } {
  if (!isPlainObject(result)) return false;
  const hasOtherKeys = Object.keys(result).some((key) => key !== 'number' && key !== 'period');
  if (hasOtherKeys || !aWholeNumber.accepts(result.number)) return false;
  return within(INT64, BigInt(result.number as number | bigint));
}

/**
 * Checks the period that an `alsoRead` function returned, and gives the one that the value counts
 * in. Null means that there is no `reset`, or that the document's `periodField` or date decides.
 */
function periodFrom(
  { reset, yearStart, settings, dateField, periodField }: Definition,
  given: unknown,
  refuse: (fix: string) => never,
): string | null {
  if (given === undefined || given === null) {
    if (!reset || dateField || periodField) return null;
    return refuse('Return its "period" too, or set "dateField" to take it from the document.');
  }
  const period = asPeriod(given);
  if (period && !reset) return null;
  if (period && isPeriodOf(reset, period)) return period;
  // One function serves all scopes, and their `settings` may give each another `reset`.
  if (period && reset && settings) return periodContaining(period, reset, yearStart);
  return refuse(`Give "period" as text such as '${PERIOD_EXAMPLES[reset ?? 'year']}'.`);
}

/**
 * Runs an application's function, and refuses a promise as its result. `subject` names the function
 * in a message, and `forWhat` describes its input. A `SequenceError` is thrown on unchanged, such
 * as the one for reading a path that only the server knows.
 */
function call(
  definition: Definition,
  subject: string,
  forWhat: () => string,
  run: () => unknown,
): unknown {
  let result: unknown;
  try {
    result = run();
  } catch (error) {
    if (error instanceof SequenceError) throw error;
    const problem = `${subject} threw ${showThrown(error)} ${forWhat()}. Fix the function, or the data that it was given.`;
    throw invalid(definition, problem, error);
  }
  // A Mongoose query is no native promise, but it has `then`, and must not count as true.
  if (typeof (result as Partial<PromiseLike<unknown>> | null)?.then !== 'function') return result;
  // A promise that rejected with nobody listening would end the process. On a query, `catch` would
  // run it.
  if (types.isPromise(result)) result.catch(() => undefined);
  const problem = `${subject} returned a promise ${forWhat()}. Make it return its result at once.`;
  throw invalid(definition, problem);
}

/** Describes what a function threw, on one line and without its stack. */
export function showThrown(thrown: unknown): string {
  return show(types.isNativeError(thrown) ? String(thrown) : thrown);
}

function invalid(definition: Definition, problem: string, cause?: unknown): SequenceError {
  return sequenceError('INVALID_OPTION', labelOf(definition), problem, cause);
}

function labelOf({ name, field }: Definition): string {
  return name ?? field;
}
