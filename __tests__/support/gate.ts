// A proxy on loopback between one client and the test's server, which can stop the client's nth command.
import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import mongoose from 'mongoose';
import { db, URI } from './database';

const HOUSEKEEPING = /^(hello|ismaster|ping|endSessions|killSessions|abortTransaction)$/i;
const OP_MSG = 2013;

/** The command in a message of the wire protocol, unless the driver sends it on its own account. */
function commandIn(message) {
  if (message.readInt32LE(12) !== OP_MSG) return undefined;
  const body = mongoose.mongo.BSON.deserialize(message.subarray(21, 21 + message.readInt32LE(21)));
  const [[name, target]] = Object.entries(body);
  return HOUSEKEEPING.test(name) ? undefined : { name, target, body };
}

export async function openGate(more = {}) {
  const sockets = new Set<Socket>();
  /** `onCommand` may delay the command. If it gives 'lose the reply', the server runs it and the client hears nothing. With 'drop it', it never arrives. */
  const gate = { onCommand: undefined, connection: undefined, close };
  const server = createServer((client) => {
    const upstream = connect(Number(/:(\d+)\//.exec(URI)[1]), '127.0.0.1');
    let [buffer, losesReply] = [Buffer.alloc(0), false];
    for (const [from, to] of [
      [client, upstream],
      [upstream, client],
    ]) {
      sockets.add(from.setNoDelay(true));
      from.on('error', () => to.destroy()).on('close', () => to.destroy());
    }
    upstream.on('data', (data) => (losesReply ? client.destroy() : client.write(data)));
    client.on('data', async (data) => {
      buffer = Buffer.concat([buffer, data]);
      if (buffer.length < 4 || buffer.length < buffer.readInt32LE(0)) return;
      const message = buffer;
      buffer = Buffer.alloc(0);
      const command = commandIn(message);
      const fate = await (command && gate.onCommand?.(command));
      losesReply = fate === 'lose the reply';
      if (fate === 'drop it') client.destroy();
      else upstream.write(message);
    });
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const options = {
    dbName: db.name,
    appName: db.name,
    directConnection: true,
    minHeartbeatFrequencyMS: 10,
    ...more,
  };
  gate.connection = await mongoose
    .createConnection(`mongodb://127.0.0.1:${Object(server.address()).port}`, options)
    .asPromise();

  async function close() {
    await gate.connection.destroy();
    for (const socket of sockets) socket.destroy();
    server.close();
  }
  return gate;
}
