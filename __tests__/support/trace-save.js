// Prints the functions of the built package that one warm save runs, by V8's precise coverage.
const { Session } = require('node:inspector/promises');
const path = require('node:path');

async function main() {
  const session = new Session();
  session.connect();
  await session.post('Profiler.enable');
  await session.post('Profiler.startPreciseCoverage', { callCount: true });
  const mongoose = require('mongoose');
  const entry = require.resolve(process.argv[2] ?? 'mongoose-nextval');
  const dist = path.dirname(entry) + path.sep;
  const schema = new mongoose.Schema({ title: String });
  schema.plugin(require(entry).autoIncrement, { field: 'id' });
  const Item = mongoose.model('Item', schema);
  await mongoose.connect(process.env.MONGODB_URI);
  await Item.init();
  for (const title of ['cold', 'warm']) await new Item({ title }).save();

  await session.post('Profiler.takePreciseCoverage');
  await new Item({ title: 'traced' }).save();
  const { result } = await session.post('Profiler.takePreciseCoverage');
  await mongoose.disconnect();
  const functions = result
    .filter(({ url }) => url.includes(dist))
    .flatMap(({ url, functions }) =>
      functions.map(({ functionName, ranges }) => ({
        file: url.split(dist)[1],
        name: functionName,
        calls: ranges[0].count,
      })),
    );
  const loaded = Object.keys(require.cache).flatMap((file) => file.split(dist).slice(1));
  console.log(JSON.stringify({ functions: functions.filter(({ calls }) => calls > 0), loaded }));
}

main();
