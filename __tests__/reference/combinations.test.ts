// Random programs over random options, on a real server and on the reference model.
// RELEASE=1.1 runs them on that release instead.
import fc from 'fast-check';
import { releasePath } from '../../dev/release';
import { collection, COUNTERS, db } from '../support/database';
import { seeded, warningsOf } from '../support/values';
import { ReferenceModel, Refusal } from './model';
import { ALL_PAIRS, anyOptions, modelsFor, namesIn, pairsOf, sequencesFor } from './options';
import { pathOf } from './rule';
import { anyProgram, STEPS } from './steps';

const { autoIncrement, sequenceOf } = jest.requireActual(
  process.env.RELEASE ? releasePath(process.env.RELEASE) : '../../lib',
);

let programs = 0;
/** The outcomes of rule.ts that the programs have met. */
const outcomes = new Set();
/** The reasons for which new counters have begun past the plugin's `start`. */
const beginnings = new Set();

async function worldFor(options) {
  const [id, { connection }] = [++programs, db];
  const model = new ReferenceModel(sequencesFor(options));
  const settingsOf = (org) => ({
    ...model.tenants[model.scopeOf(model.sequencesOf('Item')[0], { org })],
  });
  const models = await modelsFor(options, { connection, plugin: autoIncrement, settingsOf, id });
  const counters = collection(COUNTERS);
  let lastId = 0;
  const write = async (send) =>
    void (await (options.gapless === true
      ? connection.transaction((session) => send({ session }))
      : send({})));
  return { options, model, models, counters, sequenceOf, write, outcomes, nextId: () => ++lastId };
}

const numbersOf = ({ _id, no, seq, period, ref, lines }) => ({
  _id,
  // A blank that is written into a draft is stored as it is given.
  ...Object.fromEntries(
    Object.entries({ no, seq, period, ref }).filter(([, value]) => (value ?? '') !== ''),
  ),
  lines: (lines ?? []).map((line) => ({ ...numbersOf(line), _id: undefined })),
});

/** The stored places that are due and have no number. This asks only `when`, and not the model. */
function overdueIn(stored, { model }) {
  return stored.flatMap((data) => {
    const { kind } = model.documents.find(({ _id }) => _id === data._id) ?? { kind: 'Item' };
    return model
      .places([{ ...data, kind }])
      .filter(({ sequence, holder }) => sequence.when?.(holder) && !holder[sequence.field])
      .map(({ sequence }) => `${pathOf(sequence)} of ${data._id}`);
  });
}

/** Only a native write, `updates: false` or the backfill of another sequence may leave a draft due. */
function expectNoNewOverdue(world, step, stored) {
  const earlier = world.overdue ?? [];
  world.overdue = overdueIn(stored, world);
  if (['insertNatively', 'insertOld'].includes(step.step) || step.method === 'backfill') return;
  if (world.options.withoutUpdates) return;
  expect({ overdue: world.overdue.filter((place) => !earlier.includes(place)) }).toEqual({
    overdue: [],
  });
}

async function runStep(world, step) {
  const { model, models } = world;
  const { call, expects } = STEPS[step.step](world, step) ?? {};
  if (!call) return;
  const actual = await Promise.resolve()
    .then(call)
    .then(
      (result) => ({ result }),
      (error) => ({ error }),
    );
  const read = (Model) => Model?.collection.find().toArray() ?? [];
  const stored = (await Promise.all([models.Item, models.Other].map(read)))
    .flat()
    .sort((a, b) => a._id - b._id);
  model.observed = ({ sequence, document, holder }) => {
    const data = stored.find(({ _id }) => _id === document._id);
    return (sequence.inLines ? data?.lines?.[document.lines.indexOf(holder)] : data)?.[
      sequence.field
    ];
  };
  let expected;
  try {
    expected = { result: expects(actual.result) };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    expected = { error: { code: expect.stringMatching(error.code) } };
  }
  if (actual.error && !expected.error) throw actual.error;
  expect(actual).toMatchObject(expected);
  expectNoNewOverdue(world, step, stored);
  expect(stored.map(numbersOf)).toEqual(model.documents.map(numbersOf));
  const scopeOf = (data) => model.scopeOf(model.sequencesOf('Item')[0], data);
  expect(stored.map(scopeOf)).toEqual(model.documents.map(scopeOf));
}

async function runProgram(options, program) {
  const world = await worldFor(options);
  try {
    // Without a scope, both of these are the one tenant.
    for (const org of ['acme', 'bolt'])
      await runStep(world, {
        step: 'changeStart',
        org,
        position: 7,
        spelling: options.tenantStart,
      });
    for (const step of program) await runStep(world, step);
    for (const reason of world.model.beginnings) beginnings.add(reason);
  } finally {
    db.commands = [];
    db.connection.deleteModel(/./);
    const used = [
      world.counters,
      ...['Item', 'Other'].flatMap((kind) => world.models[kind]?.collection ?? []),
    ];
    await Promise.all(
      used.map((one) =>
        options.index && one !== world.counters ? one.drop() : one.deleteMany({}),
      ),
    );
  }
}

test(
  'every call stores, returns and refuses what the reference model says, for every pair of options',
  async () => {
    const met = new Set();
    const property = fc.asyncProperty(
      fc.noBias(anyOptions),
      fc.noBias(anyProgram),
      (options, program) => {
        for (const pair of pairsOf(namesIn(options))) met.add(pair);
        return runProgram(options, program);
      },
    );
    await warningsOf(() => fc.assert(property, { ...seeded(100), includeErrorInReport: true }));
    expect(ALL_PAIRS.filter((pair) => !met.has(pair))).toEqual([]);
    expect([...beginnings].sort()).toEqual([
      "a tenant's number",
      "a tenant's string",
      'an old value',
    ]);
    expect([...outcomes]).toEqual(
      expect.arrayContaining([
        'stays',
        'is carried',
        'draws',
        'changes',
        'EXPLICIT_VALUE',
        'SCOPE_CHANGED',
        'UNSUPPORTED',
      ]),
    );
  },
  600_000 * Number(process.env.RUNS ?? 1),
);
