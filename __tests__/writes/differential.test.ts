// Runs random programs with and without the plugin. Apart from the numbers, all must be the same.
import fc from 'fast-check';
import { KINDS, modelPairs } from './differential/models';
import { IDS, programs } from './differential/programs';
import { runStep, tryStep } from './differential/run-step';
import { collection, COUNTERS } from '../support/database';
import { seeded } from '../support/values';

const NUMBER_PATHS = ['no', 'seq', 'year'];
const SETTINGS = seeded(250);

/** As JSON, without the numbers and without the ids that were generated. */
function comparable(value) {
  const json = JSON.stringify(value ?? null, (key, item) => {
    if (NUMBER_PATHS.includes(key)) return undefined;
    if (key === 'meta' && item?.by === undefined) return undefined;
    return /^[0-9a-f]{24}$/.test(item?.length && item) && !IDS.includes(item) ? 'generated' : item;
  });
  return JSON.parse(json);
}

function outcomeOf({ result, error }) {
  // A number makes a document differ from one that a write would otherwise leave as it is.
  const counts = (of) => of && { ...comparable({ ...of }), modifiedCount: undefined };
  if (error)
    return {
      error: error.name,
      code: error.code,
      failed: error.writeErrors?.map?.(({ index }) => index),
    };
  return result && 'matchedCount' in result ? counts(result) : comparable(result);
}

/** Every field that a sequence fills, as `{ id, value, document }`. `id` stays while the field does. */
function fieldsIn(documents, sequences) {
  return documents.flatMap((document) =>
    sequences.flatMap((sequence) => {
      const { field } = sequence;
      const containers = {
        no: [['', document]],
        'meta.no': [['', document.meta ?? {}]],
        'receipt.no': document.receipt ? [['', document.receipt]] : [],
        'lines.no': (document.lines ?? []).map((line, index) => [line._id ?? `at ${index}`, line]),
        byName: Object.entries(document.byName ?? {}),
      }[field];
      return containers.map(([at, { no }]) => ({
        id: `${document._id} ${field} ${at}`,
        series: field === 'byName' ? `${field} ${at}` : field,
        value: no,
        document,
        sequence,
      }));
    }),
  );
}

/** Whether two versions of a document are in different scopes. */
function changesScope({ scope }, variant, was, now) {
  const spelt = ({ org }) => (variant === 'schema collation' ? org?.toLowerCase() : org) ?? null;
  return scope === 'org' && spelt(was) !== spelt(now);
}

const hasSeveralOperations = (step) => step.operations?.length > 1;

