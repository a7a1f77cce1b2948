// Installs the package as users do, into empty folders outside the checkout.
const assert = require('node:assert/strict');
const { execFile } = require('node:child_process');
const {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} = require('node:fs');
const { tmpdir } = require('node:os');
const path = require('node:path');
const { test } = require('node:test');
const { pathToFileURL } = require('node:url');
const { promisify } = require('node:util');
const { MongoClient } = require('mongoose').mongo;
const ts = require('typescript');
const { withReplicaSet } = require('../../dev/replica-set');
const { devDependencies } = require('../../package.json');

const ROOT = path.join(__dirname, '..', '..');
const INSTALL = ['install', '--no-audit', '--no-fund'];

const SAVE_ONE = `
  const schema = new mongoose.Schema({}).plugin(autoIncrement, { field: 'id' });
  mongoose.connect(process.env.MONGODB_URI)
    .then(() => mongoose.model('Report', schema).create({}))
    .then(({ id }) => console.log(id))
    .finally(() => mongoose.disconnect());`;

/** The README's first example as an ES module that prints the id of its order. */
function firstExample() {
  const readme = readFileSync(path.join(ROOT, 'README.md'), 'utf8');
  const [, example] = readme.match(/```ts\n(.*?)```/s);
  const program = `${example}console.log(order.id); await mongoose.disconnect();`;
  return ts.transpile(program, { module: ts.ModuleKind.ES2022, target: ts.ScriptTarget.ES2022 });
}

const PROGRAMS = {
  'readme.mjs': firstExample(),
  'save.cjs': `const mongoose = require('mongoose'); const { autoIncrement } = require('mongoose-nextval');${SAVE_ONE}`,
  'save.mjs': `import mongoose from 'mongoose'; import { autoIncrement, sequenceOf, counterModel, SequenceError } from 'mongoose-nextval';${SAVE_ONE}`,
};

// Jest gives a test its own `Object` and `Date`, and has no native import().
const UNDER_JEST = `
  const mongoose = require('mongoose');
  const { autoIncrement, sequenceOf } = require('mongoose-nextval');
  afterAll(() => mongoose.disconnect());
  test('numbers and reports', async () => {
    await mongoose.connect(process.env.MONGODB_URI);
    const schema = new mongoose.Schema({ org: String, at: Date }).plugin(autoIncrement, {
      field: 'no', scope: 'org', format: '{YYYY}-{seq}', reset: 'year', dateField: 'at', gapless: 'auto',
    });
    const Bill = mongoose.model('Bill', schema);
    await Bill.init();
    // A clone has the prototypes of the process, and not those of the test.
    const bill = (org) => structuredClone({ org, at: new Date('2026-06-01') });
    await Bill.create(bill('a'));
    await Bill.insertMany([bill('a'), bill('b')], { lean: true });
    await Bill.updateOne({ org: 'c' }, { $set: bill('c') }, { upsert: true });
    const stored = await Bill.find().sort('org no');
    expect(stored.map(({ no }) => no)).toEqual(['2026-1', '2026-2', '2026-1', '2026-1']);
    expect(await sequenceOf(Bill).audit()).toMatchObject({ total: 4, gaps: 0, behind: 0 });
  }, 60_000);`;

// Each example's models, and two of its documents that have the same number.
const EXAMPLES = {
  nestjs: {
    output: 'ORD-0001 ORD-0002 ORD-0003',
    flags: '--models models.ts',
    collection: 'orders',
    document: { number: 'ORD-0003' },
    next: 'ORD-0500',
  },
  typegoose: {
    output: '100 101 102',
    flags: '--models ticket.ts',
    collection: 'tickets',
    document: { number: 102 },
    next: '500',
  },
  invoicing: {
    flags: '--models models.ts --model Invoice',
    collection: 'invoices',
    document: {
      tenant: 'south',
      status: 'issued',
      issuedAt: new Date('2026-06-01'),
      number: 'S/2026/1',
    },
    where: ' --where {"tenant":"south"} --period 2026',
    next: 'S/2026/500',
  },
};

/** Adopts a duplicate and an unnumbered document, with every command. */
async function runEveryCommand(command, db, folder, { collection, document, where = '', next }) {
  const json = async (line) => JSON.parse(await command(`${line} --json`));
  const documents = db.collection(collection);
  await db.collection('tenants').insertOne({ _id: 'south', invoice: { format: 'S/{YYYY}/{seq}' } });
  await documents.insertOne({ ...document, number: null });
  await documents.dropIndexes();
  await documents.insertMany([{ ...document }, { ...document }]);

  await assert.rejects(command('audit'), /Duplicates +1/);
  assert.equal((await json('seed')).raised, 1);
  assert.deepEqual(await json('repair --keep-old-in oldNumber'), { renumbered: 1, skipped: 0 });
  assert.equal((await json('split --parts 2')).length, 2);
  assert.equal((await json('backfill')).numbered, 1);
  assert.deepEqual(await json('index'), { built: true });
  assert.deepEqual(await json('gaps'), []);
  assert.equal((await json('audit --strict')).total, await documents.countDocuments());
  assert.ok((await command(`restart --at 500${where}`)).includes(next));
  const listed = await json('list');
  writeFileSync(path.join(folder, 'counters.json'), JSON.stringify(listed, null, 2));
  await db.dropCollection('nextval_counters');
  assert.deepEqual(await json('import --from-file counters.json'), { imported: 1 });
  assert.deepEqual([await json('list'), listed[0].last], [listed, 499]);
}

