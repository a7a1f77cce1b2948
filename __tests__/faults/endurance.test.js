// One kind of fault after another, until FAULT_INSERTS inserts are acknowledged and each kind has struck.
const { test } = require('node:test');
const { setTimeout: sleep } = require('node:timers/promises');
const { eventually, startReplicaSet } = require('./cluster');
const { workload } = require('./workload');

const INSERTS = Number(process.env.FAULT_INSERTS ?? 0);

/** Each takes the primary away, and gives the function that brings it back. */
const FAULTS = {
  // It wakes up believing that it is still the primary.
  async pause(primary) {
    primary.signal('SIGSTOP');
    return () => primary.signal('SIGCONT');
  },
  // What clients and members sent meanwhile arrives late.
  async partition({ proxy }) {
    proxy.cut();
    await sleep(1000);
    return proxy.heal;
  },
  async kill(primary) {
    await primary.kill();
    return () => primary.start();
  },
};

test('three nodes: a paused primary, a partition and SIGKILL, in turn', async (t) => {
  const set = await startReplicaSet(t, 'set', 3, { isProxied: true });
  const load = workload(t, set.uri, { isHeavy: INSERTS > 0 });
  await load.start(2);
  const struck = {};
  do {
    for (const [name, strike] of Object.entries(FAULTS)) {
      const primary = await set.primary();
      const recover = await strike(primary);
      const others = set.nodes.filter((node) => node !== primary);
      // A member that is cut off can still send, so the others are asked to elect one of themselves.
      await eventually('another primary', async () => {
        for (const node of others)
          if ((await node.admin({ hello: 1 })).isWritablePrimary) return true;
        if (name === 'partition')
          await Promise.any(others.map((node) => node.admin({ replSetStepUp: 1 })));
      });
      await recover();
      struck[name] = (struck[name] ?? 0) + 1;
      await load.progress(INSERTS > 0 ? 3000 : undefined);
    }
  } while (load.acknowledged.length < INSERTS);
  t.diagnostic(`faults: ${JSON.stringify(struck)}`);
  await load.stopAndCheck();
});
