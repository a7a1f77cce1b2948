// The files that the command line reads: counters to import, and the application's models.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { collection, COUNTERS, counters, db, stored } from '../support/database';
import { ROOT, runNode, startNode } from '../support/processes';

// Inside the package, so that a models file can import it by name.
mkdirSync(path.join(ROOT, '.cache'), { recursive: true });
const folder = mkdtempSync(path.join(ROOT, '.cache/files-'));
afterAll(() => rmSync(folder, { recursive: true }));

function write(name, text) {
  const file = path.join(folder, name);
  mkdirSync(path.dirname(file), { recursive: true });
  writeFileSync(file, text);
  return file;
}

const cli = (...words) => runNode(['dist/cli/main.js', ...words]);
const IMPORTS =
  "import mongoose from 'mongoose';\nimport { autoIncrement } from 'mongoose-nextval';\n";
const TENANTED = write(
  'tenanted.mjs',
  `${IMPORTS}mongoose.model('Item', new mongoose.Schema({ org: String }).plugin(autoIncrement, {
    field: 'no', scope: 'org', format: '{YYYY}-{seq}', reset: 'year', numberField: 'seq', periodField: 'year',
    settings: ({ org }) => (org === 'bad' ? { format: 'no number' } : {}),
  }));`,
);

describe('import --from-file', () => {
  const [ONE, TWO] = [
    '{"scope":{"org":"né"},"period":"2026","last":41}',
    '{"scope":{"org":"b"},"period":"2025","last":{"$numberLong":"7"}}',
  ];
  const EXPECTED = { 'items.no|{"org":"né"}|2026': 41, 'items.no|{"org":"b"}|2025': 7 };
  const importing = (text) =>
    cli('import', '--models', TENANTED, '--from-file', write('entries.jsonl', text));

  test.each([
    ['lines', `${ONE}\n${TWO}\n`],
    ['blank lines, Windows line ends and a byte order mark', `\ufeff${ONE}\r\n\r\n  ${TWO}`],
    ['an array on one line', `[${ONE},${TWO}]`],
    [
      'an indented array with ids, as mongoexport writes it',
      JSON.stringify(
        [ONE, TWO].map((text) => ({
          _id: { $oid: '65f000000000000000000001' },
          ...JSON.parse(text),
        })),
        null,
        '\t',
      ).replaceAll('\n', '\r\n'),
    ],
    [
      'indented entries',
      [ONE, TWO].map((text) => JSON.stringify(JSON.parse(text), null, 2)).join('\n'),
    ],
  ])('reads %s', async (_, text) => {
    expect(await importing(text)).toMatchObject({ code: 0, stdout: 'Imported  2\n' });
    expect(await counters()).toEqual(EXPECTED);
  });

  test('reads U+FFFD, and characters that lie across the chunks of a long line', async () => {
    const org = '\ufffd😀'.repeat(30_000);
    expect(
      await importing(JSON.stringify([{ scope: { org }, period: '2026', last: 3 }])),
    ).toMatchObject({ code: 0 });
    expect(await counters()).toEqual({ [`items.no|{"org":"${org}"}|2026`]: 3 });
  });

  test('moves a tenant through a pipe from list --json', async () => {
    await importing(`${ONE}\n${TWO}`);
    const { stdout } = await cli('list', '--models', TENANTED, '--where', '{"org":"b"}', '--json');
    await collection(COUNTERS).deleteMany({});
    const { child, ended } = startNode([
      'dist/cli/main.js',
      'import',
      '--models',
      TENANTED,
      '--from-file',
      '-',
    ]);
    child.stdin.end(stdout);
    expect([(await ended).code, await counters()]).toEqual([0, { 'items.no|{"org":"b"}|2025': 7 }]);
  });

  test.each([
    [`${ONE}\n\n{"scope":`, /line 3 .*not Extended JSON/s],
    [`[\n${ONE},\n{"scope":{"org":"b"},"last":"many"}\n]`, /line 3 .*"last"/s],
    [`[\n${ONE},\n`, /cut off/],
    [`[\n${ONE},\n]`, /line 3 .*not Extended JSON \(.*\]"?\).*trailing commas/],
    [`// Counters\n${ONE}`, /line 1 .*not Extended JSON \(.*"\/".*no comments/],
    ['{"last":NaN}', /line 1 .*not Extended JSON \(.*"N".*NaN/],
    ['', /no entry/],
    [`${TWO}\norg,last\n`, /line 2 .*not Extended JSON/],
    ['{"name":"items.no","last":4}', /line 1 .*"name"/],
    [Buffer.from(`${TWO}\n${ONE}`, 'latin1'), /line 2 .*not UTF-8/],
  ])('refuses the file %#', async (text, message) => {
    const { code, stderr } = await importing(text);
    expect([code, stderr.replace(/\s+/g, ' ')]).toEqual([1, expect.stringMatching(message)]);
  });
});

test('seed takes --where, and audit exits 1 on settings that are not valid', async () => {
  await collection().insertMany(['a', 'b', 'bad'].map((org) => ({ org, no: '2026-3' })));
  expect(await cli('seed', '--models', TENANTED, '--where', '{"org":"a"}')).toMatchObject({
    code: 0,
  });
  expect(await counters()).toEqual({ 'items.no|{"org":"a"}|2026': 3 });
  expect(await cli('audit', '--models', TENANTED)).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/Invalid settings +1/),
  });
});

