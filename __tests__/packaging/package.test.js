// Installs the package as users do, into empty folders outside the checkout.
const assert = require('node:assert/strict');
const { execFile } = require('node:child_process');
const { cpSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } = require('node:fs');
const { tmpdir } = require('node:os');
const path = require('node:path');
const { test } = require('node:test');
const { pathToFileURL } = require('node:url');
const { promisify } = require('node:util');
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

const PROGRAMS = {
  'save.cjs': `const mongoose = require('mongoose'); const { autoIncrement } = require('mongoose-nextval');${SAVE_ONE}`,
  'save.mjs': `import mongoose from 'mongoose'; import { autoIncrement, sequenceOf, counterModel, SequenceError } from 'mongoose-nextval';${SAVE_ONE}`,
};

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
    await t.test(`from ${name}: CommonJS, ESM and the command`, async () => {
      const folder = path.join(outside, name);
      mkdirSync(folder);
      for (const [file, text] of Object.entries({ ...PROGRAMS, 'package.json': '{}' })) {
        writeFileSync(path.join(folder, file), text);
      }
      await run(folder, 'npm', ...INSTALL, source, `mongoose@${devDependencies.mongoose}`);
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
    });
  }

  for (const [name, output, models] of [
    ['nestjs', 'ORD-0001 ORD-0002 ORD-0003', 'models.ts'],
    ['typegoose', '100 101 102', 'ticket.ts'],
  ]) {
    await t.test(`the ${name} example runs, and the command reads its models`, async () => {
      const folder = path.join(outside, name);
      const filter = (file) => path.basename(file) !== 'node_modules';
      cpSync(path.join(ROOT, 'examples', name), folder, { recursive: true, filter });
      await run(folder, 'npm', 'pkg', 'set', `dependencies.mongoose-nextval=file:${tarball}`);
      await run(folder, 'npm', ...INSTALL);
      assert.equal(await run(folder, 'npm', 'start', '--silent'), output);
      const audit = await run(
        folder,
        'node_modules/.bin/mongoose-nextval',
        'audit',
        '--models',
        models,
        '--json',
      );
      const { total, unreadable, duplicates } = JSON.parse(audit);
      assert.deepEqual([total, unreadable, duplicates], [2, 0, 0]);
    });
  }
}

test('the package', { timeout: 900_000 }, (t) => withReplicaSet((uri) => checkAll(t, uri)));
