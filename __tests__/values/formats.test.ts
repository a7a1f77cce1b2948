import fc from 'fast-check';
import { Schema, Types } from 'mongoose';
import { sequenceOf } from '../../lib';
import {
  compileTemplate,
  escapeRegex,
  fixedText,
  int64From,
  parse,
  render,
} from '../../lib/values/format';
import { DATE_TOKENS } from '../../lib/values/period';
import { collection, compile, counters, modelWith, schemaWith, stored } from '../support/database';
import { inProcesses } from '../support/processes';
import { all, failure, seeded } from '../support/values';

const awkward = fc.string({
  unit: fc.constantFrom(...'0129-+$.*?^|\\/()[] \n\0aZé文😀'),
  maxLength: 4,
});
const side = fc.array(
  fc.oneof(awkward, fc.constantFrom('{YYYY}', '{YY}', '{MM}', '{DD}', '{a}', '{b}')),
  { maxLength: 4 },
);
const template = fc
  .tuple(side, fc.constantFrom('{seq}', '{seq:1}', '{seq:5}', '{seq:30}'), side)
  .map(([before, seq, after]) =>
    compileTemplate([...before, seq, ...after].join(''), ['a', 'b'], (problem) => {
      throw new Error(problem);
    }),
  );
const scope = fc.tuple(
  awkward,
  awkward.map((text) => `{seq}${text}`),
);
const int64 = fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n);
const DAY = { year: '2026', month: '03', day: '31' };

describe('templates', () => {
  test('parsing what was rendered gives the number back', () => {
    const property = fc.property(template, scope, int64, (compiled, values, number) => {
      expect(
        parse(compiled, undefined, render(compiled, number, values, DAY), values)?.number,
      ).toBe(number);
    });
    fc.assert(property, seeded(2000));
  });

  test('a damaged value is read only if it still has the format', () => {
    const patternOf = (parts, values) =>
      parts
        .map((part) =>
          part.kind === 'date'
            ? DATE_TOKENS[part.token].pattern
            : escapeRegex(fixedText(part, values)),
        )
        .join('');
    const property = fc.property(
      template,
      scope,
      fc.bigInt(-(10n ** 12n), 10n ** 12n),
      fc.nat(),
      awkward,
      (compiled, values, number, cut, junk) => {
        const whole = render(compiled, number, values, DAY);
        const text = [...whole].toSpliced(cut % whole.length, 1, junk).join('');
        const [before, after] = [compiled.before, compiled.after].map((one) =>
          patternOf(one, values),
        );
        const digits = new RegExp(`^${before}(-?[0-9]+)${after}$`).exec(text)?.[1];
        expect(parse(compiled, undefined, text, values)?.number).toBe(digits && int64From(digits));
      },
    );
    fc.assert(property, seeded(2000));
  });

  test('a number that outgrows its padding is neither cut nor misread', async () => {
    const options = {
      field: 'no',
      scope: 'title',
      format: '{title}{seq:2}{YYYY}',
      reset: 'year',
      dateField: 'at',
    };
    const Item = await modelWith(options, { at: Date });
    await collection().insertMany(
      ['A1992005', 'A11002005', 'A172005', 'A15002006'].map((no) => ({ title: 'A1', no })),
    );
    expect((await Item.create({ title: 'A1', at: '2005-08-23' })).no).toBe('A11012005');
  });

  test.each([
    [
      Schema.Types.ObjectId,
      new Types.ObjectId('65f000000000000000000001'),
      '65f000000000000000000001',
    ],
    [
      Schema.Types.UUID,
      '0f8fad5b-d9cb-469f-a165-70867728950e',
      '0f8fad5b-d9cb-469f-a165-70867728950e',
    ],
    [Number, 2026, '2026'],
    [Number, 4.5, '4.5'],
    [Number, 12345678901, '12345678901'],
    [Boolean, false, 'false'],
    [Date, new Date(0), '1970-01-01T00:00:00.000Z'],
    [String, undefined, ''],
  ])('scope value %# is shown, and read back', async (type, tenant, text) => {
    const Item = await modelWith(
      { field: 'no', scope: 'tenant', format: '{tenant}/{seq}' },
      { tenant: type },
    );
    await Item.create({ tenant });
    await sequenceOf(Item).remove({ scope: { tenant: tenant ?? null } });
    await Item.create({ tenant });
    expect(await stored('no')).toEqual([`${text}/1`, `${text}/2`]);
  });
});

