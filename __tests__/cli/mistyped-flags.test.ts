// A forgotten or mistyped flag must not hurt good data, or hide a fault.
import { collection, COUNTERS, counters, modelWith, stored } from '../support/database';
import { runNode } from '../support/processes';

const FLAGS = '--collection items --field no';
const cli = (line) => runNode(['dist/cli/main.js', ...line.split(' ')]);
const refusal = (message) => ({ code: 1, stdout: '', stderr: expect.stringMatching(message) });

async function fillScoped(options = {}) {
  const Item = await modelWith(
    { field: 'no', scope: 'org', ...options },
    { org: String, at: Date },
  );
  await Item.insertMany([...'aaabb'].map((org) => ({ org, at: new Date('2026-06-01') })));
}

describe('without the --scope that the data has', () => {
  test('the counters refuse the flags', async () => {
    await fillScoped({ index: false });
    expect(await cli(`audit ${FLAGS}`)).toMatchObject(refusal(/--scope doesn't fit.*"org"/));
    expect(await cli(`audit ${FLAGS} --scope org`)).toMatchObject({ code: 0 });
  });

  test('so does the index alone', async () => {
    await fillScoped();
    await collection(COUNTERS).deleteMany({});
    expect(await cli(`seed ${FLAGS}`)).toMatchObject(refusal(/index nextval_org_no/));
    expect(await counters()).toEqual({});
  });

  test('with neither, the repair that audit prints renumbers nothing', async () => {
    await collection().insertMany([...'ab'].map((org) => ({ org, no: 1 })));
    const { stdout } = await cli(`audit ${FLAGS}`);
    expect(stdout).toMatch(/First check the flags/);
    expect(await cli(/mongoose-nextval (repair .*)/.exec(stdout)[1])).toMatchObject({ code: 2 });
    expect(await stored('no')).toEqual([1, 1]);
  });
});

test("counters of an earlier scope don't refuse flags that fit the index", async () => {
  await fillScoped();
  await collection(COUNTERS).deleteMany({});
  await collection(COUNTERS).insertOne({ _id: 'items.no', last: 3 });
  expect(await cli(`seed ${FLAGS} --scope org`)).toMatchObject({ code: 0 });
});

test('a forgotten --reset is refused, although the index fits', async () => {
  await fillScoped({ format: '{YYYY}-{seq}', reset: 'year', dateField: 'at' });
  expect(await cli(`backfill ${FLAGS} --scope org --format {YYYY}-{seq}`)).toMatchObject(
    refusal(/--reset doesn't fit.*2026/),
  );
});

test.each(['restart', 'backfill --type string'])(
  '%s without the --format of the data is refused',
  async (command) => {
    await (await modelWith({ field: 'no', format: 'INV-{seq:4}' })).create({});
    await collection().insertOne({});
    expect(await cli(`${command} ${FLAGS}`)).toMatchObject(refusal(/"INV-0001".*--format/));
    expect([await counters(), await stored('no')]).toEqual([
      { 'items.no': 1 },
      ['INV-0001', undefined],
    ]);
  },
);

test('audit runs without the format, and suggests it', async () => {
  await collection().insertOne({ no: 'INV-0001' });
  expect(await cli(`audit ${FLAGS}`)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("--also-read 'INV-{seq}'"),
  });
});

describe('a filter', () => {
  const DATED = `${FLAGS} --scope org --format {YYYY}-{seq} --reset year --date-field at`;
  beforeEach(() => fillScoped({ format: '{YYYY}-{seq}', reset: 'year', dateField: 'at' }));

  test.each(['gaps --where {"org":"x"}', 'audit --where {"org":"a"} --period 2025'])(
    '%s matches nothing, and exits 1',
    async (command) => {
      expect(await cli(`${command} ${DATED}`)).toMatchObject(
        refusal(/matches no counter and no document/),
      );
    },
  );

  test('matches a counter whose documents are gone', async () => {
    await collection().deleteMany({ org: 'b' });
    const { code, stdout } = await cli(`gaps ${DATED} --where {"org":"b"} --period 2026 --json`);
    expect([code, JSON.parse(stdout)]).toMatchObject([0, [{ from: 1, to: 2 }]]);
  });
});

test('restart prints the counter, its period, and the old and the new next value', async () => {
  await fillScoped({ format: '{YYYY}-{seq}', reset: 'year', dateField: 'at' });
  const { stdout } = await cli(
    `restart ${FLAGS} --scope org --format {YYYY}-{seq} --reset year --where {"org":"a"} --period 2026 --at 500`,
  );
  expect(stdout.split('\n')).toEqual([
    'Counter   items.no|{"org":"a"}|2026',
    'Period    2026',
    'Old next  4 (2026-4)',
    'New next  500 (2026-500)',
    '',
  ]);
});

test('restart mends a damaged counter', async () => {
  await collection().insertOne({ no: 1 });
  await collection(COUNTERS).insertOne({ _id: 'items.no', last: 'many' });
  expect((await cli(`restart ${FLAGS} --at 5`)).stdout).toMatch(/Old next +none/);
  expect(await counters()).toEqual({ 'items.no': 4 });
});
