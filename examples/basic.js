// Orders numbered 1, 2, 3, however they are inserted.
const mongoose = require('mongoose');
const { autoIncrement } = require('mongoose-nextval');

const schema = new mongoose.Schema({ item: String });
schema.plugin(autoIncrement, { field: 'id' });
const Order = mongoose.model('Order', schema);

async function main() {
  await mongoose.connect(process.env.MONGODB_URI);
  await Order.init(); // waits for the unique index
  await Order.create({ item: 'desk' });
  await Order.insertMany([{ item: 'lamp' }, { item: 'chair' }]);
  await Order.updateOne({ item: 'shelf' }, { $set: { item: 'shelf' } }, { upsert: true });
  for (const { id, item } of await Order.find().sort('id')) console.log(id, item);
}

main().finally(() => mongoose.disconnect());
