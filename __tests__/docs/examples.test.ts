import { readdirSync } from 'node:fs';
import path from 'node:path';
import { collection } from '../support/database';
import { ROOT, runNode } from '../support/processes';

const OUTPUTS = {
  'basic.js': ['1 desk', '2 lamp', '3 chair', '4 shelf'],
  'comments.js': ['First 1 3', 'Second 1'],
  'gapless-invoices.js': ['INV-2026-00001', 'refused: the total is not positive', 'INV-2026-00002'],
  'per-tenant.js': ['north 1', 'south 1', 'north 2', 'next for south: 2'],
  'recipes.js': ['INV-2026-00001', 'FY2025-0001', '260401-A001', 'S-1', 'R-2'],
  'seed-existing.js': ['highest: 100, unreadable: 1', 'backfilled: 1', 'next: 102'],
};

test.each(readdirSync(path.join(ROOT, 'examples')).filter((name) => name.endsWith('.js')))(
  '%s',
  async (name) => {
    await collection('reports').insertMany([{ id: '99' }, { id: '100' }, { id: 'n/a' }, {}]);
    expect(await runNode([`examples/${name}`])).toEqual({
      stdout: `${OUTPUTS[name].join('\n')}\n`,
      stderr: '',
      code: 0,
    });
  },
);

test('the demo', async () => {
  const { stdout, code } = await runNode(['dev/demo.js']);
  expect([code, stdout]).toEqual([
    0,
    expect.stringMatching(/'99999'.*'140000'.*1000, 1010, 1020.*north-002/s),
  ]);
});
