import { Types } from 'mongoose';
import {
  collection,
  COUNTERS,
  counters,
  db,
  failCommand,
  stored,
  uriOfTest,
} from '../support/database';
import { runNode, startNode } from '../support/processes';
import { range, times } from '../support/values';

const CLI = 'dist/cli/main.js';
const FLAGS = '--collection items --field no';
const MODELS = '--models __tests__/fixtures/models.cjs';

const cli = (line, env?) => runNode([CLI, ...line.split(' ').filter(Boolean)], env);
const fill = (...values) => collection().insertMany(values.map((no, _id) => ({ _id, no })));

async function json(line) {
  const { stdout, stderr, code } = await cli(`${line} --json`);
  expect([code, stderr]).toEqual([0, expect.not.stringContaining('error')]);
  return JSON.parse(stdout);
}

test('audit, seed and backfill adopt a collection, and build no index', async () => {
  await fill('7', null, 'abc', null);
  expect(await cli(`audit ${FLAGS}`)).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/Unnumbered +2 +such as _id 1, _id 3/),
  });
  expect((await cli(`seed ${FLAGS}`)).stdout).toBe(
    'Counters  1\nRaised    1\nHighest   7\nSkipped   1  such as _id 2\n',
  );
  expect(await json(`backfill ${FLAGS} --type string`)).toEqual({
    numbered: 2,
    done: true,
    resumeFrom: null,
  });
  expect(await json(`list ${FLAGS}`)).toEqual([{ scope: {}, period: null, last: 9, first: 8 }]);
  expect([await stored('no'), (await collection().indexes()).length]).toEqual([
    ['7', '8', 'abc', '9'],
    1,
  ]);
});

test('audit exits 1 on a duplicate, and on a counter that is behind', async () => {
  await fill(1, 2);
  expect((await cli(`audit ${FLAGS} --no-auto-seed`)).code).toBe(1);
  await collection().insertOne({ no: 2 });
  expect(await cli(`audit ${FLAGS}`)).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/Duplicates +1 +such as 2/),
  });
});

test('audit exits 1 on an index from earlier options, and with --strict on a missing one', async () => {
  await collection().insertOne({ no: 1, tenant: 'north' });
  const codes = () =>
    Promise.all(['', '--strict'].map(async (flag) => (await cli(`audit ${FLAGS} ${flag}`)).code));
  expect(await codes()).toEqual([0, 1]);
  await json(`index ${FLAGS}`);
  expect(await codes()).toEqual([0, 0]);
  await collection().createIndex({ tenant: 1, no: 1 }, { name: 'nextval_tenant_no', unique: true });
  expect(await cli(`audit ${FLAGS}`)).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('db.getCollection("items").dropIndex("nextval_tenant_no")'),
  });
});

test('audit says which counters have gaps or are behind', async () => {
  await collection().insertMany([1, 4].map((no) => ({ no, tenant: 'north' })));
  const findings = async (flags) =>
    (await cli(`audit ${FLAGS} --no-auto-seed ${flags}`)).stdout.split('\n').slice(4, 6);
  expect(await findings('')).toEqual([
    'Gaps             2',
    'Counters behind  1  such as no counter with 4 stored',
  ]);
  await json(`restart ${FLAGS} --at 5`);
  await collection().insertOne({ no: 6, tenant: 'north' });
  expect(await findings('')).toEqual([
    'Gaps             3',
    'Counters behind  1  such as a counter at 4 with 6 stored',
  ]);
  await collection(COUNTERS).deleteMany({});
  expect(await findings('--scope tenant')).toEqual([
    'Gaps             3  such as 3 missing in {"tenant":"north"}',
    'Counters behind  1  such as no counter with 6 stored in {"tenant":"north"}',
  ]);
});

test('each plain option has a flag', async () => {
  await collection().insertOne({ a: 'x', b: 1, at: new Date('2025-12-31T20:00Z') });
  await json(
    `backfill ${FLAGS} --scope a,b --format {a}{YY}/{seq} --reset year --date-field at --time-zone Asia/Tokyo --start -5 --step -5 ` +
      '--end -100 --name n --counter-collection c --gapless --timeout-ms 5000 --explicit keep --no-index',
  );
  expect([await stored('no'), await counters('c')]).toEqual([
    ['x26/-5'],
    { 'n|{"a":"x","b":1}|2026': -5 },
  ]);
});

