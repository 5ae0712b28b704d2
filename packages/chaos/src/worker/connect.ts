import type { RedisAdapter } from 'redlatch';
import type { WorkerPlan } from '../plan.js';

export interface Connection {
  adapter: RedisAdapter;
  close(): unknown;
}

const RECONNECT_MS = 50;
const reconnect = (): number => RECONNECT_MS;
/** Connection errors are what the faults are for. */
const ignore = (): void => {};

/** One connection, or one for each Redlock node. Only the library in use is loaded, to start workers quickly. */
export function connect(plan: WorkerPlan): Promise<Connection[]> {
  return plan.adapter === 'ioredis' ? connectIoredis(plan) : connectNodeRedis(plan);
}

async function connectIoredis({ topology, routes, sentinel }: WorkerPlan): Promise<Connection[]> {
  const { Cluster, Redis } = await import('ioredis');
  const { ioredisAdapter } = await import('@redlatch/ioredis');
  const proxies = Object.values(routes);
  const clients = sentinel
    ? [
        new Redis({
          name: sentinel.name,
          sentinels: sentinel.addresses,
          natMap: routes,
          retryStrategy: reconnect,
        }),
      ]
    : topology === 'cluster'
      ? [new Cluster(proxies, { natMap: routes, clusterRetryStrategy: reconnect })]
      : proxies.map((proxy) => new Redis({ ...proxy, retryStrategy: reconnect }));
  return clients.map((client) => {
    client.on('error', ignore);
    return { adapter: ioredisAdapter(client), close: () => client.disconnect() };
  });
}

async function connectNodeRedis({ topology, routes, sentinel }: WorkerPlan): Promise<Connection[]> {
  const { createClient, createCluster, createSentinel } = await import('redis');
  const { nodeRedisAdapter } = await import('@redlatch/node-redis');
  const proxies = Object.values(routes);
  const socket = { reconnectStrategy: reconnect };
  const clients = sentinel
    ? [createSentinel({ name: sentinel.name, sentinelRootNodes: sentinel.addresses, nodeAddressMap: routes })]
    : topology === 'cluster'
      ? [
          createCluster({
            rootNodes: proxies.map((proxy) => ({ socket: proxy })),
            nodeAddressMap: routes,
            defaults: { socket },
          }),
        ]
      : proxies.map((proxy) => createClient({ socket: { ...proxy, ...socket } }));
  return Promise.all(
    clients.map(async (client) => {
      client.on('error', ignore);
      await client.connect();
      return { adapter: nodeRedisAdapter(client), close: () => client.destroy() };
    }),
  );
}
