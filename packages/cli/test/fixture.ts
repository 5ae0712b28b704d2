import { ioredisAdapter } from '@redlatch/ioredis';
import { startRedis } from '@redlatch/testing';
import { Redis } from 'ioredis';
import { createLockClient } from 'redlatch';
import { inProcess } from './in-process';
import { redlatch, stopProcesses } from './processes';

afterEach(stopProcesses);
// Concurrent tests have no `afterEach`.
afterAll(stopProcesses);

export type Site = Awaited<ReturnType<typeof openSite>>;

/** A server, a lock client on it, and the CLI pointed at it: as a process (`cli`) or in this one (`ask`). */
export async function openSite() {
  const server = await startRedis({ args: ['--appendonly', 'no'] });
  const redis = new Redis(server.url);
  const locks = createLockClient({ redis: ioredisAdapter(redis) });
  const env = { REDIS_URL: server.url };
  return {
    server,
    locks,
    cli: (...args: string[]) => redlatch(args, env),
    ask: (...args: string[]) => inProcess(args, env),
    async [Symbol.asyncDispose]() {
      await locks.close();
      redis.disconnect();
      await server.stop();
    },
  };
}

/** A new site for each test that is not concurrent. */
export function useSite(): Site {
  const site = {} as Site;
  beforeEach(async () => void Object.assign(site, await openSite()));
  afterEach(() => site[Symbol.asyncDispose]());
  return site;
}
