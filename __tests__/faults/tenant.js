// One process of a billing product. It issues invoices around New Year until it is told to stop,
// and reads each tenant's settings from the database for each write.
const { once } = require('node:events');
const mongoose = require('mongoose');
const { autoIncrement } = require('mongoose-nextval');

const TENANTS = 12;
const DATES = ['2026-11-30', '2026-12-31', '2027-01-01'];

function invoicesOn(connection, gapless) {
  const schema = new mongoose.Schema({ tenant: Number, at: Date });
  // No unique index, which would turn a duplicate into a failed write.
  schema.plugin(autoIncrement, {
    field: 'no',
    scope: 'tenant',
    format: 'INV-{YYYY}{MM}-{seq}',
    reset: 'year',
    dateField: 'at',
    numberField: 'seq',
    periodField: 'period',
    settings: ({ tenant }) => connection.collection('tenants').findOne({ _id: tenant }),
    gapless,
    index: false,
  });
  return connection.model(`invoices_${gapless}`, schema, `invoices_${gapless}`);
}

async function main(uri) {
  const { connection } = await mongoose.connect(`${uri}w=majority`);
  const models = [false, 'auto'].map((gapless) => invoicesOn(connection, gapless));
  await Promise.all(models.map((Model) => Model.init()));
  let isStopping = false;
  void once(process, 'disconnect').then(() => (isStopping = true));
  const keepIssuing = async (Model) => {
    for (let turn = 0; !isStopping; turn++) {
      const rows = Array.from({ length: TENANTS }, (_, tenant) => ({
        tenant,
        at: DATES[(turn + tenant) % DATES.length],
      }));
      if (turn % 2) await Model.insertMany(rows);
      else await Promise.all(rows.map((row) => Model.create(row)));
    }
  };
  await Promise.all(models.map(keepIssuing));
  await mongoose.disconnect();
}

if (require.main === module) main(process.argv[2]);

module.exports = { invoicesOn, TENANTS };
