// Formats: a yearly series, a fiscal year, daily tickets, and a series that two models share.
const mongoose = require('mongoose');
const { autoIncrement } = require('mongoose-nextval');

const at = new Date('2026-03-31T23:30Z');

function model(name, paths, options) {
  const schema = new mongoose.Schema({ at: Date, ...paths });
  return mongoose.model(name, schema.plugin(autoIncrement, { field: 'number', ...options }));
}

const Invoice = model(
  'Invoice',
  {},
  { format: 'INV-{YYYY}-{seq:5}', reset: 'year', dateField: 'at' },
);

const Receipt = model(
  'Receipt',
  {},
  { format: 'FY{FY}-{seq:4}', reset: 'year', yearStart: '04-01', dateField: 'at' },
);

const Ticket = model(
  'Ticket',
  { desk: String },
  {
    scope: 'desk',
    format: '{YY}{MM}{DD}-{desk}{seq:3}',
    reset: 'day',
    dateField: 'at',
    timeZone: 'Asia/Tokyo',
  },
);

const Sale = model('Sale', {}, { name: 'ledger', format: 'S-{seq}' });
const Refund = model('Refund', {}, { name: 'ledger', format: 'R-{seq}' });

async function main() {
  await mongoose.connect(process.env.MONGODB_URI);
  for (const Model of [Invoice, Receipt, Ticket, Sale, Refund]) {
    await Model.init(); // waits for the unique index
    console.log((await Model.create({ at, desk: 'A' })).number);
  }
}

main().finally(() => mongoose.disconnect());
