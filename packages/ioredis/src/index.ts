import type { Cluster, Redis } from 'ioredis';
import { createAdapter, LockConfigError, type RedisAdapter } from 'redlatch';
import { clusterDriver, serverDriver } from './drivers.js';

/** A `Redis` or `Cluster`, described by shape so that any installed copy of ioredis 5 or 6 fits. */
export interface IoredisClient {
  readonly status: string;
  readonly isCluster: boolean;
  readonly options: object;
  duplicate(...args: never[]): unknown;
}

/** Lets Redlatch use an ioredis client: standalone, Sentinel or Cluster. The client stays yours to close. */
export function ioredisAdapter(client: IoredisClient): RedisAdapter {
  assertIoredis(client);
  return createAdapter(client.isCluster ? clusterDriver(client as Cluster) : serverDriver(client as Redis));
}

function assertIoredis(value: unknown): void {
  const client = Object(value) as Record<string, unknown>;
  if (typeof client.status === 'string' && typeof client.duplicate === 'function' && client.options) return;
  let fix = 'Pass it `new Redis(...)` or `new Cluster(...)`.';
  if (typeof client.isOpen === 'boolean') {
    fix = 'This is a node-redis client: use nodeRedisAdapter() from @redlatch/node-redis.';
  } else if (typeof client.openSubscriber === 'function') {
    fix = 'This is an adapter already: use it as it is.';
  } else if (typeof client.then === 'function') {
    fix = 'This is a promise: await it first.';
  }
  throw new LockConfigError(`ioredisAdapter() needs an ioredis client. ${fix}`);
}
