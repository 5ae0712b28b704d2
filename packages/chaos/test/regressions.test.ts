import { startSentinel } from '@redlatch/testing';
import { createLockClient, LockUnavailableError } from 'redlatch';
import { connect } from '../src/worker/connect.js';

// To the client this looks like a lagging Sentinel that names the old primary just after it has restarted.
test.concurrent.each(['ioredis', 'node-redis'])(
  'a primary that restarts empty under Sentinel does not grant alone (%s)',
  async (adapter) => {
    const set = await startSentinel({ replicas: 1, sentinels: 1 });
    const [primary, replica] = set.servers;
    // However long the restart takes, the Sentinel goes on naming this primary.
    await set.sentinels[0].command('SENTINEL', 'SET', set.name, 'down-after-milliseconds', '30000');
    const addresses = set.sentinels.map(({ host, port }) => ({ host, port }));
    const [connection] = await connect({ adapter, routes: {}, sentinel: { name: set.name, addresses } });
    const locks = createLockClient({ redis: connection.adapter });
    try {
      await locks.getLock('before').withLock(() => {});
      await replica.kill();
      await primary.restart();
      const attempt = locks.getLock('after').lock({ waitMs: 3000 });
      await expect(attempt).rejects.toThrow(LockUnavailableError);
      await expect(attempt).rejects.toThrow(/replica/);

      await replica.restart();
      expect(await locks.getLock('after').withLock(() => 'granted', { waitMs: 30_000 })).toBe('granted');
    } finally {
      await locks.close();
      await connection.close();
      await set.stop();
    }
  },
);
