// Random programs for differential.test.ts. Values come from small pools, so that writes meet.
import fc from 'fast-check';

const { constantFrom: pick, oneof } = fc;
const record = (model, requiredKeys?) => fc.record(model, { requiredKeys, noNullPrototype: true });
const some = (model) => record(model, []);
const list = (item, maxLength, minLength = 0) => fc.array(item, { minLength, maxLength });

export const IDS = [1, 2, 3, 4].map((digit) => String(digit).repeat(24));
const id = pick(...IDS);
const key = pick('k', 'l', 'K');
const org = pick('a', 'b', 'A');
const state = pick('draft', 'issued');
const text = pick('x', '$y');
const line = some({ text });
const parts = {
  meta: record({ by: text }),
  receipt: record({ total: pick(1, 2) }),
  lines: list(line, 2),
  byName: some({ p: line, q: line }),
};
const body = some({ key, org, state, tags: list(text, 2), ...parts });
const document = fc.tuple(some({ _id: id }), body).map(([first, rest]) => ({ ...first, ...rest }));

const condition = (value) =>
  oneof(
    { weight: 6, arbitrary: value },
    record({ $eq: value }),
    record({ $ne: value }),
    record({ $in: list(value, 2) }),
    fc.constant(undefined),
  );
const simple = oneof(
  { weight: 3, arbitrary: record({ key }) },
  record({ _id: id }),
  record({ state }),
  record({ key: condition(key), org: condition(org) }),
  record({ org: condition(org) }),
  record({ _id: id, org: condition(org) }),
  record({ tags: record({ $all: list(text, 2, 1) }) }),
);
const filter = oneof(
  { weight: 6, arbitrary: simple },
  ...['$or', '$and', '$nor'].map((operator) => record({ [operator]: list(simple, 2, 1) })),
);

const operators = oneof(
  record({
    $set: record({ key, org, state, meta: parts.meta, 'meta.by': text }, ['state']).map(
      ({ meta, ...rest }) => (meta && !rest['meta.by'] ? { ...rest, meta } : rest),
    ),
  }),
  record({
    $inc: fc.constant({ hits: 1 }),
    $setOnInsert: some({ org, state, lines: parts.lines, receipt: parts.receipt }),
  }),
  record({ $set: record({ key }), $unset: pick({ org: 1 }, { state: 1 }) }),
  record({
    $push: oneof(
      record({ tags: text }),
      record({ lines: line }),
      record({ lines: record({ $each: parts.lines, $position: pick(0, -1, 5) }, ['$each']) }),
    ),
  }),
);
const stage = oneof(
  record({
    $set: record({ org, state, key: pick('k', '$org', { $ifNull: ['$key', 'l'] }) }, ['key']),
  }),
  record({ $set: record({ org: pick({ $toLower: '$key' }, { $ifNull: ['$org', 'b'] }) }) }),
  record({ $unset: pick('org', 'hits') }),
);
const update = oneof({ weight: 4, arbitrary: operators }, list(stage, 2, 1));
const upsert = pick(true, true, false);

const operation = oneof(
  record({ insertOne: record({ document }) }),
  { weight: 3, arbitrary: record({ updateOne: record({ filter, update, upsert }) }) },
  record({ updateMany: record({ filter, update, upsert }) }),
  { weight: 2, arbitrary: record({ replaceOne: record({ filter, replacement: body, upsert }) }) },
  record({ deleteOne: record({ filter }) }),
  record({ deleteMany: record({ filter }) }),
);

const edit = oneof(
  { weight: 3, arbitrary: record({ set: body }) },
  record({ set: fc.constant({ state: 'issued' }) }),
  record({ set: record({ org }) }),
  record({ overwrite: body }),
  record({ push: line }),
  record({ reverse: fc.constant(true) }),
  record({ mapSet: fc.tuple(pick('p', 'q'), line) }),
);

const step = oneof(
  record({
    call: pick('create', 'insertMany', 'lean insertMany', 'bulkSave'),
    documents: list(document, 3, 1),
  }),
  {
    weight: 2,
    arbitrary: record({
      call: pick('updateOne', 'updateMany', 'findOneAndUpdate'),
      filter,
      change: update,
      upsert,
    }),
  },
  record({ call: pick('replaceOne', 'findOneAndReplace'), filter, change: body, upsert }),
  {
    weight: 3,
    arbitrary: record({
      call: fc.constant('bulkWrite'),
      operations: list(operation, 4, 1),
      ordered: pick(true, true, false),
    }),
  },
  {
    weight: 3,
    arbitrary: record({
      call: fc.constant('edit'),
      nth: fc.nat(2),
      edits: list(edit, 2, 1),
      select: pick(undefined, undefined, '-no', '-org', 'state key'),
      save: pick('save', 'save', 'bulkSave', ['state'], ['org', 'lines']),
    }),
  },
);

// 'a field' and 'a list' stand for the field of the model's first sequence.
const renumber = pick(undefined, undefined, true, false, 'a field', 'a list');
const stepWithOptions = fc
  .tuple(step, record({ renumber }))
  .map(([one, options]) => ({ ...one, ...options }));

export function programs(kinds) {
  return record({
    kind: pick(...kinds),
    variant: pick(
      'plain',
      'plain',
      'unique key',
      'schema collation',
      'collection collation',
      'discriminator',
      'ignoreUndefined',
    ),
    inTransaction: pick(false, false, true),
    stored: list(document, 3),
    steps: list(stepWithOptions, 3, 1),
  });
}
