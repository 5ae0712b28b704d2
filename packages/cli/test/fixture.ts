import { ioredisAdapter } from '@redlatch/ioredis';
import { startRedis, type RedisServer } from '@redlatch/testing';
import { Redis } from 'ioredis';
import { createLockClient, type LockClient } from 'redlatch';
import { redlatch, stopProcesses } from './processes';

/** One server for the file, a lock client on it for each test, and the CLI pointed at it. */
export function useServer() {
  let redis: Redis;
  const fixture = {
    server: undefined as unknown as RedisServer,
    locks: undefined as unknown as LockClient,
    cli: (...args: string[]) => redlatch(args, { REDIS_URL: fixture.server.url }),
  };
  beforeAll(async () => {
    fixture.server = await startRedis();
    redis = new Redis(fixture.server.url);
  });
  beforeEach(() => {
    fixture.locks = createLockClient({ redis: ioredisAdapter(redis) });
  });
  afterEach(async () => {
    await stopProcesses();
    await fixture.locks.close();
    await redis.flushall();
  });
  afterAll(async () => {
    redis.disconnect();
    await fixture.server.stop();
  });
  return fixture;
}
