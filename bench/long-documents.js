// Writes of one document with many lines. Each contestant has a process, since a plugin's patches reach every model in one.
const { fork } = require('node:child_process');
const { once } = require('node:events');
const mongoose = require('mongoose');
const { inTurns, median, ratio } = require('./measure');

const SIZES = [1000, 10_000];
const when = ({ status }) => status !== 'draft';

/** What is numbered in the document, and the status that its stored lines have. */
const KINDS = {
  'numbered lines': { options: { field: 'lines.no', scope: '$parent._id' }, status: 'sent' },
  'lines numbered by their own schema': {
    options: { field: 'no' },
    status: 'sent',
    isInChild: true,
  },
  'draft lines': { options: { field: 'lines.no', when }, status: 'draft' },
  'a draft with plain lines': { options: { field: 'no', when }, status: 'draft' },
};

const everyLine = (lines, path, value) =>
  Object.fromEntries(lines.map((_, index) => [`lines.${index}.${path}`, value]));

/** Mongoose's own time grows with the square of the modified paths, so more would measure only that. */
function editLines({ lines }) {
  for (const line of lines.slice(0, 1000)) line.set({ status: 'sent' });
}

/** Each gets the model and the stored data, prepares, and gives the write to measure. */
const WRITES = {
  'Push one line, and save': (Model, data) => {
    const doc = Model.hydrate(data);
    doc.lines.push({ text: 'new' });
    return () => doc.save();
  },
  'Edit 1,000 lines, issue, and save': (Model, data) => {
    const doc = Model.hydrate(data);
    editLines(doc);
    return () => doc.set({ status: 'sent' }).save();
  },
  'Set all lines, and save': (Model, data) => {
    const doc = Model.hydrate(data);
    doc.set({ lines: data.lines.map((line) => ({ ...line, text: 'edited' })) });
    return () => doc.save();
  },
  'Save a new document': (Model, data) => {
    const doc = new Model({ lines: data.lines.map(({ text }) => ({ text })) });
    return () => doc.save();
  },
  'Edit 1,000 lines, issue, and bulkSave': (Model, data) => {
    const doc = Model.hydrate(data);
    editLines(doc);
    return () => Model.bulkSave([doc.set({ status: 'sent' })]);
  },
  'insertMany of one': (Model, data) => () =>
    Model.insertMany([{ lines: data.lines.map(({ text }) => ({ text })) }]),
  'An update of every line by its position': (Model, data) => () =>
    Model.updateOne({ _id: data._id }, everyLine(data.lines, 'status', 'sent')),
  'An update through $[]': (Model, data) => () =>
    Model.updateOne({ _id: data._id }, { 'lines.$[].status': 'sent' }),
  'An update that pushes one line': (Model, data) => () =>
    Model.updateOne({ _id: data._id }, { $push: { lines: { text: 'new' } } }),
  'An update that sets all lines': (Model, data) => () =>
    Model.updateOne({ _id: data._id }, { lines: data.lines }),
  replaceOne: (Model, data) => () => Model.replaceOne({ _id: data._id }, data),
};

const isSave = (write) => /save/i.test(write);

async function longDocuments() {
  const children = ['no plugin', 'mongoose-nextval'].map((name) => [
    name,
    fork(__filename, [name]),
  ]);
  await Promise.all(children.map(([, child]) => once(child, 'message')));
  const measure = (job) => {
    const ask = (child) => async () => child.send(job) && (await once(child, 'message'))[0];
    const contestants = Object.fromEntries(children.map(([name, child]) => [name, ask(child)]));
    // The first rounds of a save would measure the compiler, which works on a thread of the same process.
    return inTurns(contestants, isSave(job.write) ? { rounds: 11, warmUps: 5 } : { rounds: 3 });
  };
  const rows = [];
  for (const write of Object.keys(WRITES)) {
    for (const kind of Object.keys(KINDS)) {
      const bySize = [];
      for (const size of SIZES) bySize.push(await measure({ write, kind, size }));
      rows.push(...rowsFor(`${write}: ${kind}`, bySize, isSave(write)));
    }
  }
  for (const [, child] of children) child.disconnect();
  return rows;
}

/** An update with no plugin never reads its document, so only its growth can be judged. */
function rowsFor(work, bySize, isOfSave) {
  const subject = 'mongoose-nextval';
  const [small, large] = bySize.map((times) => times[subject]);
  const inMS = (times) => `${median(times).toFixed(0)} ms`;
  const growth = { work, subject, measure: 'time for 10,000 ÷ for 1,000', target: { max: 15 } };
  const wallTimes = (times) => times.map(({ wallMS }) => wallMS);
  const cpuTimes = (times) => times.map(({ cpuMS }) => cpuMS);
  if (!isOfSave)
    return [
      { ...growth, ...ratio(wallTimes(large), wallTimes(small)), absolute: inMS(wallTimes(large)) },
    ];
  return bySize.map((times, index) => ({
    work: `${work}, ${SIZES[index].toLocaleString('en')}`,
    subject,
    measure: 'CPU time ÷ no plugin',
    ...ratio(cpuTimes(times[subject]), cpuTimes(times['no plugin'])),
    absolute: inMS(cpuTimes(times[subject])),
    target: { max: 3 },
  }));
}

function modelFor(kind, hasPlugin) {
  const paths = { no: Number, status: String, text: String };
  const { options, isInChild } = KINDS[kind];
  const withPlugin = (schema, isWanted) =>
    hasPlugin && isWanted ? schema.plugin(require('..').autoIncrement, options) : schema;
  const line = withPlugin(new mongoose.Schema(paths), isInChild);
  const schema = withPlugin(new mongoose.Schema({ ...paths, lines: [line] }), !isInChild);
  return mongoose.model(`${kind} ${process.pid}`.replaceAll(' ', '_'), schema);
}

async function storeDocument(Model, kind, size) {
  const { status } = KINDS[kind];
  const { ObjectId } = mongoose.Types;
  const lineAt = (index) => ({
    _id: new ObjectId(),
    text: `line ${index}`,
    status,
    ...(status === 'sent' && { no: index + 1 }),
  });
  const data = {
    _id: new ObjectId(),
    status,
    lines: Array.from({ length: size }, (_, index) => lineAt(index)),
    __v: 0,
  };
  await Model.collection.deleteMany({});
  await Model.collection.insertOne(data);
  return data;
}

async function serveParent(name) {
  await mongoose.connect(process.env.MONGODB_URI);
  const models = Object.fromEntries(
    Object.keys(KINDS).map((kind) => [kind, modelFor(kind, name !== 'no plugin')]),
  );
  await Promise.all(Object.values(models).map((Model) => Model.init()));
  process.on('message', async ({ write, kind, size }) => {
    const Model = models[kind];
    const run = WRITES[write](Model, await storeDocument(Model, kind, size));
    const started = performance.now();
    const before = process.cpuUsage();
    await run();
    const { user, system } = process.cpuUsage(before);
    process.send({ cpuMS: (user + system) / 1000, wallMS: performance.now() - started });
  });
  process.once('disconnect', () => mongoose.disconnect());
  process.send('ready');
}

if (require.main === module) serveParent(process.argv[2]);

module.exports = { longDocuments };
