// During a deploy, 1.2 and today's code share counters. The counters of 1.1 continue too.
import { hasRelease, releasePath } from '../../dev/release';
import { sequenceOf } from '../../lib';
import { collection, counters, stored } from '../support/database';
import { INVOICE, invoicesWith, issue } from '../support/invoices';
import { startWorker } from '../support/processes';
import { all, ascending, range, times, warningsOf } from '../support/values';

const withHistory = hasRelease('1.1') ? test : test.skip;
const besideRelease = (options) =>
  Promise.all(
    [{}, { RELEASE: releasePath('1.2') }].flatMap((env) =>
      times(2, () => startWorker(options, env)),
    ),
  );

withHistory.each([{ step: 5, start: 5 }, { gapless: 'auto' }])(
  'beside 1.2, with %j, no number repeats or is lost',
  async (options) => {
    const workers = await besideRelease({ scope: 'tenant', ...options });
    const documents = times(120, (index) => ({ tenant: `t${index % 12}` }));
    await Promise.all(workers.map((worker) => worker.run('saveInWaves', documents)));

    const expected = range(1, 40).map((number) => number * (options.step ?? 1));
    expect(await collection().distinct('no', { tenant: 't0' })).toEqual(expected);
    expect(ascending(await stored('no'))).toEqual(expected.flatMap((no) => times(12, () => no)));
    expect(Object.values(await counters())).toEqual(times(12, () => expected.at(-1)));
  },
);

describe('tenants that give only a format or only a reset', () => {
  const tenants = { a: { format: 'A-{seq}' }, b: { reset: 'month' } };
  const DATES = ['2026-11-30', '2027-01-01', '2026-12-31'];
  const invoices = (count) =>
    times(count, (index) => ({ org: 'ab'[index % 2], at: DATES[index % 3] }));

  withHistory.each([false, 'auto'])(
    'store no text twice beside 1.2, across New Year, with gapless: %s',
    async (gapless) => {
      const workers = await besideRelease({ ...INVOICE, tenants, gapless, timeoutMS: 120_000 });
      await Promise.all(workers.map((worker) => worker.run('saveInWaves', invoices(60))));
      expect(new Set(await stored('no')).size).toBe(240);
    },
  );

  withHistory.each([
    ['1.1', ['A-5', 'INV-2026-3', 'INV-2027-3']],
    ['1.2', ['A-7', 'INV-2026-5', 'INV-2027-3']],
  ])('continue the counters of %s, with their documents deleted', async (version, next) => {
    const options = { ...INVOICE, tenants };
    const old = await startWorker(options, { RELEASE: releasePath(version) });
    await old.run('saveInTurn', invoices(12));
    const before = await counters();
    await collection().deleteMany({});

    const Item = await invoicesWith(tenants);
    await warningsOf(async () => {
      const issued = [
        ...(await issue(Item, 'a', DATES[1])),
        ...(await issue(Item, 'b', DATES[0], DATES[1])),
      ];
      expect(issued).toEqual(next);
      expect(await counters()).toMatchObject(before);
      expect(await all(sequenceOf(Item).list())).toHaveLength(Object.keys(before).length + 3);
    });
  });
});
