import { Mutex, RedlockMutex, Semaphore } from 'redis-semaphore';
import { connect, LEASE_MS, type Library, pipeliningAndRetries } from '../library.js';

export default {
  role: 'peer',
  package: 'redis-semaphore',
  topologies: ['standalone', 'cluster', 'redlock'],
  kinds: ['lock', 'semaphore'],
  accepts: ({ type }) => type === 'cycles' || type === 'held',
  settings: pipeliningAndRetries,
  async open(job) {
    const clients = await connect(job);
    const { topology, kind, permits, leaseMs = LEASE_MS } = job.workload;
    const options = {
      lockTimeout: leaseMs,
      refreshInterval: leaseMs / 3,
      acquireTimeout: Infinity,
      retryInterval: job.settings.retryMs,
      // The default throws from a timer. Losses are counted through isAcquired.
      onLockLost: () => undefined,
    };
    function create(name: string) {
      if (topology === 'redlock') return new RedlockMutex(clients, name, options);
      if (kind === 'semaphore') return new Semaphore(clients[0], name, permits, options);
      return new Mutex(clients[0], name, options);
    }
    return {
      async run(name, body) {
        const lock = create(name);
        await lock.acquire();
        await body();
        await lock.release();
      },
      async hold(name) {
        const lock = create(name);
        await lock.acquire();
        return lock;
      },
    };
  },
} satisfies Library;
