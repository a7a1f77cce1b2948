// Runs one case, named by its argument, and sends its rows to run.js.
const mongoose = require('mongoose');

const cases = {
  ...require('./inserts'),
  ...require('./gapless'),
  ...require('./client'),
  ...require('./drafts'),
  ...require('./long-documents'),
  ...require('./failures'),
  ...require('./cold'),
  ...require('./new-year'),
  ...require('./imports'),
  ...require('./adoption'),
  ...require('./scaling'),
};

async function main(name) {
  await mongoose.connect(process.env.MONGODB_URI, { monitorCommands: name === 'newScopes' });
  const rows = await cases[name]();
  await mongoose.connection.dropDatabase();
  await mongoose.disconnect();
  process.send(
    rows.map((row) => ({ ...row, mongoose: mongoose.version })),
    () => process.disconnect(),
  );
}

main(process.argv[2]);
