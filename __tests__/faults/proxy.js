// A TCP proxy on loopback, which can hold back all traffic as a network partition does.
const { once } = require('node:events');
const { connect, createServer } = require('node:net');

async function startProxy(t, target) {
  const sockets = new Set();
  let isCut = false;
  const server = createServer((client) => {
    const upstream = connect(Number(target.split(':')[1]), '127.0.0.1');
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
