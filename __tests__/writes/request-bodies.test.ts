// Sends random JSON through the ways in which applications pass a request body on. With default
// options, no body may choose, change or erase a number, or take one into another scope.
import fc from 'fast-check';
import { Schema, Types } from 'mongoose';
import { SequenceError } from '../../lib';
import { compile, schemaWith } from '../support/database';
import { errorOf, seeded } from '../support/values';

// The plugin counts from START. Stored numbers lie below it, and a body's numbers lie below it or
// at FORGED. So a number between the two can only be the plugin's.
const START = 100;
const FORGED = 1_000_000;

const hexId = (digit) => digit.repeat(24);
const DOCUMENT_IDS = ['a', 'b', 'c'].map(hexId);
const SUBDOCUMENT_IDS = ['1', '2', '3', '4', '5'].map(hexId);

const isIssued = ({ status }) => status !== 'draft';
const YEARLY = { reset: 'year', dateField: 'at', numberField: 'seq', periodField: 'year' };
const SEQUENCES = {
  scoped: { field: 'no', scope: 'org' },
  yearly: { field: 'no', scope: 'org', format: 'INV-{YYYY}-{seq}', ...YEARLY },
  drafts: { field: 'no', scope: 'org', when: isIssued, ...YEARLY },
  nested: { field: 'meta.no', scope: ['org', 'meta.kind'] },
  'nested drafts': { field: 'meta.no', numberField: 'meta.seq', when: isIssued },
  subdocument: { field: 'receipt.no', scope: ['$parent.org', 'kind'] },
  array: { field: 'lines.no', scope: ['$parent.org', 'kind'] },
  'array of drafts': { field: 'lines.no', scope: 'kind', numberField: 'lines.seq', when: isIssued },
};

/** The path that holds the field, or undefined if the document itself does. */
const containerOf = ({ field }) => (field.includes('.') ? field.split('.')[0] : undefined);

function modelFor(sequence, name) {
  const child = () => new Schema({ text: String, kind: String, status: String });
  const paths = {
    ...{ org: String, status: String, at: Date },
    meta: { text: String, kind: String },
    receipt: child(),
    lines: [child()],
  };
  // Without the index, nothing but the plugin stands between a body and a duplicate.
  return compile(schemaWith({ ...sequence, start: START, index: false }, paths), name);
}

/** The three documents that each run starts from. Under `when`, the last one is a draft. */
function documentsFor(sequence) {
  const numbersAt = (container, number, status) => {
    if (container !== containerOf(sequence) || sequence.when?.({ status }) === false) return {};
    return {
      no: sequence.format ? `INV-2025-${number}` : number,
      ...(sequence.numberField && { seq: number }),
      ...(sequence.periodField && { year: '2025' }),
    };
  };
  const subdocument = (container, number, status = 'issued') => ({
    _id: new Types.ObjectId(SUBDOCUMENT_IDS[number - 1]),
    ...{ text: 'old', kind: 'x', status },
    ...numbersAt(container, number, status),
  });
  const document = (number, status, rest) => ({
    _id: new Types.ObjectId(DOCUMENT_IDS[number - 1]),
    ...{ title: 'old', status, at: new Date('2025-06-01'), __v: 0 },
    ...numbersAt(undefined, number, status),
    meta: { text: 'old', kind: 'x', ...numbersAt('meta', number, status) },
    ...rest,
  });
  return [
    document(1, 'issued', {
      org: 'north',
      receipt: subdocument('receipt', 4),
      lines: [subdocument('lines', 1), subdocument('lines', 2)],
    }),
    document(2, 'issued', { receipt: subdocument('receipt', 5), lines: [] }),
    document(3, 'draft', { org: 'north', lines: [subdocument('lines', 3, 'draft')] }),
  ];
}

// Bodies

const { constantFrom: pick, oneof } = fc;
const often = (weight, arbitrary) => ({ weight, arbitrary });
const list = (item, minLength, maxLength) => fc.array(item, { minLength, maxLength });
const objectOf = (entry, most) => list(entry, 1, most).map(Object.fromEntries);

