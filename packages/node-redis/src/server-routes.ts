import {
  describe,
  PLAIN_REPLY,
  UNTIMED,
  untimedFor,
  type Client,
  type Pool,
  type Sentinel,
} from './clients.js';
import { dial } from './dial.js';
import { commandOptionsOf, primaryClientOf } from './internals.js';
import { remembered, type Route } from './route.js';

let unnamedClients = 0;

export function clientRoute(client: Client): Route {
  const untimed = untimedFor(commandOptionsOf(client));
  // Only the server knows which database select() chose. One that will not say leaves the configured one.
  const database = remembered(async () => {
    const info = await client.sendCommand(['CLIENT', 'INFO'], PLAIN_REPLY).catch((error: unknown) => {
      if (!client.isReady) throw error;
    });
    const selected = / db=(\d+)/.exec(String(info))?.[1];
    return selected === undefined ? undefined : Number(selected);
  });
  let hasAsked = false;
  return {
    topology: 'standalone',
    address: () => describe(client.options?.socket),
    send(command) {
      // Asked early, because a connection that has to be bypassed can no longer say.
      if (!hasAsked && client.isReady) {
        hasAsked = true;
        database().catch(() => (hasAsked = false));
      }
      return client.sendCommand(command, client.isReady ? untimed : PLAIN_REPLY);
    },
    dial: async (request) =>
      dial(client, request, request.purpose === 'commands' ? { database: await database() } : {}),
  };
}

export function poolRoute(pool: Pool): Route {
  // A pool hides its options, but each of its clients has them.
  let address = `node-redis pool ${++unnamedClients}`;
  const member = remembered(() =>
    pool.execute((client) => {
      address = describe(client.options?.socket);
      return client;
    }),
  );
  return {
    topology: 'standalone',
    address() {
      // With an idle client, the task runs before execute() returns.
      if (pool.isOpen && pool.idleClients > 0) member().catch(() => undefined);
      return address;
    },
    send: (command) => pool.sendCommand(command, PLAIN_REPLY),
    dial: async (request) => dial(await member(), request),
  };
}

export function sentinelRoute(sentinel: Sentinel): Route {
  const unnamed = `node-redis sentinel ${++unnamedClients}`;
  const member = remembered(primaryClientOf(sentinel));
  return {
    topology: 'sentinel',
    address() {
      const primary = sentinel.getMasterNode();
      return primary ? describe(primary) : unnamed;
    },
    send: (command) => sentinel.sendCommand(false, command, UNTIMED),
    async dial(request) {
      const template = await member();
      // The client listens to the sentinels, so this follows a failover even if the old primary is silent.
      const node = sentinel.getMasterNode();
      if (!node) throw new Error('The Sentinel client is not connected to a primary');
      return dial(template, request, { node });
    },
  };
}