describe('periods', () => {
  const DAILY = { field: 'no', format: '{YYYY}{MM}{DD}-{seq}', reset: 'day', dateField: 'at' };

  test.each(['UTC', 'Pacific/Kiritimati'])(
    'turn at midnight in timeZone, across clock changes, in a process in %s',
    async (TZ) => {
      const instants = {
        '2026-03-28T22:59:59.999Z': '20260328-1',
        '2026-03-28T23:00:00.000Z': '20260329-1',
        '2026-03-29T21:59:59.999Z': '20260329-2',
        '2026-03-29T22:00:00.000Z': '20260330-1',
        '2026-10-24T22:00:00.000Z': '20261025-1',
        '2026-10-25T22:59:59.999Z': '20261025-2',
        '2026-10-25T23:00:00.000Z': '20261026-1',
      };
      const documents = Object.keys(instants).map((at) => ({ at }));
      const results = await inProcesses(
        { ...DAILY, timeZone: 'Europe/Berlin' },
        'saveAtOnce',
        [documents],
        { TZ },
      );
      expect(results).toEqual([Object.values(instants)]);
    },
  );

  test('a backdated document continues its own period, and the clock serves without a date', async () => {
    const Item = await modelWith(
      { ...DAILY, format: '{seq}/{MM}.{YY}', reset: 'month' },
      { at: Date },
    );
    await Item.insertMany(['1999-12-31', '2000-01-01', '1999-12-01', null].map((at) => ({ at })));
    const [year, month] = new Date().toISOString().split('-');
    expect(await stored('no')).toEqual([
      '1/12.99',
      '1/01.00',
      '2/12.99',
      `1/${month}.${year.slice(2)}`,
    ]);
  });

  test('without reset, the number runs on under a new date', async () => {
    const Item = await modelWith({ ...DAILY, reset: undefined }, { at: Date });
    await collection().insertOne({ no: '20250101-7' });
    expect((await Item.create({ at: '2026-01-01' })).no).toBe('20260101-8');
  });

  test("a stored value's period is read from the value, with any padding", async () => {
    const Item = await modelWith(
      { ...DAILY, format: 'INV-{YYYY}-{seq:5}', reset: 'year' },
      { at: Date },
    );
    const values = [
      'INV-2025-7',
      ' INV-2025-00012\r\n',
      'INV-2026-00003',
      'INV-2026-x',
      'inv-2026-9',
      99,
    ];
    await collection().insertMany(values.map((no) => ({ no, at: new Date(0) })));
    const sequence = sequenceOf(Item);
    expect(await sequence.peek({ date: new Date('2025-05-05') })).toBe('INV-2025-00013');
    expect(await sequence.seed()).toMatchObject({ counters: 2, highest: 12, skipped: 2 });
    expect(await all(sequence.list())).toEqual([
      { scope: {}, period: '2025', last: 12, first: 13 },
      { scope: {}, period: '2026', last: 9, first: 10 },
    ]);
  });

  test('an explicit value moves the counter of its own period', async () => {
    await (
      await modelWith(DAILY, { at: Date })
    ).create([{ no: '20200101-5', at: '2026-01-01' }], { explicit: 'keep' });
    expect(await counters()).toEqual({ 'items.no|{}|2020-01-01': 5 });
  });

  test('a date whose zone is unclear is refused', async () => {
    const Item = await modelWith(DAILY, { at: Date });
    const insert = Item.insertMany([{ at: '03/04/2026' }], { lean: true });
    await expect(insert).rejects.toEqual(failure('INVALID_ARGUMENT', /"at"/));
  });
});

test('two models share a series, each in its own format', async () => {
  const series = (format) => schemaWith({ field: 'no', name: 'billing', format, reset: 'year' });
  const [Invoice, Credit] = [
    await compile(series('I{YYYY}-{seq}'), 'Item'),
    await compile(series('C{seq}/{YY}'), 'Credit'),
  ];
  const year = String(new Date().getUTCFullYear());
  await collection('credits').insertOne({ no: `C8/${year.slice(2)}` });
  expect([(await Invoice.create({})).no, (await Credit.create({})).no]).toEqual([
    `I${year}-9`,
    `C10/${year.slice(2)}`,
  ]);
});

const upsertOf = (filter, update: object = { title: 't' }) => ({
  updateOne: { filter, update, upsert: true },
});

test('a required path that the format shows must have a value', async () => {
  const Item = await modelWith(
    { field: 'no', scope: 'project', format: '{project}-{seq}' },
    { project: { type: String, required: true } },
  );
  for (const write of [
    () => Item.insertMany([{}], { lean: true }),
    () => Item.bulkWrite([upsertOf({ title: 't' })]),
  ])
    await expect(write()).rejects.toEqual(failure('INVALID_ARGUMENT', /"project"/));
  expect(await stored('no')).toEqual([]);
});
