import type { EventEmitter } from 'node:events';
import type * as Adapter from '@redlatch/node-redis';
import { createClient, createCluster, createSentinel } from 'redis';
import { RECONNECT_MS, serverNameOf, type Connection, type Target } from './driver.js';

export function open(target: Target, { nodeRedisAdapter }: typeof Adapter): Connection {
  const { host, port, username, password, database, tls } = target.endpoints[0];
  const nodes = target.endpoints.map((node) => ({ host: node.host, port: node.port }));
  const transport = tls ? { tls, servername: serverNameOf(target) } : {};
  let connected = false;
  // Retrying from the start would never get past a seed node that is down.
  const socket = { ...transport, reconnectStrategy: () => connected && RECONNECT_MS };

  const connector = (client: EventEmitter & { connect(): Promise<unknown> }) => async () => {
    let cause: unknown;
    client.on('error', (error: unknown) => (cause = error));
    await client.connect().catch((error: unknown) => {
      throw cause ?? error;
    });
    connected = true;
  };

  switch (target.topology) {
    case 'standalone': {
      const client = createClient({ username, password, database, socket: { ...socket, host, port } });
      const adapter = nodeRedisAdapter(client);
      return {
        adapter,
        connect: connector(client),
        primaries: () => [{ address: adapter.address, command: (...args) => client.sendCommand(args) }],
      };
    }
    case 'cluster': {
      const cluster = createCluster({
        rootNodes: nodes.map((node) => ({ socket: node })),
        defaults: { username, password, socket },
      });
      return {
        adapter: nodeRedisAdapter(cluster),
        connect: connector(cluster),
        primaries: () =>
          cluster.masters.map((node) => ({
            address: node.address,
            command: async (...args) => (await cluster.nodeClient(node)).sendCommand(args),
          })),
      };
    }
    case 'sentinel': {
      const sentinel = createSentinel({
        name: target.name,
        sentinelRootNodes: nodes,
        nodeClientOptions: { username, password, database, socket: transport },
        sentinelClientOptions: { password: target.sentinelPassword, socket: transport },
      });
      const adapter = nodeRedisAdapter(sentinel);
      return {
        adapter,
        connect: connector(sentinel),
        primaries: () => [
          { address: adapter.address, command: (...args) => sentinel.sendCommand(false, args) },
        ],
      };
    }
  }
}
