import { once } from 'node:events';
import { collection } from '../support/database';
import { startNode } from '../support/processes';

test('the invoicing service', async () => {
  const server = ['node_modules/jiti/lib/jiti-cli.mjs', 'examples/invoicing/server.ts'];
  const { child, ended } = startNode(server, { PORT: '0' });
  const [address] = await Promise.race([
    once(child.stdout, 'data'),
    ended.then(({ stderr }) => Promise.reject(new Error(stderr))),
  ]);
  async function call(method, path, body?, date = '2026-05-04T09:00Z') {
    const url = new URL(`/tenants/${path}`, String(address).trim());
    url.searchParams.set('date', date);
    const response = await fetch(url, { method, body: JSON.stringify(body) });
    return response.ok ? response.json() : response.status;
  }
  const draft = async (tenant) => (await call('POST', `${tenant}/invoices`, { total: 10 }))._id;
  const issue = async (tenant, id, date?) =>
    (await call('POST', `${tenant}/invoices/${id}/issue`, {}, date)).number;

  try {
    const invoice = {
      format: 'INV/{FY:2}-{FY_END:2}/{seq:4}',
      yearStart: '04-01',
      timeZone: 'Asia/Kolkata',
    };
    expect(await call('POST', 'south/settings/example', { invoice })).toMatchObject({
      invoice: 'INV/26-27/0001',
    });
    expect(await call('POST', 'south/settings/example', { invoice: { reset: 'month' } })).toBe(400);
    expect(await collection('tenants').countDocuments()).toBe(0);
    expect(await call('PUT', 'south/settings', { invoice })).toEqual({
      invoice: 'INV/26-27/0001',
      creditNote: 'CN-2026-00001',
    });
    expect(await call('PUT', 'south/settings', { invoice: { format: 'no number' } })).toBe(400);
    expect(await issue('south', await draft('south'))).toBe('INV/26-27/0001');
    expect(await issue('south', await draft('south'), '2026-03-31T18:00Z')).toBe('INV/25-26/0001');

    expect(await call('POST', 'north/invoices', { total: 10, number: 'INV-2026-00007' })).toBe(400);
    expect(await collection('invoices').countDocuments({ tenant: 'north' })).toBe(0);

    // Every draft is issued by a double click.
    const drafts = await Promise.all([1, 2, 3, 4, 5].map(() => draft('north')));
    expect(await call('POST', `north/invoices/${drafts[0]}/credit-notes`, { total: 5 })).toBe(404);
    const numbers = await Promise.all([...drafts, ...drafts].map((id) => issue('north', id)));
    expect(numbers.slice(0, 5)).toEqual(numbers.slice(5));
    expect(numbers.slice(5).sort()).toEqual([1, 2, 3, 4, 5].map((no) => `INV-2026-0000${no}`));
    expect(await call('GET', 'north/next-number')).toBe('INV-2026-00006');
    expect(await call('POST', `south/invoices/${drafts[0]}/issue`)).toBe(404);

    expect(await call('POST', `north/invoices/${drafts[0]}/credit-notes`, { total: -5 })).toBe(400);
    expect(
      await call('POST', `north/invoices/${drafts[0]}/credit-notes`, { total: 5 }),
    ).toMatchObject({
      number: 'CN-2026-00001',
      corrects: numbers[0],
    });

    expect(await call('GET', 'north/search?q=inv 2026/3')).toMatchObject([
      { number: 'INV-2026-00003' },
    ]);
    expect(await call('GET', 'south/search?q=1')).toMatchObject([{ number: 'INV/26-27/0001' }]);
    expect(await call('GET', 'north/search?q=.*')).toEqual([]);

    expect(await call('GET', 'north/gaps')).toEqual([]);
    await collection('invoices').deleteMany({ tenant: 'north', seq: { $in: [1, 4, 5] } });
    expect(await call('GET', 'north/gaps')).toEqual([
      { period: '2026', from: 1, to: 1 },
      { period: '2026', from: 4, to: 5 },
    ]);

    expect(await call('DELETE', 'south')).toEqual({ counters: 2 });
    expect([
      await call('GET', 'south/next-number'),
      await call('GET', 'north/next-number'),
    ]).toEqual(['INV-2026-00001', 'INV-2026-00006']);
  } finally {
    child.kill();
    await ended;
  }
});
