// What the exported functions do with arguments that they can't use, or have had before.
import { autoIncrement, counterModel } from '../../lib';
import { compile, db, modelWith, schemaWith, stored } from '../support/database';
import { failure } from '../support/values';

test('autoIncrement takes a schema first', () => {
  expect(() => autoIncrement({ field: 'no' } as never, undefined)).toThrow(
    failure('INVALID_ARGUMENT', /schema\.plugin\(autoIncrement, options\)/),
  );
});

test('counterModel takes a connection and a name', () => {
  expect(() => counterModel('counters' as never)).toThrow(
    failure('INVALID_ARGUMENT', /"connection"/),
  );
  expect(() => counterModel(db.connection, '')).toThrow(
    failure('INVALID_ARGUMENT', /"collection"/),
  );
});

test("a sequence can't start at the lowest int64, as its counter holds the number before", async () => {
  const options = { field: 'no', type: 'bigint', start: -(2n ** 63n) };
  expect(() => schemaWith(options)).toThrow(failure('INVALID_OPTION', /one step inwards/));
  const Item = await modelWith({ ...options, start: options.start + 1n });
  expect((await Item.create({})).no).toBe(options.start + 1n);
});

test('the same options twice make one sequence', async () => {
  const options = { field: 'no', type: 'number' };
  const Item = await compile(schemaWith([options, options]));
  await Item.create([{}, {}], { ordered: true });
  expect(await stored('no')).toEqual([1, 2]);
});
