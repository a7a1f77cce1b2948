// What the commands print must be true, safe to paste, and easy for other programs to read.
import { execFileSync } from 'node:child_process';
import { collection, counters, stored } from '../support/database';
import { runNode } from '../support/processes';

const cli = (...words) => runNode(['dist/cli/main.js', ...words]);
const model = (name) => ['--models', '__tests__/fixtures/tenants.cjs', '--model', name];
const where = (org) => ['--where', JSON.stringify({ org })];
const FLAGS = ['--collection', 'items', '--field', 'no', '--scope', 'org'];

/** The commands in a report, each split into words by a real shell. */
function commandsIn(report) {
  return [...report.matchAll(/npx mongoose-nextval ((?:.*\\\n)*.*)/g)].map(([, line]) =>
    execFileSync('bash', ['-c', `printf '%s\\0' ${line}`], { encoding: 'utf8' })
      .split('\0')
      .slice(0, -1),
  );
}

describe('audit --where', () => {
  const messy = (org) => [{ org, no: 1 }, { org, no: 1 }, { org }];

  test('suggests commands that number only that tenant', async () => {
    await collection().insertMany([...messy("o'a"), ...messy('b')]);
    const { stdout } = await cli('audit', ...model('String'), ...where("o'a"));
    const [seed, repair, backfill, index] = commandsIn(stdout);
    await cli(...seed);
    await cli(...repair);
    expect(await counters()).toEqual({ 'items.no|{"org":"o\'a"}': 2 });
    await cli(...backfill);
    expect(await stored('no')).toEqual([1, 2, 3, 1, 1, undefined]);
    expect([index[0], stdout]).toEqual(['index', expect.stringContaining('whole collection')]);
  });

  test('names the tenant in a repair that still needs its models file', async () => {
    await collection().insertMany(messy('a'));
    const { stdout } = await cli('audit', ...FLAGS, '--where={"org": "a"}');
    expect(commandsIn(stdout).find(([name]) => name === 'repair')).toContain(
      '--where={"org": "a"}',
    );
  });

  test.each([
    ['main', [1, 2, undefined, undefined]],
    [null, [undefined, undefined, 1, undefined]],
    ['b', [undefined, undefined, undefined, 1]],
  ])('suggests a backfill of just the scope %s, where the path has a default', async (org, nos) => {
    await collection().insertMany([{ org: 'main' }, {}, { org: null }, { org: 'b' }]);
    const { stdout } = await cli('audit', ...model('Default'), ...where(org));
    await cli(...commandsIn(stdout).find(([name]) => name === 'backfill'));
    expect(await stored('no')).toEqual(nos);
  });
});

test('under a format function, audit suggests a function and no template', async () => {
  await collection().insertOne({ org: 'a', no: 'X7919' });
  const { stdout } = await cli('audit', ...model('Scrambled'));
  expect(stdout).not.toMatch(/--also-read|\{seq\}/);
  const [, code] = /alsoRead: (\[.*\n {4}\]),/s.exec(stdout);
  const [read] = new Function(`return ${code}`)();
  expect([read('OLD-41'), read('X7919')]).toEqual([{ number: 41 }, null]);
});

describe('control characters', () => {
  const RAW = /(?!\n)[\p{Cc}\u202e]/u;
  const org = 'a\u009b\u202e';

  test('are escaped by audit, and its command still reads the values', async () => {
    const values = ['A\u001b[m1', "B'\\\n2", 'C\u009b\u007f3', 'D\u202e4', 'E\u00005', 'F\rF6'];
    await collection().insertMany(values.map((no) => ({ org, no })));
    const { stdout } = await cli('audit', ...FLAGS, ...where(org));
    expect(stdout).not.toMatch(RAW);
    const again = await cli(...commandsIn(stdout)[0], '--json');
    expect(JSON.parse(again.stdout)).toMatchObject({ total: 6, unreadable: 0 });
  });

  test('are escaped in tables, JSON, warnings and errors', async () => {
    await collection().insertMany([1, `${org}7`, null].map((no) => ({ org, no })));
    const outputs = [
      await cli('backfill', ...model('String')),
      await cli('restart', ...model('String'), ...where(org), '--at', '9'),
      await cli('gaps', ...model('String'), ...where(`${org}!`)),
      await cli('list', ...model('String'), '--json'),
    ].map(({ stdout, stderr }) => stdout + stderr);
    for (const output of outputs) {
      expect(output).toContain('\\u202e');
      expect(output).not.toMatch(RAW);
    }
    expect(JSON.parse(outputs[3])).toMatchObject([{ scope: { org } }]);
  });
});

describe('restart', () => {
  beforeEach(() => collection().insertOne({ org: 'north', no: 4 }));
  const restart = (org, ...flags) =>
    cli('restart', ...model('String'), ...where(org), '--at', '50', ...flags);

  test('says that it created a new counter for a mistyped tenant', async () => {
    const warning = expect.stringMatching(/new counter.*no document has the scope/s);
    expect(await restart('nroth', '--json', '--dry-run')).toMatchObject({ stderr: warning });
    expect(await restart('nroth')).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('Old next  none: created a new counter\n'),
      stderr: warning,
    });
    expect(await restart('nroth')).toMatchObject({
      stdout: expect.stringContaining('Old next  50\n'),
      stderr: '',
    });
  });

  test("doesn't doubt a tenant that has documents but no counter yet", async () => {
    expect(await restart('north')).toMatchObject({
      stdout: expect.stringContaining('new counter'),
      stderr: '',
    });
  });

  test.each([
    ['main', ''],
    [null, expect.stringMatching(/no document has the scope/)],
  ])('counts a document that lacks the path for its default: %s', async (org, stderr) => {
    await collection().insertOne({});
    expect(await cli('restart', ...model('Default'), ...where(org), '--at', '7')).toMatchObject({
      code: 0,
      stderr,
    });
  });

  test('prints the plain number if the format function needs a document', async () => {
    await collection().insertOne({ org: 'a' });
    expect(
      await cli('restart', ...model('FromDocument'), ...where('a'), '--at', '7'),
    ).toMatchObject({ code: 0, stdout: expect.stringContaining('New next  7\n'), stderr: '' });
  });

  test('warns if the format function fails for the new number', async () => {
    expect(await cli('restart', ...model('Letters'), ...where('a'), '--at', '7')).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('New next  7\n'),
      stderr: expect.stringMatching(/returned\sundefined\sfor\sthe\snumber\s7/),
    });
  });
});

test('list, gaps and split print one line for each row, however long', async () => {
  const org = 'two  spaces '.repeat(10);
  await collection().insertMany([1, 3].map((no) => ({ _id: `${org}${no}`, org, no })));
  await collection().insertMany([4, 5].map((id) => ({ _id: `${org}${id}`, org })));
  const linesOf = async (...words) =>
    (await cli(...words, ...model('String'))).stdout.trimEnd().split('\n');
  const scope = JSON.stringify({ org });
  expect(await linesOf('split', '--parts', '2')).toEqual([
    expect.stringMatching(/^--from .* --to /),
    expect.stringMatching(/^--from /),
  ]);
  expect((await linesOf('list')).slice(1)).toEqual([`${scope}  -       3`]);
  expect((await linesOf('gaps')).slice(1)).toEqual([`${scope}  -       2     2`]);
});
