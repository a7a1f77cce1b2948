import mongoose from 'mongoose';
import { autoIncrement } from '../../lib';
import { compile, connect, schemaWith, stored } from '../support/database';
import { failure } from '../support/values';

describe('later pre-save hooks', () => {
  test('may move the number aside', async () => {
    const schema = schemaWith({ field: 'no' }, { aside: Number }).pre('save', function () {
      this.set({ aside: this.get('no'), no: undefined });
    });
    await (await compile(schema)).create([{}, {}, {}], { ordered: true });
    expect([await stored('aside'), await stored('no')]).toEqual([
      [1, 2, 3],
      [1, 2, 3],
    ]);
  });

  async function withGlobalHook(hook) {
    const base = new mongoose.Mongoose().plugin((schema) => void schema.pre('save', hook));
    const schema = new base.Schema({ org: String, slug: String }).plugin(autoIncrement, {
      field: 'no',
      scope: 'org',
    });
    schema.pre('save', function () {
      this.slug = `ticket-${this.get('no')}`;
    });
    return compile(schema, 'Item', await connect({}, base));
  }

  test('see the number beside a global hook, where the scope stays null', async () => {
    const Item = await withGlobalHook(function () {});
    expect((await Item.create({})).slug).toBe('ticket-1');
  });

  test('fail each save if they read a number whose scope a global hook sets afterwards', async () => {
    const Item = await withGlobalHook(function () {
      this.org = 'north';
    });
    for (let saves = 0; saves < 3; saves++)
      await expect(Item.create({})).rejects.toEqual(failure('UNSUPPORTED', /pre\('validate'/));
    expect(await stored('no')).toEqual([]);
  });
});
