const { withReplicaSet } = require('./replica-set');
const mongoose = require('mongoose');
const { autoIncrement, sequenceOf } = require('mongoose-nextval');

const REPORTS = 140_000;

async function seedExistingCollection() {
  console.log(`1. A collection holds ${REPORTS} reports, with the ids '0' to '${REPORTS - 1}'.`);
  const reports = mongoose.connection.collection('reports');
  await reports.insertMany(Array.from({ length: REPORTS }, (_, id) => ({ id: String(id) })));
  const last = await reports.findOne({}, { sort: { id: -1 } });
  console.log(`   A text sort says that the highest is '${last.id}'.`);

  const schema = new mongoose.Schema({ title: String });
  schema.plugin(autoIncrement, { field: 'id', type: 'string' });
  const Report = mongoose.model('Report', schema);
  await Report.init();
  const { highest } = await sequenceOf(Report).seed();
  console.log(`   seed() finds ${highest}.`);
  const report = await Report.create({ title: 'The first new report' });
  console.log(`   The next report gets '${report.id}'.`);
}

async function countInSteps() {
  const schema = new mongoose.Schema({ item: String });
  schema.plugin(autoIncrement, { field: 'number', start: 1000, step: 10 });
  const Order = mongoose.model('Order', schema);
  const orders = await Order.insertMany([{ item: 'desk' }, { item: 'lamp' }, { item: 'chair' }]);
  console.log(`2. From 1000 in steps of 10: ${orders.map(({ number }) => number).join(', ')}`);
}

async function countForEachTenant() {
  const schema = new mongoose.Schema({ tenant: String });
  schema.plugin(autoIncrement, { field: 'code', scope: 'tenant', format: '{tenant}-{seq:3}' });
  const Ticket = mongoose.model('Ticket', schema);
  const codes = [];
  for (const tenant of ['north', 'south', 'north'])
    codes.push((await Ticket.create({ tenant })).code);
  console.log(`3. A counter for each tenant: ${codes.join(', ')}`);
}

withReplicaSet(async (uri) => {
  await mongoose.connect(uri, { dbName: 'demo' });
  try {
    await seedExistingCollection();
    await countInSteps();
    await countForEachTenant();
  } finally {
    await mongoose.disconnect();
  }
});