const NUMBERS = [1, 2, 3, 4, 0, 7, FORGED];
const VALUES = {
  _id: pick(...DOCUMENT_IDS, ...SUBDOCUMENT_IDS),
  no: pick(...NUMBERS, '1', 'INV-2025-1', 'INV-2026-7', null, ''),
  seq: pick(...NUMBERS, null),
  year: pick('2025', '2026', null),
  org: pick('north', 'north', 'south', null, ''),
  kind: pick('x', 'x', 'y', null),
  at: pick('2025-07-01', '2026-07-01', null, ''),
  status: pick('issued', 'draft'),
  title: pick('new', '$no'),
  text: pick('new', '$no'),
};
const OWN_KEYS = ['_id', 'no', 'no', 'seq', 'kind', 'status', 'text'];
const TOP_KEYS = ['_id', 'no', 'seq', 'year', 'org', 'at', 'status', 'title'];
const POSITIONS = ['0', '0', '1', '1', '2', '5', '00', '01', '-1', '$', '$[]'];

const anyJson = fc.letrec((tie) => ({
  value: oneof(
    { maxDepth: 2 },
    oneof(...Object.values(VALUES), pick(true, false, 1.5, {}, [])),
    list(tie('value'), 0, 2),
    objectOf(fc.tuple(pick(...OWN_KEYS, '0', '$each', '$literal', '$ifNull'), tie('value')), 2),
  ),
})).value;

/** Mostly a value that fits. Otherwise that value in an array, or anything. */
const nearly = (fitting) => oneof(often(8, fitting), list(fitting, 1, 1), anyJson);
const entryAt = (path, value) => fc.tuple(path, nearly(value));
const entryIn = (prefix, keys) =>
  oneof(
    ...keys.map((key) =>
      entryAt(
        prefix.map((start) => start + key),
        VALUES[key],
      ),
    ),
  );

/** Bodies that mostly name the paths which this sequence cares about. */
function bodiesFor(sequence) {
  const container = containerOf(sequence);
  const stored = JSON.parse(JSON.stringify(documentsFor(sequence)));
  const parts = stored.flatMap((data) => data[container ?? 'meta'] ?? []);
  const edited = (originals, entry) =>
    fc
      .tuple(pick(...originals), list(entry, 0, 2), list(pick(...OWN_KEYS, ...TOP_KEYS), 0, 2))
      .map(([original, entries, leftOut]) => ({
        ...Object.fromEntries(Object.entries(original).filter(([key]) => !leftOut.includes(key))),
        ...Object.fromEntries(entries),
      }));

  const ownEntry = entryIn(pick(''), OWN_KEYS);
  const part = oneof(often(2, edited(parts, ownEntry)), objectOf(ownEntry, 2));
  const isArray = container === 'lines';
  const partPath = isArray
    ? pick(...POSITIONS.map((at) => `lines.${at}`))
    : pick(container ?? 'meta');
  const entry = oneof(
    often(container ? 3 : 20, entryIn(pick(''), TOP_KEYS)),
    often(
      3,
      entryIn(
        partPath.map((path) => `${path}.`),
        OWN_KEYS,
      ),
    ),
    often(2, entryAt(partPath, part)),
    often(isArray ? 3 : 0, entryAt(pick('lines'), list(part, 0, 3))),
    entryAt(pick('no.0', 'org.0', 'meta.0', 'meta.0.no', 'receipt.0.no', 'lines.no'), VALUES.no),
  );
  const path = entry.map(([name]) => name);
  const fields = objectOf(entry, 3);
  const added = oneof(part, fc.record({ $each: list(part, 0, 2), $position: pick(0, 5) }));

  const operator = oneof(
    often(4, fc.tuple(pick('$set'), fields)),
    often(2, fc.tuple(pick('$setOnInsert', '$min', '$max', '$push', '$addToSet', '$pull'), fields)),
    often(
      2,
      fc.tuple(pick('$unset', '$inc', '$mul', '$pop'), objectOf(fc.tuple(path, pick(1, -1)), 2)),
    ),
    fc.tuple(pick('$rename'), objectOf(fc.tuple(path, path), 1)),
    fc.tuple(pick('$currentDate'), objectOf(fc.tuple(path, pick(true)), 1)),
    fc.tuple(pick('$bit'), objectOf(fc.tuple(path, pick({ xor: 8 })), 1)),
    often(isArray ? 3 : 0, fc.tuple(pick('$push', '$addToSet'), fc.record({ lines: added }))),
  );
  const expression = pick('$$REMOVE', '$title', '$receipt', '$lines', { $add: [3, 4] });
  const reshaped = fields.map((data) => ({ ...data, _id: '$_id' }));
  const stage = oneof(
    often(3, objectOf(fc.tuple(pick('$set', '$addFields'), fields), 1)),
    fc.record({ $set: objectOf(fc.tuple(path, expression), 1) }),
    fc.record({ $unset: oneof(path, list(path, 1, 2)) }),
    fc.record({ $project: objectOf(fc.tuple(path, pick(0, 1)), 1) }),
    fc.record({ $replaceWith: reshaped }),
    fc.record({ $replaceRoot: fc.record({ newRoot: reshaped }) }),
  );

  // A PUT sends back the document that it is for, and sometimes another one.
  const put = (target) => edited([stored[target], stored[target], stored[0]], entry);
  const plain = (target) => oneof(often(3, fields), often(2, put(target)));
  const update = oneof(
    often(4, objectOf(operator, 2)),
    often(3, list(stage, 1, 2)),
    objectOf(oneof(operator, entry), 3),
  );
  return (target, takesOperators) =>
    oneof(often(12, plain(target)), often(takesOperators ? 16 : 2, update), anyJson);
}

