// A page's `ts` blocks are one program. A line that ends in `// → value` must have that value.
import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import ts from 'typescript';
import { collection } from '../support/database';
import { blocksOf, codeOf, PAGES, textOf } from '../support/markdown';
import { ROOT, runNode } from '../support/processes';
import { typeErrors } from '../support/typescript';

const PROGRAMS = PAGES.filter((page) => codeOf(page, 'ts'));

// Inside the package, so that a program can import it by name.
mkdirSync(path.join(ROOT, '.cache'), { recursive: true });
const folder = mkdtempSync(path.join(ROOT, '.cache/docs-'));
afterAll(() => rmSync(folder, { recursive: true }));

function write(page, extension, code) {
  const file = path.join(folder, page.replace(/\W/g, '-') + extension);
  writeFileSync(file, code);
  return file;
}

test('code blocks are TypeScript, shell commands or plain text', () => {
  const languages = PAGES.flatMap(blocksOf).map(({ language }) => language);
  expect(new Set(languages)).toEqual(new Set(['ts', 'sh', 'text']));
});

test('every page, and the invoicing service, compiles in strict TypeScript', async () => {
  const files = PROGRAMS.map((page) => write(page, '.mts', codeOf(page, 'ts')));
  expect(await typeErrors([...files, 'examples/invoicing/server.ts'])).toBe('');
});

test.each(PROGRAMS)('%s runs, and gives the values that it shows', async (page) => {
  const shown = codeOf(page, 'ts');
  const checked = shown.replace(/^(.*); \/\/ → (.*)$/gm, 'shows($1, $2);');
  const compilerOptions = { module: ts.ModuleKind.CommonJS, target: ts.ScriptTarget.ES2023 };
  const program = `
    let count = 0;
    const plain = (value) => (Array.isArray(value) ? Array.from(value) : value);
    const shows = (value, shown) => { count++; require('node:assert').deepStrictEqual(plain(value), shown); };
    (async () => {
      ${shown.includes('.connect(') ? '' : "await require('mongoose').connect(process.env.MONGODB_URI);"}
      ${ts.transpile(checked, compilerOptions)}
      await require('mongoose').disconnect();
      console.log(count);
    })();`;
  const { stdout, stderr, code } = await runNode([write(page, '.cjs', program)]);
  expect({ code, stdout, stderr: code === 0 ? '' : stderr }).toEqual({
    code: 0,
    stdout: `${shown.split('// →').length - 1}\n`,
    stderr: '',
  });
});

const COMMANDS = PAGES.flatMap(
  (page) => codeOf(page, 'sh').match(/(?<=^npx mongoose-nextval )[^#\n]*/gm) ?? [],
);

test.each([...new Set(COMMANDS.map((command) => command.trim()))])(
  'mongoose-nextval %s',
  async (command) => {
    const models = write(
      'models',
      '.ts',
      `import mongoose from 'mongoose';
     import { autoIncrement } from 'mongoose-nextval';
     const schema = new mongoose.Schema({ tenant: String });
     mongoose.model('Order', schema.plugin(autoIncrement, { field: 'no', scope: 'tenant' }));`,
    );
    await collection('orders').insertOne({ tenant: 'north', no: 1 });
    await collection('orders').createIndex(
      { tenant: 1, no: 1 },
      { name: 'nextval_tenant_no', unique: true },
    );
    const words = command
      .split(' ')
      .map((word) => (word === 'models.ts' ? models : word.replaceAll("'", '')));
    expect(await runNode(['dist/cli/main.js', ...words])).toMatchObject({ code: 0 });
  },
);

test.each(PAGES)('the links in %s lead somewhere', (page) => {
  const anchorsOf = (target) =>
    textOf(target)
      .match(/^#+ .*/gm)
      .map((heading) =>
        heading
          .replace(/^#+ |[^\w -]/g, '')
          .toLowerCase()
          .replaceAll(' ', '-'),
      );
  const broken = [...textOf(page).matchAll(/\]\((?!https:)([^)#]*)#?([^)]*)\)/g)].filter(
    ([, file, anchor]) => {
      const target = file ? path.join(path.dirname(page), file) : page;
      return (
        !existsSync(path.join(ROOT, target)) || (anchor && !anchorsOf(target).includes(anchor))
      );
    },
  );
  expect(broken.map(([link]) => link)).toEqual([]);
});
