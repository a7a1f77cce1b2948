import { readFileSync } from 'node:fs';
import path from 'node:path';
import mongoose from 'mongoose';
import CASES from '../fixtures/format-1-cases.cjs';
import { collection, compile, COUNTERS, counters, schemaWith } from '../support/database';

const written = mongoose.mongo.BSON.EJSON.parse(
  readFileSync(path.join(__dirname, '..', 'fixtures', 'format-1-counters.json'), 'utf8'),
  { relaxed: false },
);

test.each(Object.entries(CASES))(
  'the counter that 1.0 wrote for "%s" goes on, in the same format and under the same index',
  async (name, { options, paths, data, next }) => {
    await collection(COUNTERS).insertMany(written.counters);
    const Model = await compile(schemaWith({ field: 'no', ...options }, paths), name);
    const saved = await Model.create({ ...data });
    expect((saved.lines?.[0] ?? saved).no).toBe(next);
    expect(Object.keys(await counters())).toEqual(written.counters.map(({ _id }) => _id));
    const whole = {
      last: { $type: 'long' },
      $expr: { $eq: [{ $size: { $objectToArray: '$$ROOT' } }, 2] },
    };
    expect(await collection(COUNTERS).countDocuments(whole)).toBe(written.counters.length);
    const indexes = JSON.stringify(await Model.listIndexes(), (key, value) =>
      key === 'background' ? undefined : value === -Infinity ? '-Infinity' : value,
    );
    expect(JSON.parse(indexes)).toEqual(JSON.parse(written.indexes[name]));
  },
);
