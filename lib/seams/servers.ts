/** Reads what the driver already knows about a connection's servers, without sending a command. */
import type { Connection, mongo } from 'mongoose';
import { untyped, type Untyped } from './types';

export interface Server {
  readonly kind: 'standalone' | 'replica set' | 'sharded';
  /** The server's protocol version, which tells its release. */
  readonly maxWireVersion: number;
}

/**
 * Returns what kind of server the connection has. It is undefined before the driver has connected,
 * and while the only server is down.
 */
export function knownServer(connection: Connection): Server | undefined {
  const topology: mongo.TopologyDescription | undefined = (connection.getClient() as Untyped)
    ?.topology?.description;
  if (!topology || topology.type === 'Unknown') return undefined;
  const [server] = topology.servers.values();
  if (!server || (topology.type === 'Single' && server.type === 'Unknown')) return undefined;
  const { maxWireVersion } = server;
  if (server.type === 'Standalone') return { kind: 'standalone', maxWireVersion };
  // Only a mongos can stand behind a load balancer.
  const isSharded = topology.type === 'Sharded' || ['Mongos', 'LoadBalancer'].includes(server.type);
  return { kind: isSharded ? 'sharded' : 'replica set', maxWireVersion };
}

/**
 * Whether Mongoose held a call back for `bufferTimeoutMS`, and no connection came. That error has
 * no code, so only its message tells.
 */
export function gaveUpBuffering(error: unknown): boolean {
  return /buffering timed out/.test(Object(error).message);
}

function serversOf(connection: Connection): Untyped[] | undefined {
  const servers = untyped(connection.getClient())?.topology?.s?.servers;
  return servers && [...servers.values()];
}

// The next two functions only choose the words of an error message. So if the driver's private
// state can't be read, they answer that all is well.

export function hasWritableServer(connection: Connection): boolean {
  return serversOf(connection)?.some(({ description }) => description?.isWritable) ?? true;
}

export function isPoolFull(connection: Connection): boolean {
  return serversOf(connection)?.some(({ pool }) => pool?.waitQueueSize > 0) ?? false;
}

/**
 * Returns the connection that owns the client: the one that `useDb` was first called on, or else
 * this connection itself.
 */
export function parentOf(connection: Connection): Connection {
  const { _parent } = untyped(connection);
  return _parent ? parentOf(_parent) : connection;
}
