// An application whose documents are drafts first: its ordinary writes, beside the same with no plugin.
const { freshModel, order, ours, withIndex } = require('./data');
const { concurrently, inTurns, rateRow, timed } = require('./measure');

const COUNT = 640;
const STORED = 64;
const when = ({ status }) => status !== 'draft';
const PLUGINS = {
  'no plugin': (schema) => withIndex(schema),
  'mongoose-nextval': ours({ index: true, when, gapless: 'auto' }),
  'version 2.0': ours({ index: true, when, gapless: 'auto' }, '2.0'),
};

const BY_HAND = 'no plugin, with the condition "has a number"';

const increment = { $inc: { quantity: 1 } };

/**
 * Each has the status of the stored documents, a write of one of them, and perhaps a target.
 * `byHand` is the write with the condition that the plugin adds. MongoDB has a fast path for a
 * filter of only `_id`, and this shows what leaving it costs even with no plugin.
 */
const WRITES = {
  'An update of a numbered document by _id': {
    status: 'sent',
    write: (Model, { _id }) => Model.updateOne({ _id }, increment),
    byHand: (Model, { _id }) => Model.updateOne({ _id, no: { $ne: null } }, increment),
    target: { min: 0.9 },
  },
  'An update of a numbered document by another filter': {
    status: 'sent',
    write: (Model, { item }) => Model.updateOne({ item }, increment),
  },
  'An update of a draft by _id': {
    status: 'draft',
    write: (Model, { _id }) => Model.updateOne({ _id }, increment),
  },
  'Load a draft, edit it and save': {
    status: 'draft',
    write: async (Model, { _id }) => (await Model.findById(_id)).$inc('quantity', 1).save(),
  },
};

async function contestantFor(plugin, { status, write }, callers, hasPlugin) {
  const Model = await freshModel(plugin, { status: String });
  const numberAt = (index) => !hasPlugin && status === 'sent' && { no: index };
  const stored = await Model.insertMany(
    Array.from({ length: STORED }, (_, index) => ({ ...order(index), status, ...numberAt(index) })),
  );
  return () =>
    timed(() => concurrently(callers, COUNT, (index) => write(Model, stored[index % STORED])));
}

async function drafts() {
  const rows = [];
  for (const [name, job] of Object.entries(WRITES)) {
    for (const callers of [1, 64]) {
      const contestants = {};
      for (const [subject, plugin] of Object.entries(PLUGINS)) {
        // Version 2.0 opens a transaction for each of these, and would take most of the run.
        if (job.status === 'draft' && subject === 'version 2.0') continue;
        contestants[subject] = await contestantFor(plugin, job, callers, subject !== 'no plugin');
      }
      if (job.byHand) {
        const byHand = { ...job, write: job.byHand };
        contestants[BY_HAND] = await contestantFor(PLUGINS['no plugin'], byHand, callers, false);
      }
      const times = await inTurns(contestants, { rounds: job.target ? 15 : 5 });
      const work = `${name}, ${callers} at a time`;
      rows.push(rateRow(work, COUNT, times, 'mongoose-nextval', 'no plugin', job.target));
      for (const other of ['version 2.0', BY_HAND].filter((subject) => subject in times))
        rows.push(rateRow(work, COUNT, times, other, 'no plugin'));
    }
  }
  return rows;
}

module.exports = { drafts };
