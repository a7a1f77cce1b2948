import type { Sequence } from '../model/sequence';
import { getOrCreate } from '../support/batches';

/** Gives what a client's sequences share in this process. `useDb` makes many connections of one client. */
export function perClient<State>(
  create: (sequence: Sequence) => State,
): (sequence: Sequence) => State {
  const states = new WeakMap<object, State>();
  return (sequence) => {
    const { connection } = sequence;
    const client = connection.getClient() ?? connection;
    return states.get(client) ?? getOrCreate(states, client, () => create(sequence));
  };
}