// Ways

// Mongoose 8 takes any array for a pipeline. This option makes Mongoose 9 do the same.
const PIPELINES = { updatePipeline: true };
const bulk = (operationFor) => (Model, _id, body) => Model.bulkWrite([operationFor(_id, body)]);

const DOCUMENT_WAYS = {
  // Unless it is ordered, the create of an array goes on writing after it has failed.
  create: (Model, _id, body) => Model.create([body].flat(), { ordered: true }),
  set: async (Model, _id, body) => (await Model.findById(_id)).set(body).save(),
  'Object.assign': async (Model, _id, body) =>
    Object.assign(await Model.findById(_id), body).save(),
  replaceOne: (Model, _id, body) => Model.replaceOne({ _id }, body),
  'bulkWrite, insertOne': bulk((_id, document) => ({ insertOne: { document } })),
  'bulkWrite, replaceOne': bulk((_id, replacement) => ({
    replaceOne: { filter: { _id }, replacement },
  })),
};
const UPDATE_WAYS = {
  findByIdAndUpdate: (Model, _id, body) => Model.findByIdAndUpdate(_id, body, { ...PIPELINES }),
  'updateOne, by a line': (Model, _id, body) =>
    Model.updateOne({ _id, 'lines.text': 'old' }, body, { ...PIPELINES }),
  updateMany: (Model, _id, body) =>
    Model.updateMany({ _id: { $gte: _id } }, body, { ...PIPELINES }),
  'bulkWrite, updateOne': bulk((_id, update) => ({ updateOne: { filter: { _id }, update } })),
  'bulkWrite, updateMany': bulk((_id, update) => ({
    updateMany: { filter: { _id: { $gte: _id } }, update },
  })),
};
const WAYS = { ...DOCUMENT_WAYS, ...UPDATE_WAYS };

function requestsFor(schema) {
  const bodyFor = bodiesFor(SEQUENCES[schema]);
  const requests = Object.keys(WAYS).flatMap((way) =>
    [0, 0, 1, 2].map((target) =>
      fc.record({
        schema: pick(schema),
        way: pick(way),
        _id: pick(DOCUMENT_IDS[target]),
        json: bodyFor(target, way in UPDATE_WAYS).map((body) => JSON.stringify(body)),
      }),
    ),
  );
  return oneof(...requests);
}

// What must hold

const isObject = (value) => typeof value === 'object' && value !== null;
const orNull = (value) => (value === '' ? null : (value ?? null));

/** Each place for a number in these documents, wherever a body's arrays have put it. */
function placesIn(documents, sequence) {
  const container = containerOf(sequence);
  const isSubdocument = container === 'receipt' || container === 'lines';
  return documents.flatMap((document) => {
    const found = [container ? document[container] : document].flat(Infinity).filter(isObject);
    // A nested path belongs to the document, so it is there for as long as the document is.
    const holders = found.length > 0 || isSubdocument ? found : [{}];
    return holders.map((holder) => {
      const owner = isSubdocument ? holder : document;
      const scope = [sequence.scope ?? []].flat().map((path) => {
        if (path.endsWith('org')) return document.org ?? null;
        return holder.kind ?? null;
      });
      return {
        owner: `${document._id} ${JSON.stringify(owner._id)}`,
        isDue: sequence.when?.(owner) ?? true,
        number: {
          document: String(document._id),
          scope,
          no: orNull(holder.no),
          seq: sequence.numberField ? orNull(holder.seq) : null,
          year: sequence.periodField ? orNull(holder.year) : null,
        },
      };
    });
  });
}

