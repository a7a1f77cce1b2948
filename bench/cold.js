// What new counters cost, counted in commands, index keys and documents.
const mongoose = require('mongoose');
const { fill, freshModel, ours } = require('./data');
const { exactly, timed } = require('./measure');

const VERSIONS = { 'mongoose-nextval': undefined, 'version 2.0': '2.0' };

async function newScopes() {
  const rows = [];
  for (const [subject, version] of Object.entries(VERSIONS)) {
    const Model = await freshModel(ours({ scope: 'tenant', index: true }, version));
    let commands = 0;
    const count = () => commands++;
    const client = mongoose.connection.getClient().on('commandStarted', count);
    const time = await timed(() =>
      Model.insertMany(Array.from({ length: 10_000 }, (_, tenant) => ({ tenant }))),
    );
    client.off('commandStarted', count);
    const target = version ? undefined : { max: 100 };
    rows.push({
      work: 'insertMany over 10,000 new scopes',
      subject,
      measure: 'commands',
      ...exactly(commands),
      absolute: `${(time / 1000).toFixed(1)} s`,
      target,
    });
  }
  return rows;
}

async function firstSave() {
  const { db } = mongoose.connection;
  const Model = await freshModel(ours({ index: true }));
  await fill(Model.collection, 1_000_000, (index) => ({ no: index + 1 }));
  await db.command({ profile: 2 });
  const time = await timed(() => Model.create({}));
  await db.command({ profile: 0 });
  const reads = await db
    .collection('system.profile')
    .find({ ns: Model.collection.collection.namespace })
    .toArray();
  const examined = reads.reduce(
    (sum, { keysExamined = 0, docsExamined = 0 }) => sum + keysExamined + docsExamined,
    0,
  );
  const work = 'First save on 1,000,000 indexed numbers';
  return [
    {
      work,
      subject: 'mongoose-nextval',
      measure: 'keys and documents read',
      ...exactly(examined),
      absolute: `${time.toFixed(0)} ms`,
      target: { max: 100 },
    },
  ];
}

module.exports = { newScopes, firstSave };
