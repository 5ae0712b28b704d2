import { LockFactory } from '@verrou/core';
import { RedisStore } from '@verrou/core/drivers/redis';
import { connect, LEASE_MS, type Library, pipeliningAndRetries } from '../library.js';

export default {
  role: 'peer',
  package: '@verrou/core',
  topologies: ['standalone', 'cluster'],
  kinds: ['lock'],
  settings: pipeliningAndRetries,
  async open(job) {
    const [connection] = await connect(job);
    const factory = new LockFactory(new RedisStore({ connection }), {
      retry: { delay: job.settings.retryMs },
    });
    return {
      async run(name, body) {
        const lock = factory.createLock(name, LEASE_MS);
        await lock.acquire();
        await body();
        await lock.release();
      },
    };
  },
} satisfies Library;
