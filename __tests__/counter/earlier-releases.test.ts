// During a deploy, earlier releases and today's code share counters.
import { hasRelease, releasePath } from '../../dev/release';
import { collection, counters, stored } from '../support/database';
import { startWorker } from '../support/processes';
import { ascending, range, times } from '../support/values';

const CASES = [
  ['1.0', {}],
  ['1.1', {}],
  ['1.1', { scope: 'tenant', step: 5, start: 5 }],
  ['1.1', { scope: 'tenant', gapless: 'auto' }],
  ['1.2', { scope: 'tenant' }],
] as const;

(hasRelease('1.0') ? test : test.skip).each(CASES)(
  'beside %s, with %j, no number repeats or is lost',
  async (version, options) => {
    const workers = await Promise.all(
      [{}, { RELEASE: releasePath(version) }].flatMap((env) =>
        times(2, () => startWorker(options, env)),
      ),
    );
    const documents = times(120, (index) => ({ tenant: `t${index % 12}` }));
    await Promise.all(workers.map((worker) => worker.run('saveInWaves', documents)));

    const [tenants, step] = ['scope' in options ? 12 : 1, 'step' in options ? 5 : 1];
    const expected = range(1, 480 / tenants).map((number) => number * step);
    const ofFirst = await collection().distinct('no', tenants > 1 ? { tenant: 't0' } : {});
    expect(ofFirst).toEqual(expected);
    expect(ascending(await stored('no'))).toEqual(
      expected.flatMap((no) => times(tenants, () => no)),
    );
    expect(Object.values(await counters())).toEqual(times(tenants, () => expected.at(-1)));
  },
);