function deadLinksIn(folder) {
  const pages = readdirSync(folder, { recursive: true }).filter(
    (name) => name.endsWith('.md') && !name.includes('node_modules'),
  );
  assert.ok(pages.length > 10);
  return pages.flatMap((page) =>
    [...readFileSync(path.join(folder, page), 'utf8').matchAll(/\]\((?!https:)([^)#]+)/g)]
      .map(([, link]) => path.join(path.dirname(page), link))
      .filter((target) => !existsSync(path.join(folder, target))),
  );
}

async function checkAll(t, uri) {
  const outside = mkdtempSync(path.join(tmpdir(), 'nextval-'));
  t.after(() => rmSync(outside, { recursive: true }));
  const run = async (cwd, program, ...args) => {
    const env = {
      ...process.env,
      MONGODB_URI: uri.replace('/?', `/${path.basename(cwd).replace(/\W/g, '')}?`),
    };
    const { stdout } = await promisify(execFile)(program, args, { cwd, env }).catch((error) => {
      throw new Error(error.message + error.stdout);
    });
    return stdout.trim();
  };
  const packed = await run(ROOT, 'npm', 'pack', '--silent', '--pack-destination', outside);
  const tarball = path.join(outside, packed.split('\n').at(-1));

  await t.test('publint and are-the-types-wrong find nothing', async () => {
    assert.match(
      await run(ROOT, 'npm', 'exec', '--no', '--', 'publint', '--strict', tarball),
      /All good|Suggestions/,
    );
    assert.match(
      await run(ROOT, 'npm', 'exec', '--no', '--', 'attw', tarball),
      /No problems found/,
    );
  });

  for (const [name, source] of Object.entries({ tarball, git: `git+${pathToFileURL(ROOT)}` })) {
    await t.test(`from ${name}: the README, CommonJS, ESM, the command, the links`, async () => {
      const folder = path.join(outside, name);
      mkdirSync(folder);
      for (const [file, text] of Object.entries({ ...PROGRAMS, 'package.json': '{}' })) {
        writeFileSync(path.join(folder, file), text);
      }
      await run(folder, 'npm', ...INSTALL, source, `mongoose@${devDependencies.mongoose}`);
      assert.equal(await run(folder, 'node', 'readme.mjs'), '1');
      assert.equal(await run(folder, 'node', 'save.cjs'), '1');
      assert.equal(await run(folder, 'node', 'save.mjs'), '2');
      const listed = await run(
        folder,
        'node_modules/.bin/mongoose-nextval',
        'list',
        '--collection',
        'reports',
        '--field',
        'id',
        '--json',
      );
      assert.deepEqual(JSON.parse(listed), [{ scope: {}, period: null, last: 2, first: 1 }]);
      assert.deepEqual(deadLinksIn(path.join(folder, 'node_modules', 'mongoose-nextval')), []);
    });
  }

  // Mongoose 9's own driver needs a flag under Jest.
  await t.test('under plain Jest, on Mongoose 8', async () => {
    const folder = path.join(outside, 'jest');
    mkdirSync(folder);
    writeFileSync(path.join(folder, 'package.json'), '{}');
    writeFileSync(path.join(folder, 'bills.test.js'), UNDER_JEST);
    await run(folder, 'npm', ...INSTALL, tarball, 'mongoose@8', 'jest@30');
    assert.equal(
      JSON.parse(await run(folder, 'node_modules/.bin/jest', '--json')).numPassedTests,
      1,
    );
  });

  for (const [name, example] of Object.entries(EXAMPLES)) {
    await t.test(`every command works on the models of the ${name} example`, async (t) => {
      const folder = path.join(outside, name);
      const filter = (file) => path.basename(file) !== 'node_modules';
      cpSync(path.join(ROOT, 'examples', name), folder, { recursive: true, filter });
      if (!example.output) writeFileSync(path.join(folder, 'package.json'), '{}');
      await run(folder, 'npm', 'pkg', 'set', `dependencies.mongoose-nextval=file:${tarball}`);
      await run(folder, 'npm', ...INSTALL);
      if (example.output)
        assert.equal(await run(folder, 'npm', 'start', '--silent'), example.output);
      const client = await MongoClient.connect(uri);
      t.after(() => client.close());
      const command = (line) =>
        run(folder, 'node_modules/.bin/mongoose-nextval', ...`${line} ${example.flags}`.split(' '));
      await runEveryCommand(command, client.db(name), folder, example);
    });
  }
}

test('the package', { timeout: 900_000 }, (t) => withReplicaSet((uri) => checkAll(t, uri)));
