// Version 1.2 read stored values in aggregation language, which makes it an independent judge.
import fc from 'fast-check';
import mongoose from 'mongoose';
import { hasRelease, releasePath } from '../../dev/release';
import * as today from '../../lib';
import { collection, connect, COUNTERS, counters, db } from '../support/database';
import { all, seeded, warningsOf } from '../support/values';

const YEARLY = { reset: 'year', dateField: 'at' };
const OPTIONS = [
  { type: 'number' },
  { type: 'number', scope: 'tenant', start: 2, step: 2 },
  { type: 'number', scope: 'tenant', start: 9, step: -1 },
  { type: 'number', scope: 'kind' },
  { type: 'number', ...YEARLY, periodField: 'year', timeZone: 'Asia/Tokyo' },
  { type: 'number', scope: 'tenant', alsoRead: ['A-{seq}'] },
  { format: 'A-{seq}', alsoRead: ['{seq}', 'A-{seq}-{*}'] },
  { format: 'A-{seq}', scope: 'tenant', numberField: 'seq', ...YEARLY, periodField: 'year' },
  { format: 'A-{YYYY}-{seq}' },
  { format: 'A-{YYYY}-{seq:2}', scope: 'tenant', ...YEARLY, alsoRead: ['A-{seq}'] },
  { format: '{tenant}-{seq}', scope: 'tenant' },
  { format: '{tenant}-{YYYY}-{seq}', scope: ['tenant', 'kind'], ...YEARLY },
  { format: ({ number }) => `A-${number}`, numberField: 'seq' },
  {
    format: 'A-{seq}',
    scope: 'tenant',
    dateField: 'at',
    numberField: 'seq',
    periodField: 'year',
    settings: ({ tenant }) => (tenant === 'B' ? { format: 'B-{YYYY}-{seq}', reset: 'year' } : {}),
  },
];

const DAMAGE = [
  (text) => text,
  (text) => text,
  (text) => text,
  (text) => text.toLowerCase(),
  (text) => text.replace('-', '/'),
  (text) => ` ${text}`,
  (text) => `${text}-x`,
];
const number = fc.integer({ min: 1, max: 8 });
const anyValue = fc.oneof(number, fc.constantFrom(null, '', 'void', 4.5, true), {
  weight: 6,
  arbitrary: fc
    .tuple(
      fc.constantFrom('', '0', 'A-', 'B-', 'A-2025-', 'A-2026-', 'B-2026-0'),
      number,
      fc.constantFrom(...DAMAGE),
    )
    .map(([prefix, digits, damage]) => damage(prefix + digits)),
});
const anyDocument = fc.record(
  {
    no: anyValue,
    tenant: fc.constantFrom('A', 'B', null),
    kind: fc.constantFrom('main', 'other'),
    at: fc.constantFrom(new Date('2025-06-01'), new Date('2025-12-31T20:00Z'), '2026-06-01'),
    year: fc.constantFrom('2025', '2026', 'soon'),
  },
  { requiredKeys: ['no'], noNullPrototype: true },
);

/** Equal values have equal numbers: 1.2 counts all copies of a value as it reads the first. */
const seqOf = ({ no }) => String(no).length % 5 || undefined;

const inAnyOrder = (items) => items.map((item) => JSON.stringify(item)).sort();

async function reportsOf({ autoIncrement, sequenceOf }, connection, options) {
  const schema = new mongoose.Schema(
    { tenant: String, kind: { type: String, default: 'main' }, at: Date },
    { autoIndex: false, autoCreate: false },
  ).plugin(autoIncrement, { field: 'no', ...options });
  const sequence = sequenceOf(connection.deleteModel(/Item/).model('Item', schema));
  const paths = [options.scope ?? []].flat();
  const where = {
    scope: Object.fromEntries(paths.map((path) => [path, path === 'kind' ? 'main' : 'B'])),
    date: new Date('2026-06-01'),
  };
  const countsOf = async (filter?) => {
    const { total, unnumbered, unreadable, duplicates, lookalikes, gaps, shapes } =
      await sequence.audit(filter);
    const ofShapes = shapes.map(({ shape, count }) => [shape, count]);
    // In 1.2, a number that lies between the steps widened the audit's range, but not that of gaps().
    // And a date chose documents, so it could look at only a part of an earlier reset's counter.
    const counted = options.step === 2 || (filter && options.settings) ? {} : { gaps };
    return { total, unnumbered, unreadable, duplicates, lookalikes, ofShapes, ...counted };
  };
  await collection(COUNTERS).deleteMany({});
  return {
    audit: await countsOf(),
    ofOneCounter: await countsOf(where),
    gaps: inAnyOrder(await all(sequence.gaps())),
    repair: await sequence.repair({ keepOldIn: 'old', lookalikes: true, dryRun: true }),
    next: await sequence.peek(where),
    seed: await sequence.seed().then(({ highest, skipped }) => ({ highest, skipped })),
    counters: await counters(),
  };
}

(hasRelease('1.2') ? test : test.skip).each(OPTIONS)(
  'with %j, the reports and the next numbers are those of 1.2',
  async (options) => {
    const [earlier, connection] = [jest.requireActual(releasePath('1.2')), await connect()];
    const documents = fc.array(anyDocument, { minLength: 1, maxLength: 40, size: 'max' });
    // 1.2 takes what another calendar has issued for gaps.
    const inOneCalendar = options.settings && { year: null };
    const property = fc.asyncProperty(documents, async (all) => {
      await collection().deleteMany({});
      await collection().insertMany(
        all.map((data, _id) => ({ _id, ...data, seq: seqOf(data), ...inOneCalendar })),
      );
      expect(await reportsOf(today, db.connection, options)).toEqual(
        await reportsOf(earlier, connection, options),
      );
    });
    await warningsOf(() => fc.assert(property, { ...seeded(6), includeErrorInReport: true }));
  },
  120_000,
);
