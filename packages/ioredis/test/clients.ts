import { ioredisAdapter } from '@redlatch/ioredis';
import * as ioredis6 from 'ioredis';
import * as ioredis5 from 'ioredis5';

export const versions = [
  ['ioredis 5', ioredis5],
  ['ioredis 6', ioredis6],
];

export function connectIoredis({ Redis, Cluster }, topology, target, options = {}) {
  const { nodes, sentinelName, username, password, database } = target;
  const login = { username, password, db: database, ...options };
  const client = {
    standalone: () => new Redis({ ...nodes[0], ...login }),
    sentinel: () => new Redis({ sentinels: nodes, name: sentinelName, ...login }),
    cluster: () => new Cluster(nodes, { redisOptions: login }),
  }[topology]();
  client.on('error', () => {});
  return { client, adapter: ioredisAdapter(client), close: () => client.disconnect() };
}