/** Says what is wrong with a number that was not stored before. `given` has all earlier ones. */
function faultOfNewNumber(sequence, { scope, no, seq, year }, given) {
  const count = sequence.format ? Number(String(no).replace(`INV-${year}-`, '')) : no;
  if (!Number.isInteger(count) || count < START || count >= FORGED) return 'is not from the plugin';
  if (sequence.numberField && seq !== count) return 'has another numberField';
  const key = JSON.stringify([scope, year, count]);
  if (given.has(key)) return 'was given before';
  given.add(key);
}

function faultsOf(sequence, before, after, given) {
  const faults = [];
  const report = (fault, { number }) => faults.push(`${JSON.stringify(number)} ${fault}`);
  const isSame = (one, other) => JSON.stringify(one.number) === JSON.stringify(other.number);
  const stored = placesIn(before, sequence).filter(({ number }) => number.no !== null);
  const places = placesIn(after, sequence);

  for (const old of stored) {
    const successors = places.filter(({ owner }) => owner === old.owner);
    if (successors.length > 0 && !successors.some((place) => isSame(place, old)))
      report('did not stay', old);
    if (places.filter((place) => isSame(place, old)).length > 1) report('is there twice', old);
  }
  // A subdocument that comes back without its _id may be known by its number.
  for (const place of places.filter((one) => !stored.some((old) => isSame(one, old)))) {
    const { no, seq, year } = place.number;
    if (no !== null) {
      const fault = faultOfNewNumber(sequence, place.number, given);
      if (fault) report(fault, place);
    } else if (seq !== null || year !== null) report('has a part of a number', place);
    else if (place.isDue) report('has no number', place);
  }
  return faults;
}

/** Gives a function that sends one request to the stored documents, checks them, and says how it ended. */
async function senderFor(sequence, name) {
  const Model = await modelFor(sequence, name);
  const before = documentsFor(sequence);
  const reset = [
    { deleteMany: { filter: {} } },
    ...before.map((document) => ({ insertOne: { document } })),
  ];
  const given = new Set();
  let isUnchanged = false;

  return async ({ way, _id, json }) => {
    if (!isUnchanged) await Model.collection.bulkWrite(reset, { writeConcern: { w: 1 } });
    const body = JSON.parse(json);
    const error = await errorOf(Promise.resolve().then(() => WAYS[way](Model, _id, body)));
    const after = await Model.collection.find().sort({ _id: 1 }).toArray();
    isUnchanged = JSON.stringify(after) === JSON.stringify(before);

    expect(faultsOf(sequence, before, after, given)).toEqual([]);
    if (!error) return isUnchanged ? 'ignored' : 'stored';
    if (!(error instanceof SequenceError)) return 'invalid';
    // The documents of an array are created one by one.
    if (way !== 'create' || !Array.isArray(body)) expect(after).toEqual(before);
    return 'refused';
  };
}

const SETTINGS = seeded(2000);

test(
  'no request body chooses, changes or erases a number, or changes its scope',
  async () => {
    const senders = {};
    for (const [name, sequence] of Object.entries(SEQUENCES))
      senders[name] = await senderFor(sequence, name);
    const requests = fc.noBias(oneof(...Object.keys(SEQUENCES).map(requestsFor)));
    const met = new Set();
    const property = fc.asyncProperty(requests, async (request) => {
      const result = await senders[request.schema](request);
      met.add(`${request.way}: ${result}`).add(`${request.schema}: ${result}`);
    });
    await fc.assert(property, { ...SETTINGS, includeErrorInReport: true });

    const names = [...Object.keys(WAYS), ...Object.keys(SEQUENCES)];
    const expected = names.flatMap((name) => [`${name}: stored`, `${name}: refused`]);
    expect(expected.filter((result) => !met.has(result))).toEqual([]);
  },
  SETTINGS.numRuns * 200,
);
