import { nodeRedisAdapter } from '@redlatch/node-redis';
import * as redis6 from 'redis';
import * as redis5 from 'redis5';

export const versions = [
  ['node-redis 5', redis5],
  ['node-redis 6', redis6],
];

export async function connectNodeRedis(redis, kind, target, options = {}) {
  const { nodes, sentinelName, username, password, database } = target;
  const login = { username, password, database };
  const client = {
    standalone: () => redis.createClient({ socket: nodes[0], ...login, ...options }),
    pool: () => redis.createClientPool({ socket: nodes[0], ...login, ...options }),
    sentinel: () =>
      redis.createSentinel({
        name: sentinelName,
        sentinelRootNodes: nodes,
        nodeClientOptions: login,
        ...options,
      }),
    cluster: () =>
      redis.createCluster({ rootNodes: nodes.map((socket) => ({ socket })), defaults: login, ...options }),
  }[kind]();
  await client.on('error', () => {}).connect();
  return { client, adapter: nodeRedisAdapter(client), close: () => client.isOpen && client.destroy() };
}
