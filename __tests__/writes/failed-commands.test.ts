// Fails each command of a write in turn. A failure must be quick, true and alone.
import fc from 'fast-check';
import { openGate } from '../support/gate';
import { admin, collection, compile, failCommand, schemaWith } from '../support/database';
import { DOCUMENT_PATHS, INSERT_PATHS } from '../support/insert-paths';
import { ascending, range, seeded, times } from '../support/values';

const FAULTS = {
  'an error before the write': ({ name }) =>
    failCommand({ failCommands: [name], errorCode: 11601 }),
  'a lost reply': () => 'lose the reply',
  'a write concern error': ({ name }) =>
    failCommand({
      failCommands: [name],
      writeConcernError: { code: 64, errmsg: 'waiting for replication timed out' },
    }),
  'a command that blocks': async (command, { outcome, saveBeside }) => {
    await saveBeside();
    // Quick: the plugin gives up on counters, seeding and commits. The application's write, and
    // the look-up of its filter, have no time limit, as without the plugin.
    if (command.target === 'items' && !command.body.allowDiskUse) return undefined;
    await outcome();
    // Delivered after its abort, a transaction's first command would hold the counter until it expires.
    return command.body.startTransaction ? 'drop it' : undefined;
  },
};

const CASES = [false, 'auto'].flatMap((gapless) =>
  Object.keys(INSERT_PATHS).map((path) => [path, gapless] as const),
);
const IS_WARM = fc.sample(fc.boolean(), { seed: seeded(1).seed, numRuns: CASES.length });

let gate;
beforeEach(async () => void (gate = await openGate()));
afterEach(() => gate.close());

test.each(CASES.map((one, index) => [...one, IS_WARM[index]] as const))(
  '%s, with gapless: %s and a warm counter: %s',
  async (path, gapless, isWarm) => {
    const modelOf = (name, timeoutMS) =>
      compile(
        schemaWith(
          { field: 'no', scope: 'org', gapless, timeoutMS },
          { key: String, org: String },
          { collection: 'items' },
        ),
        name,
        gate.connection,
      );
    const [Patient, Hasty] = [await modelOf('Patient', 60_000), await modelOf('Hasty', 150)];
    let tenants = 0;

    /** Says whether the write had an nth command. */
    async function failNth(nth, fault) {
      const org = `org ${++tenants}`;
      if (isWarm) await Patient.create({ org });
      const Model = fault.includes('blocks') ? Hasty : Patient;
      const takesDocuments = path in DOCUMENT_PATHS && !/lean|bulkWrite/.test(path);
      const rows = times(/^(insertMany|bulk)/.test(path) ? 2 : 1, (index) => ({
        org,
        title: `row ${index}`,
      })).map((row) => (takesDocuments ? new Model(row) : row));
      let [seen, failed, injected] = [0, undefined, undefined];
      gate.onCommand = (command) => {
        if (seen++ !== nth) return undefined;
        failed = { name: command.name, target: command.target };
        // Alone: another tenant saves meanwhile.
        return (injected = FAULTS[fault](command, {
          outcome: () => outcome,
          saveBeside: () => Patient.create({ org: `beside ${org}` }),
        }));
      };
      const outcome = INSERT_PATHS[path](Model, rows).then(
        () => undefined,
        (error) => error,
      );
      const error = await outcome;
      gate.onCommand = undefined;
      await injected;
      await admin({ configureFailPoint: 'failCommand', mode: 'off' });

      // The next save works, and waits for anything that still holds the counter.
      await Patient.create({ org });
      const documents = await collection().find({ org }).toArray();
      const written = documents.filter(({ title }) => title);
      const facts = { fault, failed, error: error?.message };
      const numbers = ascending(documents.map(({ no }) => no));
      expect([facts, numbers]).toEqual([
        facts,
        gapless ? range(1, documents.length) : [...new Set(numbers.filter(Number.isInteger))],
      ]);

      // True: only the application's own write, or a commit, can leave its outcome open.
      const isOpen =
        failed &&
        (gapless
          ? failed.name === 'commitTransaction'
          : failed.target === 'items' && !/^(find|aggregate)$/.test(failed.name));
      const isUnknown = isOpen || /outcome is unknown/.test(error?.message);
      if (!error) expect([facts, written.length]).toEqual([facts, rows.length]);
      else if (!isUnknown)
        expect([facts, written, error.insertedDocs?.length ?? 0]).toEqual([facts, [], 0]);
      if (error?.code === 'TIMEOUT' && failed?.name === 'commitTransaction')
        expect(error.message).toMatch(/outcome is unknown/);
      if (takesDocuments && !(error && isUnknown)) {
        expect([facts, rows.map((row) => row.isNew)]).toEqual([
          facts,
          rows.map(() => Boolean(error)),
        ]);
        if (!error || gapless)
          expect([facts, rows.flatMap(({ no }) => no ?? [])]).toEqual([
            facts,
            written.map(({ no }) => no),
          ]);
      }
      return failed !== undefined;
    }

    for (const fault of Object.keys(FAULTS)) {
      let nth = 0;
      while (await failNth(nth, fault)) nth++;
      expect(nth).toBeGreaterThanOrEqual(fault.includes('blocks') ? 1 : 2);
    }
  },
);