test('flags reach subdocuments, _id, cycles and numbers beyond 2^53', async () => {
  await collection().insertOne({
    _id: 4,
    no: '9007199254740993',
    comments: [{ no: 2 }, { no: 6 }],
  });
  await json('seed --collection items --field comments.no --scope $parent._id');
  await json('seed --collection items --field _id');
  await json(`restart ${FLAGS} --name lap --end 9 --cycle --at 3`);
  expect(await counters()).toEqual({
    'items.comments.no|{"$parent._id":4}': 6,
    'items._id': 4,
    lap: 2,
  });
  expect((await json(`seed ${FLAGS}`)).highest).toEqual({ $numberLong: '9007199254740993' });
});

test("a CommonJS models file gives the schema's casting and conditions, and no index", async () => {
  const org = new Types.ObjectId();
  await collection().insertMany([{ org, no: 'N4' }, { org: String(org) }, { org, draft: true }]);
  expect((await json(`backfill ${MODELS} --model Item`)).numbered).toBe(1);
  expect(await json(`restart ${MODELS} --field no --at 50 --where {"org":"${org}"}`)).toEqual({
    at: 50,
  });
  expect(await counters()).toEqual({ [`items.no|{"org":{"$oid":"${org}"}}`]: 49 });
  expect([await stored('no'), (await collection().indexes()).length]).toEqual([
    ['N4', 'N5', undefined],
    1,
  ]);
});

test('an ESM models file, and --uri', async () => {
  await fill(3);
  const { code } = await cli(`seed --models __tests__/fixtures/models.mjs --uri ${uriOfTest()}`, {
    MONGODB_URI: '',
  });
  expect([code, await counters()]).toEqual([0, { 'items.no': 3 }]);
});

test('what split prints are the flags of backfills that cover everything', async () => {
  await collection().insertMany([
    { _id: 1 },
    { _id: '2' },
    { _id: '3' },
    {},
    {},
    { _id: new Date(0) },
  ]);
  const { stdout } = await cli(`split ${FLAGS} --type number --parts 3`);
  for (const bounds of stdout.trim().split('\n')) {
    expect(
      (await json(`backfill ${FLAGS} --type number ${bounds.replaceAll("'", '')}`)).numbered,
    ).toBe(2);
  }
  expect(await stored('no')).toEqual(range(1, 6));
});

test('import takes over old counters', async () => {
  await fill(3);
  await collection('ids').insertOne({ _id: 'item', seq: 40 });
  expect(
    await json(`import ${FLAGS} --from custom --from-collection ids --id item --value-field seq`),
  ).toEqual({ imported: 1 });
  expect(await counters()).toEqual({ 'items.no': 40 });
});

test.each([
  'seed',
  'backfill --type number',
  'split --parts 2',
  'restart --at 9',
  'import --from mongoose-sequence',
])('%s --dry-run writes nothing', async (command) => {
  await fill(3, null);
  await collection('counters').insertOne({ id: 'no', seq: 40 });
  expect(await cli(`${command} ${FLAGS} --dry-run`)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('dry run'),
  });
  expect([await stored('no'), (await db.connection.listCollections()).length]).toEqual([
    [3, null],
    2,
  ]);
});

test('Ctrl-C finishes the batches in flight, and prints how to resume', async () => {
  await fill(...times(200, () => null));
  await failCommand({ failCommands: ['update'], blockConnection: true, blockTimeMS: 200 }, 100);
  const command = `backfill ${FLAGS} --type number --batch-size 10`;
  const { child, ended } = startNode([CLI, ...command.split(' ')], {
    MONGODB_URI: `${uriOfTest()}&appName=${db.name}`,
  });
  while (!(await collection().findOne({ no: 1 })));
  child.kill('SIGINT');
  const { stderr, code } = await ended;
  const [, from] = /resume.* --from '(\d+)'\n$/.exec(stderr);
  expect([code, (await json(`${command} --from ${from}`)).numbered]).toEqual([
    1,
    200 - Number(from),
  ]);
  expect(await stored('no')).toEqual(range(1, 200));
});

