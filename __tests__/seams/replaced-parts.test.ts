// A schema or a Mongoose in which a part that the plugin relies on is something else.
import mongoose from 'mongoose';
import { modelWith, stored } from '../support/database';
import { failure } from '../support/values';

test('a schema may have a path named "overwrite"', async () => {
  const Item = await modelWith({ field: 'no' }, { overwrite: Boolean });
  await Item.create({ overwrite: true });
  expect([await stored('no'), await stored('overwrite')]).toEqual([[1], [true]]);
});

test('an update that changes numbers fails if it reaches the collection another way', async () => {
  const Item = await modelWith({ field: 'no', when: (doc) => doc.title === 'issued' });
  await Item.create({ title: 'draft' });
  Object.defineProperty(Item.Query.prototype, 'mongooseCollection', {
    get: () => Item.collection,
    set() {},
  });
  await expect(Item.updateOne({}, { title: 'issued' })).rejects.toEqual(
    failure('UNSUPPORTED', /has changed/),
  );
});

test('the plugin refuses a Mongoose whose schemas describe their paths differently', () => {
  const schema = new mongoose.Schema({});
  // It checks once in a process, so this needs a fresh copy of it.
  jest.isolateModules(() => {
    jest.doMock('mongoose', () => mongoose);
    const { autoIncrement } = jest.requireActual('../../lib');
    const ignoreDefault = jest
      .spyOn(mongoose.SchemaType.prototype, 'default')
      .mockReturnValue(undefined);
    try {
      expect(() => schema.plugin(autoIncrement, { field: 'no' })).toThrow(
        failure('UNSUPPORTED', /how schemas describe their paths/),
      );
    } finally {
      ignoreDefault.mockRestore();
    }
  });
});
