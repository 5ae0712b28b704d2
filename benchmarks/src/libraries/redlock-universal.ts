import { createLock, createRedlock, IoredisAdapter } from 'redlock-universal';
import { connect, LEASE_MS, type Library, pipeliningAndRetries } from '../library.js';

export default {
  role: 'peer',
  package: 'redlock-universal',
  topologies: ['standalone', 'cluster', 'redlock'],
  kinds: ['lock'],
  settings: pipeliningAndRetries,
  async open(job) {
    const clients = await connect(job);
    const adapter = new IoredisAdapter(clients[0]);
    const adapters = clients.map((client) => new IoredisAdapter(client));
    const retryAttempts = Number.MAX_SAFE_INTEGER;
    const retryDelay = job.settings.retryMs ?? 10;
    return {
      async run(key, body) {
        const lock =
          job.workload.topology === 'redlock'
            ? createRedlock({ adapters, key, ttl: LEASE_MS, retryAttempts, retryDelay })
            : createLock({ adapter, key, ttl: LEASE_MS, retryAttempts, retryDelay, performance: 'lean' });
        const handle = await lock.acquire();
        await body();
        await lock.release(handle);
      },
    };
  },
} satisfies Library;
