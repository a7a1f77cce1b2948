// A TCP proxy on loopback, which can hold back all traffic as a network partition does.
const { once } = require('node:events');
const { connect, createServer } = require('node:net');

/** PROXY protocol version 2, for TCP from 127.0.0.1:1 to 127.0.0.1:2. */
const BALANCER_HEADER = Buffer.from(
  '0d0a0d0a000d0a515549540a2111000c7f0000017f00000100010002',
  'hex',
);

/** With `isBalancer`, it announces itself as a load balancer does. */
async function startProxy(t, target, { isBalancer = false } = {}) {
  const sockets = new Set();
  let isCut = false;
  const server = createServer((client) => {
    const upstream = connect(Number(target.split(':')[1]), '127.0.0.1');
    if (isBalancer) upstream.write(BALANCER_HEADER);
    for (const [from, to] of [
      [client, upstream],
      [upstream, client],
    ]) {
      sockets.add(from.setNoDelay(true));
      from.on('data', (data) => to.write(data));
      from.on('error', () => to.destroy());
      from.on('close', () => sockets.delete(from) && to.destroy());
      if (isCut) from.pause();
    }
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  t.after(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  const set = (cut) => {
    isCut = cut;
    for (const socket of sockets) socket[cut ? 'pause' : 'resume']();
  };
  return {
    host: `127.0.0.1:${server.address().port}`,
    cut: () => set(true),
    heal: () => set(false),
  };
}

module.exports = { startProxy };