/** SCOPE_CHANGED is right only if the step, without the plugin, changes a numbered document's scope. */
async function checkScopeRefusal({ sequences, variant }, step, before, Plain) {
  expect(step.renumber).toBeUndefined();
  // An expression counts as another value, and a later operation may undo an earlier one.
  if (/"org":\{"\$(toLower|ifNull)/.test(JSON.stringify(step)) || hasSeveralOperations(step))
    return;
  const tried = await tryStep(Plain, step);
  if (!tried) return;
  // The two collections have their documents in the same order, but with other generated ids.
  const moved = before.filter(
    (was, index) => was.no && changesScope(sequences[0], variant, was, tried[index]),
  );
  expect(moved).not.toEqual([]);
}

/** Numbers are present and never given twice. A number and its scope change only with `renumber`. */
function checkNumbers({ sequences, variant, given, met }, step, before, after) {
  const old = new Map(fieldsIn(before, sequences).map((field) => [field.id, field]));
  const isBulk = step.call === 'bulkWrite';
  const isQuery = isBulk || 'filter' in step;
  const text = JSON.stringify(step);
  // In a batch, a document may be deleted and inserted again, or lose and regain a subdocument.
  const mayBeReborn = isBulk && step.operations.length > 1 && /delete|replace/.test(text);
  for (const { id, series, value, document, sequence } of fieldsIn(after, sequences)) {
    const was = old.get(id);
    const wasNumbered = was?.value !== undefined;
    const isMoved = wasNumbered && changesScope(sequence, variant, was.document, document);
    // Within a batch, a document may go to another scope and come back.
    const mayBeRenumbered =
      step.renumber && sequence.scope === 'org' && (isMoved || hasSeveralOperations(step));
    if (isMoved) met.add(step.renumber ? 'renumbered' : 'carried');
    if (wasNumbered && (value === was.value || !(mayBeReborn || mayBeRenumbered))) {
      expect({ id, value }).toEqual({ id, value: was.value });
      // The server compares under a collection's collation, which the plugin doesn't see.
      const compared = variant === 'collection collation' ? 'schema collation' : variant;
      if (changesScope(sequence, compared, was.document, document))
        expect({ id, renumber: step.renumber }).toEqual({ id, renumber: false });
    } else if (value === undefined) {
      const isDraft = sequence.when && !sequence.when(document);
      // The documented limit: with `updates: false`, an update query numbers no draft.
      const isByUpdate = isQuery && sequence.updates === false && (isBulk || (was && !wasNumbered));
      const wasLeftOut = was && !wasNumbered && (!sequence.when || sequence.when(was.document));
      expect({ id, isNumbered: Boolean(isDraft || isByUpdate || wasLeftOut) }).toEqual({
        id,
        isNumbered: true,
      });
    } else {
      const spelt = `${series} ${variant === 'schema collation' ? value.toLowerCase() : value}`;
      expect(given).not.toContain(spelt);
      given.push(spelt);
      if (sequence.scope === 'org' && !isBulk) expect(value.split(':')[0]).toBe(document.org ?? '');
    }
  }
}

test(
  'random programs do what they do without the plugin, and get distinct numbers',
  async () => {
    const pairOf = await modelPairs();
    let [steps, refusals] = [0, 0];
    const met = new Set();
    const property = fc.asyncProperty(programs(Object.keys(KINDS)), async (program) => {
      const { kind, variant } = program;
      const models = await pairOf(kind, variant);
      const [Numbered, Plain] = models;
      const state = { sequences: KINDS[kind], variant, given: [], met };
      const inTransaction = program.inTransaction || kind === 'gapless';
      const read = (Model) => Model.collection.find().toArray();
      const quickly = { writeConcern: { w: 1 } };
      await Promise.all([
        ...models.map((Model) => Model.collection.deleteMany({}, quickly)),
        collection(COUNTERS).deleteMany({}, quickly),
      ]);

      let before = [];
      for (const step of [{ call: 'insertMany', documents: program.stored }, ...program.steps]) {
        const [{ field }] = KINDS[kind];
        const renumber = { 'a field': field, 'a list': [field] }[step.renumber] ?? step.renumber;
        const outcome = await runStep(Numbered, step, inTransaction, { renumber });
        const after = await read(Numbered);
        steps++;
        if (outcome.error?.code === 'SCOPE_CHANGED') {
          met.add('refused');
          expect(after).toEqual(before);
          await checkScopeRefusal(state, step, before, Plain);
          continue;
        }
        if (outcome.error?.name === 'SequenceError') {
          refusals++;
          expect([outcome.error.code, after]).toEqual(['UNSUPPORTED', before]);
          continue;
        }
        // With gapless: 'auto', a bulk write is all or nothing.
        if (kind === 'auto' && outcome.error?.cause?.writeErrors) {
          expect(after).toEqual(before);
          const { error } = await runStep(Plain, step, true);
          // An unordered batch goes on after a refusal, and then finds its transaction aborted.
          const refusal = error.code === 251 ? error.result.getWriteErrors()[0] : error;
          expect(refusal.code).toBe(outcome.error.code);
          continue;
        }
        expect(outcomeOf(outcome)).toEqual(outcomeOf(await runStep(Plain, step, inTransaction)));
        expect(comparable(after)).toEqual(comparable(await read(Plain)));
        if (KINDS[kind][0].numberField)
          expect(after.map(({ seq }) => seq)).toEqual(
            after.map(({ no }) => no && Number(/\d+$/.exec(no))),
          );
        checkNumbers(state, step, before, after);
        before = after;
      }
    });
    await fc.assert(property, { ...SETTINGS, includeErrorInReport: true });
    expect(refusals / steps).toBeLessThan(0.1);
    expect([...met].sort()).toEqual(['carried', 'refused', 'renumbered']);
  },
  SETTINGS.numRuns * 1000,
);