test("audit's advice stops the old writers and imports their counters before it seeds", async () => {
  await collection().insertOne({ org: 'a', no: '2026-3' });
  const { stdout } = await cli('audit', '--models', TENANTED);
  expect(stdout.replace(/\s+/g, ' ')).toMatch(
    /Stop the old writers.*import them now.*deleted documents.*mongoose-nextval seed/,
  );
});

describe('--models', () => {
  test("lets the invoicing example's settings query its tenants", async () => {
    await collection('tenants').insertOne({ _id: 'south', invoice: { format: 'S/{YYYY}/{seq}' } });
    await collection('invoices').insertOne({ tenant: 'south', number: 'S/2026/4' });
    const { code, stdout } = await cli(
      'audit',
      '--models',
      'examples/invoicing/models.ts',
      '--model',
      'Invoice',
      '--json',
    );
    expect([code, JSON.parse(stdout)]).toMatchObject([0, { total: 1, unreadable: 0 }]);
  });

  test.each([
    'mongoose',
    'mongoose.createConnection()',
    'mongoose.connection.useDb(process.env.DB)',
  ])('opens the connection of %s, and builds none of its indexes', async (owner) => {
    const models = write(
      'closed.mjs',
      `${IMPORTS}const owner = ${owner};
        const Org = owner.model('Org', new mongoose.Schema({ format: { type: String, index: true } }, { autoIndex: true }));
        export default owner.model('Item', new mongoose.Schema({}).plugin(autoIncrement, {
          field: 'no', numberField: 'seq', settings: () => Org.findOne().lean(),
        }));`,
    );
    await collection('orgs').insertOne({ format: 'A{seq}' });
    await collection().insertOne({});
    expect(
      await runNode(['dist/cli/main.js', 'backfill', '--models', models], { DB: db.name }),
    ).toMatchObject({ code: 0, stderr: '' });
    expect([await stored('no'), (await collection('orgs').indexes()).length]).toEqual([['A1'], 1]);
  });

  test.each([
    ['leaves its connection closed', ''],
    ['connects', 'await mongoose.connect(process.env.MONGODB_URI);'],
  ])(
    'lets settings pass on its session in gapless commands, if the file %s',
    async (_, opening) => {
      const models = write(
        'gapless.mjs',
        `${IMPORTS}${opening}
        const Org = mongoose.model('Org', new mongoose.Schema({ format: String }));
        mongoose.model('Item', new mongoose.Schema({}).plugin(autoIncrement, {
          field: 'no', numberField: 'seq', gapless: 'auto',
          settings: (_, { session }) => Org.findOne({}, null, { session }).lean(),
        }));`,
      );
      await collection('orgs').insertOne({ format: 'A{seq}' });
      await collection().insertMany([{ no: 'A1', seq: 1 }, { no: 'A1', seq: 1 }, {}]);
      for (const command of ['repair --keep-old-in old', 'backfill', 'restart --at 9'])
        expect(await cli(...command.split(' '), '--models', models)).toMatchObject({ code: 0 });
      expect(await stored('no')).toEqual(['A1', 'A2', 'A3']);
    },
  );

  test("loads decorated classes and tsconfig paths with the application's TypeScript", async () => {
    const compilerOptions = {
      experimentalDecorators: true,
      emitDecoratorMetadata: true,
      module: 'nodenext',
      types: [],
      paths: { '@app/*': ['./src/*'] },
    };
    write('app/tsconfig.json', JSON.stringify({ compilerOptions }));
    write('app/src/status.ts', "export enum Status { Open = 'open' }");
    const models = write(
      'app/models.ts',
      `${IMPORTS}import { Status } from '@app/status';
      const paths: Record<string, unknown> = {};
      Object.assign(Reflect, { metadata: (_: string, type: unknown) => (_: object, key: string) => void (paths[key] = type) });
      const prop = () => (_: object, key: string) => {};
      class Item {
        @prop() no!: string;
        @prop() status!: Status;
      }
      if (paths.status !== String || Status.Open !== 'open') throw new Error('the enum has no type');
      mongoose.model(Item.name, new mongoose.Schema(paths).plugin(autoIncrement, { field: 'no' }));`,
    );
    await collection().insertOne({});
    expect(await cli('backfill', '--models', models)).toMatchObject({ code: 0, stderr: '' });
    expect(await stored('no')).toEqual(['1']);
  });

  test("refuses a tsconfig that can't be read", async () => {
    write('slim/tsconfig.json', JSON.stringify({ extends: 'not-installed' }));
    const { code, stderr } = await cli('audit', '--models', write('slim/plain.ts', ''));
    expect([code, stderr]).toEqual([
      1,
      expect.stringMatching(/tsconfig.*not-installed.*compiled \.js/),
    ]);
  });

  const BARE = `${IMPORTS}const paths: Record<string, unknown> = {};
    const prop = (_: object, key: string) => void (paths[key] = String);
    class Item {
      @prop no!: string;
    }
    mongoose.model(Item.name, new mongoose.Schema(paths).plugin(autoIncrement, { field: 'no' }));`;
  const DECORATORS =
    '{ "compilerOptions": { "experimentalDecorators": true, "types": [] } } // JSONC';

  test('loads a decorator without brackets', async () => {
    write('bare/tsconfig.json', DECORATORS);
    await collection().insertOne({});
    expect(await cli('backfill', '--models', write('bare/models.ts', BARE))).toMatchObject({
      code: 0,
      stderr: '',
    });
    expect(await stored('no')).toEqual(['1']);
  });

  test.each([
    ['seven', "exports.version = '7.0.0';"],
    ['none', "require('not-installed');"],
  ])('says to name the compiled file, where TypeScript is %s', async (name, typescript) => {
    write(`${name}/tsconfig.json`, DECORATORS);
    write(`${name}/node_modules/typescript/index.js`, typescript);
    const { code, stderr } = await cli('audit', '--models', write(`${name}/models.ts`, BARE));
    expect([code, stderr]).toEqual([1, expect.stringMatching(/compiled \.js/)]);
  });

  test('names a file that ends the process, and exits 1', async () => {
    const models = write(
      'exits.mjs',
      `${IMPORTS}mongoose.model('Item', new mongoose.Schema({}).plugin(autoIncrement, { field: 'id' }));\nsetImmediate(() => process.exit(0));`,
    );
    expect(await cli('audit', '--models', models)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('exits.mjs'),
    });
  });
});
