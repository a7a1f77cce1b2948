const mongoose = require('mongoose');
const { releasePath } = require('../dev/release');

/** Today's code, or an earlier release. It is loaded only if it is asked for. */
const packageOf = (version) => require(version ? releasePath(version) : '..');

let models = 0;

/** A model on a collection of its own. `extend` may add a plugin to its schema. */
function freshModel(extend, paths) {
  return modelNamed(`orders${process.pid}x${++models}`, extend, paths);
}

async function modelNamed(name, extend = () => {}, paths = {}) {
  const schema = new mongoose.Schema({
    no: Number,
    tenant: Number,
    item: String,
    quantity: Number,
    ...paths,
  });
  extend(schema, name);
  const Model = mongoose.model(name, schema, name);
  await Model.init();
  return Model;
}

function ours(options, version) {
  return (schema) =>
    schema.plugin(packageOf(version).autoIncrement, { field: 'no', index: false, ...options });
}

/** The index that the plugin declares by default, for the contestants that declare none. */
function withIndex(schema, keys = { no: 1 }) {
  const partialFilterExpression = { $or: [{ no: { $gte: -Infinity } }, { no: { $gt: '' } }] };
  schema.index(keys, { unique: true, partialFilterExpression });
}

function order(index) {
  return { item: `item ${index}`, quantity: index % 10 };
}

async function fill(collection, count, extra = () => ({})) {
  for (let from = 0; from < count; from += 20_000) {
    const length = Math.min(20_000, count - from);
    await collection.insertMany(
      Array.from({ length }, (_, nth) => ({ ...order(from + nth), ...extra(from + nth) })),
    );
  }
}

/** A contestant that numbers wrongly has no speed worth reporting. */
async function requireNumbered(collection) {
  const stages = [
    { $group: { _id: ['$tenant', '$no'], holders: { $sum: 1 } } },
    { $match: { holders: { $gt: 1 } } },
  ];
  if (await collection.aggregate(stages).hasNext())
    throw new Error(`${collection.collectionName} is misnumbered`);
}

module.exports = {
  packageOf,
  freshModel,
  modelNamed,
  ours,
  order,
  fill,
  requireNumbered,
  withIndex,
};
