// The command line on a messy collection.
import { execFileSync } from 'node:child_process';
import { collection, stored } from '../support/database';
import { runNode } from '../support/processes';

const MODELS = ['--models', '__tests__/fixtures/models.ts'];
const FLAGS = ['--collection', 'items', '--field', 'no', '--scope', 'tenant'];
const cli = (...args) => runNode(['dist/cli/main.js', ...args]);

/** The commands in a report, each split into words by a real shell. */
function commandsIn(report) {
  return [...report.matchAll(/npx mongoose-nextval ((?:.*\\\n)*.*)/g)].map(([, line]) =>
    execFileSync('sh', ['-c', `printf '%s\\0' ${line}`], { encoding: 'utf8' })
      .split('\0')
      .slice(0, -1),
  );
}

test('following what audit prints takes over a collection, from a TypeScript models file', async () => {
  const rows = [
    ['north', 'INV-0001'],
    ['north', 'INV-0002'],
    ['north', 'INV-0002'],
    ['north', "O'3"],
    ['north', undefined],
    ['north', undefined, 'draft'],
    ['south', 1],
    ['south', 'inv 2'],
    ['south', undefined],
    ['south', undefined],
  ];
  await collection().insertMany(
    rows.map(([tenant, no, status], index) => ({
      tenant,
      status,
      ...(no && { no }),
      createdAt: new Date(100 - index),
    })),
  );
  const first = await cli('audit', ...MODELS);
  expect([first.code, first.stdout]).toEqual([
    1,
    expect.stringMatching(/1 like "9", such as 1: --also-read '\{seq\}'/),
  ]);
  const [withFormats] = commandsIn(first.stdout);
  const second = await cli(...withFormats);
  const steps = commandsIn(second.stdout);
  expect(steps.map(([name]) => name)).toEqual(['seed', 'repair', 'backfill', 'index']);
  const outputs = [first, second];
  for (const step of steps) outputs.push(await cli(...step));
  outputs.push(await cli(...withFormats, '--strict'));

  expect(outputs.slice(2).map(({ code }) => code)).toEqual([0, 0, 0, 0, 0]);
  expect(
    outputs
      .flatMap(({ stdout, stderr }) => (stdout + stderr).split('\n'))
      .filter((line) => line.length > 80),
  ).toEqual([]);
  expect(await stored('no')).toEqual([
    'INV-0001',
    'INV-0004',
    'INV-0002',
    "O'3",
    'INV-0005',
    undefined,
    1,
    'inv 2',
    'INV-0004',
    'INV-0003',
  ]);
  expect((await stored('oldNumber'))[1]).toBe('INV-0002');
  expect((await collection().indexes()).map(({ name }) => name)).toEqual([
    '_id_',
    'nextval_tenant_no',
  ]);
});

test('--where narrows audit, gaps and list, and --strict fails on a gap', async () => {
  await collection().insertMany(
    [
      ['a', 1],
      ['a', 4],
      ['b', 1],
      ['b', 'x1'],
    ].map(([tenant, no]) => ({ tenant, no })),
  );
  const where = ['--where', '{"tenant":"a"}'];
  const [seed, backfill] = [
    await cli('seed', ...FLAGS),
    await cli('backfill', ...FLAGS, '--type', 'number'),
  ];
  expect([seed.stderr, backfill.stderr]).toEqual([
    expect.stringMatching(/Skipped 1/),
    expect.stringMatching(/'x1'.*skipped/s),
  ]);
  const [audit, strict, gaps, list] = await Promise.all(
    [['audit', '--json'], ['audit', '--strict'], ['gaps'], ['list', '--json']].map(
      ([name, ...flags]) => cli(name, ...FLAGS, ...where, ...flags),
    ),
  );
  expect([audit.code, JSON.parse(audit.stdout).total, strict.code]).toEqual([0, 2, 1]);
  expect(gaps.stdout).toBe('Scope           Period  From  To\n{"tenant":"a"}  -       2     3\n');
  expect(JSON.parse(list.stdout)).toHaveLength(1);
});

test('index says what to run where there are duplicates', async () => {
  await collection().insertMany([1, 1].map((no) => ({ tenant: 'a', no })));
  expect(await cli('index', ...FLAGS)).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/repair/),
  });
});
