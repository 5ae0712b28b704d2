import type { Redis } from 'ioredis';
import { connect, LEASE_MS, type Library, pipeliningAndRetries } from './library.js';

export type RedlockClass = new (
  clients: Redis[],
  retries: { retryCount: number; retryDelay: number; retryJitter: number },
) => {
  acquire(names: string[], leaseMs: number): PromiseLike<{ release(): unknown } | { unlock(): unknown }>;
};

/** redlock and its forks differ only in the name of the method that releases. */
export function redlockFamily(packageName: string, Redlock: RedlockClass): Library {
  return {
    role: 'peer',
    package: packageName,
    topologies: ['standalone', 'cluster', 'redlock'],
    kinds: ['lock'],
    settings: pipeliningAndRetries,
    async open(job) {
      const { retryMs = 10 } = job.settings;
      const redlock = new Redlock(await connect(job), {
        retryCount: -1,
        retryDelay: retryMs,
        retryJitter: retryMs / 2,
      });
      return {
        async run(name, body) {
          const lock = await redlock.acquire([name], LEASE_MS);
          await body();
          await ('release' in lock ? lock.release() : lock.unlock());
        },
      };
    },
  };
}
