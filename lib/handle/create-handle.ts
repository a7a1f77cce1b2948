/**
 * Implements the object that `sequenceOf()` returns. handle.ts documents its methods. Those that go
 * through a whole collection are in routines/, and the short ones are here.
 *
 * `declared` is the sequence as the schema declares it. `resolveWhere` finds the counter that a call
 * is about, and returns `sequence`, which has that scope's `settings` applied. Its third argument is
 * `isReadOnly`. The `true` that is passed to `filterFrom` demands a value for every scope path.
 */
import { exhausted } from '../counter/counter';
import { removeCounter } from '../counter/store';
import { sequenceError } from '../errors';
import type { Sequence } from '../model/sequence';
import { problemWithValue } from '../model/value-rules';
import { draw, giveBackIfGapless, peekAt } from '../numbering/draw';
import { toPlainData } from '../numbering/format-document';
import { targetIn } from '../numbering/target';
import { MAX_RESERVE, type SequenceValue } from '../options/options';
import { checkArgument, filterFrom, PERIOD_RULES, WHERE_RULES } from '../routines/arguments';
import { audit } from '../routines/audit';
import { backfill } from '../routines/backfill';
import { gaps } from '../routines/gaps';
import { split } from '../routines/id-ranges';
import { importCounters } from '../routines/import-counters';
import { list } from '../routines/list';
import { repair } from '../routines/repair';
import { resolveWhere } from '../routines/resolve-where';
import { restart } from '../routines/restart';
import { seed } from '../routines/seed';
import { isDocument } from '../seams/documents';
import { sessionFor } from '../seams/sessions';
import { previewOf } from '../settings/variants';
import { isPlainObject, type Data } from '../support/data';
import { aFunction, anything, aWholeNumber, between, type Rule } from '../support/rules';
import { transactionOf } from '../transactions/attempt';
import { runCallersWork } from '../transactions/callers-work';
import { after, fits } from '../values/steps';
import { toValue } from '../values/values';
import type { DocumentWhere, FormatOptions, RemoveOptions, SequenceHandle } from './handle';
import { parse } from './parse';

/**
 * Each method calls `current` for the sequence, because `useConnection()` can move the model to
 * another connection after the handle is made.
 */
export function createHandle(current: () => Sequence): SequenceHandle {
  return {
    next: async (where) => (await reserve(current(), 1, where))[0],
    reserve: (count, where) => reserve(current(), count, where),
    peek: (where) => peek(current(), where),
    format: (number, options) => format(current(), number, options),
    async parse(text, where) {
      checkArgument(current(), 'text', text, {
        expected: 'a string',
        accepts: () => typeof text === 'string',
      });
      return parse(await resolveWhere(current(), where), text);
    },
    async restart(options) {
      await restart(current(), options);
    },
    async *list(where = {}) {
      yield* list(current(), filterFrom(current(), where, PERIOD_RULES));
    },
    remove: (options) => remove(current(), options),
    async transaction(work, where, options) {
      checkArgument(current(), 'work', work, aFunction);
      const { counter, context } = await resolveWhere(current(), where, false);
      return runCallersWork(counter, work, context.session, options);
    },
    seed: (options) => seed(current(), options),
    backfill: (options) => backfill(current(), options),
    split: (parts) => split(current(), parts),
    audit: async (where = {}) => audit(current(), filterFrom(current(), where, PERIOD_RULES)),
    gaps: (options) => gaps(current(), options),
    repair: (options) => repair(current(), options),
    importCounters: (options) => importCounters(current(), options),
  };
}

const aDocument: Rule = {
  expected: 'a plain object or a Mongoose document',
  accepts: (value) => isPlainObject(value) || isDocument(value),
};

const NEXT_RULES = { ...WHERE_RULES, doc: aDocument };
const PEEK_RULES = { ...PERIOD_RULES, doc: aDocument };

/**
 * If the call has a `doc`, returns a function that gives it as plain data for a format function.
 */
function documentIn({ doc }: DocumentWhere): (() => Data) | undefined {
  return doc && (() => toPlainData(doc));
}

async function reserve(
  declared: Sequence,
  count: number,
  where: DocumentWhere = {},
): Promise<SequenceValue[]> {
  checkArgument(declared, 'count', count, between(1, MAX_RESERVE));
  const { sequence, id, counter, context } = await resolveWhere(declared, where, false, NEXT_RULES);
  const { definition } = sequence;
  const getDocument = documentIn(where);
  const lastBefore = await draw({ counter, count }, context);
  try {
    return Array.from({ length: count }, (_, index) =>
      toValue(definition, after(definition.steps, lastBefore, index + 1), id, getDocument),
    );
  } catch (error) {
    // Making a value can fail, as when a format function throws. A gapless sequence then gives the
    // numbers back, because the caller may catch the error and commit. Other sequences lose them.
    await giveBackIfGapless({ counter, count }, lastBefore, context);
    throw error;
  }
}

async function peek(declared: Sequence, where: DocumentWhere = {}): Promise<SequenceValue> {
  const { sequence, id, counter, context } = await resolveWhere(declared, where, true, PEEK_RULES);
  const { definition } = sequence;
  const [last] = await peekAt([counter], context);
  if (!fits(definition.steps, last, 1)) throw exhausted({ counter, count: 1 });
  return toValue(definition, after(definition.steps, last, 1), id, documentIn(where));
}

/**
 * Returns the value for a number without drawing it, such as 'INV-00042' for 42. A call that passes
 * `settings` is a preview. Its value is also checked against the field's built-in rules, such as
 * `maxLength`, so that the application learns of a bad format before it saves those settings.
 */
async function format(
  declared: Sequence,
  number: number | bigint,
  options: FormatOptions = {},
): Promise<SequenceValue> {
  checkArgument(declared, 'number', number, aWholeNumber);
  const rules = { ...NEXT_RULES, ...(declared.definition.settings && { settings: anything }) };
  const { scope } = filterFrom(declared, options, rules, true);
  const isPreview = options.settings !== undefined;
  const declaredOrPreview = isPreview ? previewOf(declared, scope, options.settings) : declared;
  const { sequence, id } = await resolveWhere(declaredOrPreview, options, true, rules);
  const { min, max } = sequence.definition.range;
  checkArgument(sequence, 'number', number, {
    expected: `a number from ${min} to ${max}`,
    accepts: () => number >= min && number <= max,
  });
  const value = toValue(sequence.definition, BigInt(number), id, documentIn(options));
  const problem = isPreview && problemWithValue(sequence.writtenPaths[0], value);
  if (problem) {
    throw sequenceError(
      'INVALID_OPTION',
      sequence.name,
      `with these settings, ${problem} Choose another format.`,
    );
  }
  return value;
}

async function remove(declared: Sequence, options: RemoveOptions = {}): Promise<boolean> {
  const { scope, period } = filterFrom(declared, options, PERIOD_RULES, true);
  if (period === undefined) {
    const { counter, transaction } = await resolveWhere(declared, options, true, PERIOD_RULES);
    return removeCounter(counter, transaction);
  }
  // A given period names the counter without calling `settings`, which may fail for a tenant
  // that no longer exists.
  const context = { session: sessionFor(declared.model, options), isReadOnly: true };
  const transaction = transactionOf(declared, context);
  const { counter } = await targetIn(declared, () => ({ scope, period }), context);
  return removeCounter(counter, transaction);
}
