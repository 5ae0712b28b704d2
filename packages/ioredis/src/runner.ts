import type { Cluster, Command, Redis } from 'ioredis';
import { scriptArguments, type Driver } from 'redlatch';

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

/**
 * The client may come from another copy of ioredis than an import here would, and their commands do not mix.
 * So let it build one, for a stand-in that sends nothing.
 */
function commandClassOf(client: Redis | Cluster): typeof Command {
  const standIn = { options: {}, sendCommand: (command: Command) => command.constructor };
  const { ping } = client as unknown as { ping: (this: typeof standIn) => typeof Command };
  return ping.call(standIn);
}
