// Adopts a collection of reports that has ids already: check it, seed, and number the rest.
const mongoose = require('mongoose');
const { autoIncrement, sequenceOf } = require('mongoose-nextval');

const schema = new mongoose.Schema({ title: String });
schema.plugin(autoIncrement, { field: 'id', type: 'string' });
const Report = mongoose.model('Report', schema);

async function main() {
  await mongoose.connect(process.env.MONGODB_URI);
  await Report.init(); // waits for the unique index
  const sequence = sequenceOf(Report);

  const { duplicates, samples } = await sequence.audit();
  if (duplicates > 0) throw new Error(`Mend these first: ${JSON.stringify(samples.duplicates)}`);
  const { highest, skipped } = await sequence.seed();
  console.log(`highest: ${highest}, unreadable: ${skipped}`);
  console.log(`backfilled: ${(await sequence.backfill()).numbered}`);
  console.log(`next: ${await sequence.peek()}`);
}

main().finally(() => mongoose.disconnect());
