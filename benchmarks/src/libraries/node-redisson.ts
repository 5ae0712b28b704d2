import { Redisson } from 'node-redisson';
import { type Library, pipelining } from '../library.js';

export default {
  role: 'peer',
  package: 'node-redisson',
  topologies: ['standalone', 'cluster'],
  kinds: ['lock'],
  settings: pipelining,
  async open({ servers, settings, workload }) {
    const options = { enableAutoPipelining: settings.autoPipelining };
    const redisson = new Redisson({
      redis:
        workload.topology === 'cluster'
          ? { clusters: servers, options }
          : { options: { ...servers[0], ...options } },
    });
    await redisson.redis.ping();
    return {
      async run(name, body) {
        const lock = redisson.getLock(name);
        await lock.lock();
        await body();
        await lock.unlock();
      },
    };
  },
} satisfies Library;
