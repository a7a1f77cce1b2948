import type { Connection, mongo } from 'mongoose';
import { untyped, type Untyped } from './types';

export interface Server {
  readonly kind: 'standalone' | 'replica set' | 'sharded';
  readonly maxWireVersion: number;
}

/** What the driver knows of the server: nothing before it connects, or while a lone one is down. */
export function knownServer(connection: Connection): Server | undefined {
  const topology: mongo.TopologyDescription | undefined = (connection.getClient() as Untyped)
    ?.topology?.description;
  if (!topology || topology.type === 'Unknown') return undefined;
  const [server] = topology.servers.values();
  if (!server || (topology.type === 'Single' && server.type === 'Unknown')) return undefined;
  // Only a mongos can stand behind a load balancer.
  const isSharded = topology.type === 'Sharded' || ['Mongos', 'LoadBalancer'].includes(server.type);
  const kind = server.type === 'Standalone' ? 'standalone' : isSharded ? 'sharded' : 'replica set';
  return { kind, maxWireVersion: server.maxWireVersion };
}

/** Mongoose has no code for a call that it held back in vain, until `bufferTimeoutMS`. */
export function gaveUpBuffering(error: unknown): boolean {
  return /buffering timed out/.test(Object(error).message);
}

function serversOf(connection: Connection): Untyped[] | undefined {
  const servers = untyped(connection.getClient())?.topology?.s?.servers;
  return servers && [...servers.values()];
}

// These two only choose the words of an error, so a driver that doesn't tell is taken to be well.

export function hasWritableServer(connection: Connection): boolean {
  return serversOf(connection)?.some(({ description }) => description?.isWritable) ?? true;
}

export function isPoolFull(connection: Connection): boolean {
  return serversOf(connection)?.some(({ pool }) => pool?.waitQueueSize > 0) ?? false;
}

/** The connection that `useDb` made this one from, which has the client. Otherwise itself. */
export function parentOf(connection: Connection): Connection {
  const { _parent } = untyped(connection);
  return _parent ? parentOf(_parent) : connection;
}