test('every command has help with an example', async () => {
  for (const command of 'seed backfill split audit list restart import gaps repair index'.split(
    ' ',
  )) {
    expect(await cli(`${command} --help`)).toMatchObject({
      code: 0,
      stdout: expect.stringContaining(`Example:\n  mongoose-nextval ${command} --`),
    });
  }
});

test.each([
  ['sede', 2, /unknown command.*seed/],
  [`seed ${FLAGS} --stepp 2`, 2, /--stepp.*--step/],
  [`seed ${FLAGS} --step 1.5`, 2, /--step.*whole number/],
  [`seed ${FLAGS} --reset year`, 2, /"reset" needs a "format"/],
  ['seed', 2, /--models FILE/],
  [`repair ${FLAGS} --type number --keep-old-in old`, 2, /repair needs --models/],
  ['seed --collection items', 2, /--field/],
  [`backfill ${FLAGS}`, 2, /--type/],
  [`backfill ${FLAGS} --type number --filter x`, 2, /JSON object/],
  [`backfill ${FLAGS} --type number --from {"$oid":"x"}`, 2, /Extended JSON/],
  [`restart ${FLAGS} --date 2026-01-01`, 2, /zone/],
  [`restart ${FLAGS} --scope _id`, 2, /--where/],
  [`import ${FLAGS} --from custom`, 2, /--value-field/],
  [`seed ${MODELS} --step 2`, 2, /cannot be used with/],
  ['seed --models nowhere.js', 2, /no file "nowhere.js"/],
  ['seed --models dev/use-mongoose.js', 2, /no model with a sequence/],
  [`seed ${MODELS}`, 2, /several.*--model Item --field no; --model Other --field id\./],
  [`seed ${MODELS} --model Itme`, 2, /no such sequence/],
  ['seed --models __tests__/fixtures/broken.cjs', 1, /can't load.*PORT is not set/],
  ['seed --collection itmes --field no', 1, /no collection "itmes"/],
  ['seed --collection items --field on', 1, /has "on"/],
  [`seed ${FLAGS} --scope tenatn`, 1, /has "tenatn"/],
  [`restart ${FLAGS} --at 2`, 1, /--force/],
  [`restart ${FLAGS} --scope _id --where {"_id":"0"}`, 1, /no document has the scope/],
])('%s exits %d with one line', async (line, expected, message) => {
  await fill(3);
  const { stdout, stderr, code } = await cli(line);
  const lines = stderr.split('\n').filter((text) => text && !text.includes('as it loads'));
  expect([code, stdout, lines]).toEqual([expected, '', [expect.stringMatching(message)]]);
  expect(await counters()).toEqual({});
});

test.each([
  [() => '', 2, /MONGODB_URI/],
  [(host) => `--uri mongo://me:s3cret@${host}/`, 2, /Invalid scheme/],
  [(host) => `--uri mongodb://me:s3cret/x@${host}/`, 2, /not valid/],
  [() => '--uri mongodb://me:s3cret@/db', 2, /not valid/],
  [(host) => `--url=mongodb://me:s3cret@${host}/`, 2, /unknown option/],
  [(host) => `--uri mongodb://me:s3cret@${host}/`, 1, /Authentication failed/],
  [(host) => `--uri mongodb://me:s3cret@${host}/?replicaSet=another`, 1, /can't connect/],
])('wrong URI %# gives one line, without the password', async (flag, expected, message) => {
  const { stderr, code } = await cli(`seed ${FLAGS} ${flag(new URL(uriOfTest()).host)}`, {
    MONGODB_URI: '',
  });
  expect([code, stderr.trim().split('\n')]).toEqual([expected, [expect.stringMatching(message)]]);
  expect(stderr).not.toContain('s3cret');
});
