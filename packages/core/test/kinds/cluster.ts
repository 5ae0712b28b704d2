import { ioredisAdapter } from '@redlatch/ioredis';
import { nodeRedisAdapter } from '@redlatch/node-redis';
import type { RedisServer } from '@redlatch/testing';
import { Cluster } from 'ioredis';
import { createCluster } from 'redis';
import { createLockClient, type LockClient, type RedisAdapter } from 'redlatch';
import type { Scope } from '../support/index.js';

async function connect(scope: Scope, [{ host, port, url }]: RedisServer[]): Promise<RedisAdapter> {
  if (scope.driver === 'ioredis') {
    const cluster = new Cluster([{ host, port }], { lazyConnect: true });
    scope.defer(() => cluster.disconnect());
    await cluster.connect();
    return ioredisAdapter(cluster);
  }
  const cluster = createCluster({ rootNodes: [{ url }] });
  scope.defer(() => cluster.destroy());
  await cluster.connect();
  return nodeRedisAdapter(cluster);
}

export async function clusterClient(
  scope: Scope,
  servers: RedisServer[],
  watchdogMs?: number,
): Promise<LockClient> {
  const locks = createLockClient({ redis: await connect(scope, servers), prefix: scope.prefix, watchdogMs });
  scope.defer(() => locks.close());
  return locks;
}
