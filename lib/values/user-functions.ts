/** Calls the functions that an application gives as `format`, as `when` and in `alsoRead`, and checks their results. */
import { types } from 'node:util';
import { SequenceError, sequenceError } from '../errors';
import type { AlsoReadFunction, Definition, FormatInput } from '../options/options';
import { isPlainObject, type Data } from '../support/data';
import { aWholeNumber, show } from '../support/rules';
import type { Reading } from './format';
import { asPeriod, isPeriodOf, periodContaining, PERIOD_EXAMPLES } from './period';
import { INT64, within } from './steps';

/** A `format` function has read `doc` in a call that has no document, such as `next()`. */
export class MissingDocument extends SequenceError {
  constructor(definition: Definition) {
    super(
      'INVALID_ARGUMENT',
      `Sequence "${labelOf(definition)}": the "format" function reads "doc", and this call has no document. ` +
        "Pass one, as in next({ doc: { kind: 'A' } }).",
    );
  }
}

/** The text that the `format` function gives. `getDocument` is called only if the function reads `doc`. */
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
  // It is not enumerable, so that a function which copies or logs its input needs no document.
  const input = Object.defineProperty(parts, 'doc', { get: readDocument }) as FormatInput;
  const forWhat = (): string => {
    // Reading an `_id` that only the server knows would throw.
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

/** What `when` says of a document. */
export function callWhen(definition: Definition, document: unknown): unknown {
  return call(
    definition,
    '"when"',
    () => 'for a document',
    () => definition.when?.call(undefined, document),
  );
}

/** What an `alsoRead` function reads from stored text. Undefined if the text is not its own. */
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
    // Beside a template this is another spelling. Beside a format function it may be the very same.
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

/** The period that the value counts in. Null leaves that to its document's `periodField` or date. */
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

/** An error of the plugin's own passes as it is, such as the one for a path that only the server knows. */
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
    const problem = `${subject} threw ${showThrown(error)} ${forWhat()}. Mend the function, or the data that it was given.`;
    throw invalid(definition, problem, error);
  }
  if (!types.isPromise(result)) return result;
  // If the promise rejected with nobody listening, it would end the process.
  result.catch(() => undefined);
  const problem = `${subject} returned a promise ${forWhat()}. Make it return its result at once.`;
  throw invalid(definition, problem);
}

/** What a function threw, on one line and without its stack. */
export function showThrown(thrown: unknown): string {
  return show(types.isNativeError(thrown) ? String(thrown) : thrown);
}

function invalid(definition: Definition, problem: string, cause?: unknown): SequenceError {
  return sequenceError('INVALID_OPTION', labelOf(definition), problem, cause);
}

function labelOf({ name, field }: Definition): string {
  return name ?? field;
}
