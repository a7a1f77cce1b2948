// Each tenant's tickets count on their own.
const mongoose = require('mongoose');
const { autoIncrement, sequenceOf } = require('mongoose-nextval');

const schema = new mongoose.Schema({ tenant: String });
// Tickets come from a web form, so a number in the request is ignored.
schema.plugin(autoIncrement, { field: 'number', scope: 'tenant', explicit: 'overwrite' });
const Ticket = mongoose.model('Ticket', schema);

async function main() {
  await mongoose.connect(process.env.MONGODB_URI);
  await Ticket.init(); // waits for the unique index
  for (const request of [
    { tenant: 'north' },
    { tenant: 'south' },
    { tenant: 'north', number: 99 },
  ]) {
    const { tenant, number } = await Ticket.create(request);
    console.log(tenant, number);
  }
  console.log('next for south:', await sequenceOf(Ticket).peek({ scope: { tenant: 'south' } }));
}

main().finally(() => mongoose.disconnect());
