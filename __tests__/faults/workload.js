const assert = require('node:assert/strict');
const { fork } = require('node:child_process');
const { once } = require('node:events');
const { createInterface } = require('node:readline');
const { MongoClient } = require('mongoose').mongo;
const { eventually } = require('./cluster');
const { violationsIn } = require('./history');

const SEQUENCES = ['plain', 'cached', 'gapless', 'auto', 'spread'];

/** Writers in processes of their own, and the history of what they were told. */
function workload(
  t,
  uri,
  { sequences = SEQUENCES, writeConcern = { w: 'majority' }, isHeavy = false } = {},
) {
  const [acknowledged, writers] = [[], new Set()];

  /** A writer that has connected, and waits for `go()`. */
  async function prepare() {
    const args = [uri, JSON.stringify({ sequences, writeConcern, isHeavy })];
    const child = fork(require.resolve('./writer'), args, {
      execArgv: ['--require', require.resolve('../../dev/use-mongoose')],
      stdio: ['ignore', 'pipe', 'inherit', 'ipc'],
    });
    t.after(() => child.kill('SIGKILL'));
    const counts = Object.fromEntries(sequences.map((name) => [name, 0]));
    const lines = createInterface(child.stdout).on('line', (line) => {
      acknowledged.push(JSON.parse(line));
      counts[acknowledged.at(-1).sequence]++;
    });
    const ended = Promise.all([once(child, 'exit'), once(lines, 'close')]);
    const end = (how) => async () => {
      writers.delete(writer);
      assert.equal(child.exitCode, null, 'a writer ended with an error');
      how();
      const [[code]] = await ended;
      assert.ok(!code, 'a writer ended with an error');
    };
    const writer = {
      counts,
      go: () => writers.add(writer) && child.send('go'),
      stop: end(() => child.disconnect()),
      kill: end(() => child.kill('SIGKILL')),
    };
    await once(child, 'message');
    return writer;
  }

  /** Waits until every writer has had more documents of every sequence acknowledged. */
  async function progress(documents = 60) {
    const goals = [...writers].flatMap(({ counts }) =>
      sequences.map((name) => ({
        counts,
        name,
        goal:
          counts[name] +
          (['gapless', 'auto'].includes(name) ? Math.min(documents, 600) : documents),
      })),
    );
    await eventually('the writers', async () => {
      const late = goals.filter(({ counts, name, goal }) => counts[name] < goal);
      assert.deepEqual(
        late.map(({ name, counts, goal }) => `${name}: ${goal - counts[name]} to go`),
        [],
      );
      return true;
    });
  }

  async function start(count) {
    const started = await Promise.all(Array.from({ length: count }, prepare));
    for (const writer of started) writer.go();
    await progress();
    return started;
  }

  async function stopAndCheck() {
    await Promise.all([...writers].map((writer) => writer.stop()));
    const client = await MongoClient.connect(`${uri}w=majority`);
    let stored = [];
    for (const sequence of sequences) {
      const documents = await client.db().collection(sequence).find().toArray();
      stored = stored.concat(documents.map((document) => ({ ...document, sequence })));
    }
    await client.close();
    t.diagnostic(`${acknowledged.length} acknowledged, ${stored.length} stored`);
    assert.deepEqual(violationsIn({ acknowledged, stored }).slice(0, 10), []);
  }

  return { acknowledged, prepare, start, progress, stopAndCheck };
}

module.exports = { SEQUENCES, workload };
