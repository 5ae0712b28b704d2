import type { Cluster, Redis } from 'ioredis';
import { scriptArguments, type Driver } from 'redlatch';
import { commandClassOf } from './internals.js';

/**
 * Hands the client a finished command. `client.evalsha()` would flatten and walk the arguments again, and with
 * auto-pipelining would wait a tick to batch what is a batch already.
 */
export function scriptRunner(client: Redis | Cluster, keyPrefix: string): Driver['run'] {
  const ClientCommand = commandClassOf(client);
  const options = { replyEncoding: 'utf8' } as const;
  return (call) => {
    const command = new ClientCommand(call.command === 'EVAL' ? 'eval' : 'evalsha', [], options);
    command.args = scriptArguments([], call, keyPrefix);
    client.sendCommand(command);
    return command.promise as Promise<string>;
  };
}
