// --models on TypeScript files that import packages of every kind, each from several files.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { collection, stored } from '../support/database';
import { ROOT, runNode } from '../support/processes';

// Inside the package, so that Mongoose and TypeScript are found.
mkdirSync(path.join(ROOT, '.cache'), { recursive: true });
const folder = mkdtempSync(path.join(ROOT, '.cache/typescript-'));
afterAll(() => rmSync(folder, { recursive: true }));

const PACKAGES = {
  'plain/index.js': "module.exports = () => 'plain';",
  // Node can't see this export without running the file.
  'computed/index.js': "Object.assign(exports, { Base: class { static kind = 'computed' } });",
  'compiled/index.js': "exports.__esModule = true; exports.default = { kind: 'compiled' };",
  'esm/package.json': '{ "type": "module", "exports": "./index.js" }',
  'esm/index.js': "export default () => 'esm'; export const named = 'named';",
};

const MODEL = `
  import mongoose from 'mongoose';
  import { autoIncrement } from ${JSON.stringify(ROOT)};
  export const Item = mongoose.model('Item', new mongoose.Schema({}).plugin(autoIncrement, { field: 'no' }));`;

const CHECK = "import { deepStrictEqual as check } from 'node:assert';";

const usingPackages = (compiledKind) => `${CHECK}
  import plain from 'plain';
  import { Base } from 'computed';
  import compiled from 'compiled';
  import esm, { named } from 'esm';
  import { connection } from 'mongoose';
  import own from './own';
  import data from './data.json';
  class Child extends Base {}
  check(
    [plain(), Child.kind, ${compiledKind}, esm(), named, typeof connection.model, own, data.kind],
    ['plain', 'computed', 'compiled', 'esm', 'named', 'function', 'own', 'data'],
  );`;

/** Writes an application, and checks that its `models.ts` loads and numbers a document. */
async function expectToLoad(files, { type = 'commonjs', compilerOptions = {} } = {}) {
  const application = mkdtempSync(path.join(folder, 'application-'));
  const packages = Object.entries(PACKAGES).map(([name, text]) => [`node_modules/${name}`, text]);
  const all = {
    ...Object.fromEntries(packages),
    'package.json': JSON.stringify({ type }),
    'tsconfig.json': JSON.stringify({ compilerOptions: { types: [], ...compilerOptions } }),
    'own.ts': "export default 'own';",
    'data.json': '{ "kind": "data" }',
    ...files,
    'models.ts': files['models.ts'] + MODEL,
  };
  for (const [name, text] of Object.entries<string>(all)) {
    mkdirSync(path.dirname(path.join(application, name)), { recursive: true });
    writeFileSync(path.join(application, name), text);
  }
  await collection().insertOne({});
  const models = path.join(application, 'models.ts');
  const { code, stderr } = await runNode(['dist/cli/main.js', 'backfill', '--models', models]);
  expect([code, stderr, await stored('no')]).toEqual([0, '', [1]]);
}

const DECORATORS = { experimentalDecorators: true, emitDecoratorMetadata: true };

test.each([
  ['a CommonJS application', 'compiled.kind', {}],
  ['an ES module application', 'compiled.default.kind', { type: 'module' }],
  [
    'decorators, compiled to CommonJS',
    'compiled.kind',
    { compilerOptions: { ...DECORATORS, module: 'commonjs' } },
  ],
  [
    'decorators, compiled for a bundler',
    'compiled.kind',
    { compilerOptions: { ...DECORATORS, module: 'esnext' } },
  ],
])('two files import the same packages in %s', (_, compiledKind, settings) =>
  expectToLoad(
    {
      'order.ts': usingPackages(compiledKind),
      'invoice.ts': usingPackages(compiledKind),
      'models.ts': "import './order'; import './invoice';",
    },
    settings,
  ),
);

test('an .mts file follows Node, and a required file gets its default imports', () =>
  expectToLoad({
    'order.mts': usingPackages('compiled.default.kind'),
    'invoice.ts': usingPackages('compiled.kind'),
    'models.ts': "import './order.mts'; require('./invoice');",
  }));

test('a file may await, import on demand, and make its own require', () =>
  expectToLoad(
    {
      'order.ts': `${CHECK}
        import { createRequire } from 'node:module';
        const require = createRequire(import.meta.url);
        const module = await import('plain');
        check([require('plain')(), module.default()], ['plain', 'plain']);`,
      'models.ts': "import './order.js';",
    },
    { type: 'module' },
  ));

test('an export that changes is seen to change', () =>
  expectToLoad({
    'state.ts': 'export let count = 0; export const add = () => count++;',
    'models.ts': `${CHECK}
      import { add, count } from './state';
      check(count, 0);
      add();
      check(count, 1);`,
  }));

test('decorated classes may import each other', () => {
  const referringTo = (own, other) => `
    import { ${other} } from './${other}';
    const prop = () => (_: object, key: string) => {};
    export class ${own} {
      @prop() other?: ${other};
      static ref = () => ${other};
    }`;
  return expectToLoad(
    {
      'Order.ts': referringTo('Order', 'Invoice'),
      'Invoice.ts': referringTo('Invoice', 'Order'),
      'models.ts': `${CHECK}
        import { Order } from './Order';
        check(Order.ref().ref(), Order);`,
    },
    { compilerOptions: { ...DECORATORS, module: 'commonjs' } },
  );
});
