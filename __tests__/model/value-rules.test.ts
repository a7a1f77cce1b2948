import { compile, counters, db, modelWith, schemaWith, stored } from '../support/database';
import { INSERT_PATHS } from '../support/insert-paths';
import { failure } from '../support/values';

test.each([
  [{ type: String, maxlength: 4 }, 'maxlength'],
  [{ type: String, minlength: 9 }, 'minlength'],
  [{ type: String, match: /^A/ }, 'match'],
  [{ type: String, enum: ['a'] }, 'enum'],
  [{ type: Number, max: 5 }, 'max'],
  [{ type: Number, min: 20_000 }, 'min'],
])('a generated value that breaks %j is not stored', async (no, rule) => {
  const Item = await modelWith({ field: 'no', start: 10_000 }, { no });
  await expect(Item.insertMany([{}, {}])).rejects.toEqual(
    failure('INVALID_OPTION', new RegExp(`"${rule}"`)),
  );
  expect(await stored('no')).toEqual([]);
});

test.each(Object.entries(INSERT_PATHS))(
  '%s stores no value that a setter would change, or that numberField refuses',
  async (_, insert) => {
    const cases = {
      uppercase: { no: { type: String, uppercase: true } },
      lowercase: { no: { type: String, lowercase: true } },
      trim: { no: { type: String, trim: true } },
      min: { seq: { type: Number, min: 100 } },
    };
    for (const [rule, paths] of Object.entries(cases)) {
      const options = {
        field: 'no',
        scope: 'title',
        format: '{title}-{seq}',
        numberField: 'seq',
        index: false,
      };
      const Model = await compile(schemaWith(options, { key: String, ...paths }), rule);
      await expect(insert(Model, [{ title: ' Web' }])).rejects.toEqual(
        failure('INVALID_OPTION', new RegExp(`"${rule}"`)),
      );
      expect(await Model.countDocuments()).toBe(0);
    }
  },
);

test('a gapless number that breaks a rule goes back, even if the caller commits', async () => {
  const Item = await modelWith(
    { field: 'no', format: 'T-{seq}', start: 99, gapless: true },
    { no: { type: String, maxlength: 4 } },
  );
  await db.connection.transaction(async (session) => {
    await new Item().save({ session });
    const item = new Item();
    for (let tries = 0; tries < 2; tries++)
      await expect(item.save({ session })).rejects.toEqual(failure('INVALID_OPTION'));
  });
  expect([await stored('no'), await counters()]).toEqual([['T-99'], { 'items.no': 99 }]);
});

test.each(Object.entries(INSERT_PATHS))(
  '%s leaves no gap behind a value that breaks a rule, even if the caller commits',
  async (_, insert) => {
    const Item = await modelWith(
      { field: 'no', format: 'T-{seq}', start: 99, gapless: true },
      { key: String, no: { type: String, maxlength: 4 } },
    );
    await db.connection.transaction(async (session) => {
      await new Item().save({ session });
      const refused = insert(Item, [{ title: 'a' }], { session });
      await expect(refused).rejects.toEqual(failure('INVALID_OPTION'));
    });
    expect([await stored('no'), await counters()]).toEqual([['T-99'], { 'items.no': 99 }]);
  },
);
