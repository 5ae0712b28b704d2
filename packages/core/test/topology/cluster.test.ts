import { startCluster, waitFor } from '@redlatch/testing';
import { handOver, holdAgainstRival, openParties, PATIENT, renewed } from './parties';

const NAMES = ['plain', '{tag}own', '{}', '{}{late}', 'a}b{', '{open', '{{nested}}', 'a b:*?[x]\\', '鍵🔒\n'];
const KINDS = {
  lock: (locks, name) => locks.getLock(name),
  fair: (locks, name) => locks.getFairLock(name),
  write: (locks, name) => locks.getReadWriteLock(name).writeLock(),
  semaphore: (locks, name) => locks.getSemaphore(name, { permits: 1 }),
  multi: (locks, name) => locks.getMultiLock([name, `${name} too`]),
  striped: (locks, name) => locks.getStripedLock(name, { stripes: 4 }).for('key'),
  simple: (locks, name) => locks.getSimpleLock(name),
  redisson: (locks, name) => locks.getRedissonLock(name),
};

describe.each([0, 1])('a Cluster with %i replicas for each primary', (replicas) => {
  let cluster;
  beforeAll(async () => (cluster = await startCluster({ replicas })));
  afterAll(() => cluster.stop());
  const open = (options?) => openParties('cluster', cluster.servers, options);
  const primaries = () => cluster.servers.slice(0, 3);
  const primaryOf = async (key) => cluster.primaryOf(await cluster.slotOf(key));

  async function moveSlotOf(key, options?) {
    const source = await primaryOf(key);
    await cluster.moveSlot(
      await cluster.slotOf(key),
      primaries().find((other) => other !== source),
      options,
    );
  }

  test.each(Object.keys(KINDS))('the %s kind excludes and hands over, whatever the name', async (kind) => {
    await using parties = await open();
    await parties.each(({ locks, rival, prefix }) =>
      Promise.all(
        // The last two kinds live outside the prefix.
        NAMES.map((name) => name + prefix).map(async (name) => {
          const hold = await KINDS[kind](locks, name).lock(PATIENT);
          expect(await KINDS[kind](rival, name).tryLock()).toBeNull();
          const next = KINDS[kind](rival, name).lock(PATIENT);
          await hold.unlock();
          await (await next).unlock();
          expect(await KINDS[kind](locks, name).isLocked()).toBe(false);
        }),
      ),
    );
  });

  test('read locks are shared, latches open and list() sees every shard, under a key prefix', async () => {
    await using parties = await open({ driver: { keyPrefix: 'app:' } });
    await parties.each(async ({ locks, rival }) => {
      for (const name of NAMES) {
        await locks.getReadWriteLock(name).readLock().lock(PATIENT);
        await rival.getReadWriteLock(name).readLock().lock(PATIENT);
      }
      const held = await locks.list();
      expect(held.map(({ name, holders }) => [name, holders.length]).sort()).toEqual(
        NAMES.map((name) => [name, 2]).sort(),
      );
      for (const name of NAMES.map((name) => `${name} latch`)) {
        await locks.getCountDownLatch(name).trySetCount(1);
        const opened = rival.getCountDownLatch(name).wait(PATIENT);
        expect(await locks.getCountDownLatch(name).countDown()).toBe(0);
        await opened;
      }
    });
  });

  test('multi-locks across shards exclude each other in either order', async () => {
    const names = ['{a}', '{b}', '{c}'];
    expect(new Set(await Promise.all(names.map(primaryOf))).size).toBe(3);
    await using parties = await open();
    await parties.each(async ({ locks, rival }) => {
      const log = [];
      const work = async (client, order) => {
        for (let round = 0; round < 10; round++) {
          await client.getMultiLock(order).withLock(async () => {
            log.push('in');
            expect(await client.list()).toHaveLength(3);
            log.push('out');
          }, PATIENT);
        }
      };
      await Promise.all([work(locks, names), work(rival, names.toReversed())]);
      expect(log.join()).toBe(Array(20).fill('in,out').join());
    });
  });

  test('holds in many slots outlive their first lease, through a script flush', async () => {
    await using parties = await open({ watchdogMs: 3000 });
    const names = Array.from({ length: 60 }, (_, index) => (index % 2 ? `name ${index}` : `{${index}}`));
    await parties.each(async (party) => {
      party.holds = await Promise.all(names.map((name) => party.locks.getLock(name).lock(PATIENT)));
    });
    await Promise.all(cluster.servers.map((server) => server.command('SCRIPT', 'FLUSH')));
    await parties.each(async ({ holds, rival }) => {
      for (let renewals = 0; renewals < 4; renewals++) await renewed(holds.at(-1));
      expect(holds.filter(({ signal }) => signal.aborted)).toEqual([]);
      expect(await rival.list()).toHaveLength(names.length);
      await Promise.all(holds.map((hold) => hold.unlock()));
    });
  });

  test('a hold and its waiter survive the move of their slot', async () => {
    await using parties = await open({ watchdogMs: 3000 });
    await parties.each((party) => holdAgainstRival(party, '{moved}'));
    await moveSlotOf('{moved}');
    await parties.each(async (party) => {
      await renewed(party.hold);
      await handOver(party);
    });
  });

  test('a slot held in mid-migration renews and releases, and grants by the time it has moved', async () => {
    await using parties = await open({ watchdogMs: 6000 });
    await parties.each(async (party) => {
      party.released = await party.locks.getLock('{stuck}released').lock(PATIENT);
      await holdAgainstRival(party, '{stuck}held');
    });
    await moveSlotOf('{stuck}', {
      during: () =>
        parties.each(async (party) => {
          party.fresh = party.rival.getLock('{stuck}fresh').lock(PATIENT);
          party.fresh.catch(() => {});
          await party.released.unlock();
          expect(await party.rival.getLock('{stuck}released').isLocked()).toBe(false);
          // Longer than a lease, and than a waiter may stay silent.
          for (let renewals = 0; renewals < 4; renewals++) await renewed(party.hold);
          expect((await party.locks.inspect('{stuck}held')).waiterCount).toBe(1);
        }),
    });
    await parties.each(async (party) => {
      await (await party.fresh).unlock();
      await handOver(party);
    });
  });

  test('a counter stays exact and tokens rise while its slot keeps moving', async () => {
    await using parties = await open();
    let moving = true;
    const working = parties.each(async ({ locks, rival }) => {
      let [counter, rounds, token] = [0, 0, 0];
      const work = async (client) => {
        do {
          await client.getLock('{restless}').withLock(async ({ fencingToken }) => {
            expect(fencingToken).toBeGreaterThan(token);
            token = fencingToken;
            const read = counter;
            await new Promise((resolve) => setTimeout(resolve, 5));
            counter = read + 1;
          }, PATIENT);
          rounds++;
        } while (moving);
      };
      await Promise.all([work(locks), work(rival)]);
      expect(counter).toBe(rounds);
    });
    const reshard = async () => {
      for (let moves = 0; moves < 4; moves++) await moveSlotOf('{restless}');
    };
    await Promise.all([working, reshard().finally(() => (moving = false))]);
  });

  test('a stalled shard delays no other', async () => {
    await using parties = await open();
    const stalled = await primaryOf('{a}');
    await parties.each(({ locks }) => locks.getLock('{a}').withLock(() => {}, PATIENT));
    await stalled.command('CLIENT', 'PAUSE', '50000', 'WRITE');
    try {
      await parties.each(async (party) => {
        party.delayed = party.locks.getLock('{a}').lock(PATIENT);
        party.delayed.catch(() => {});
        for (const name of ['{b}', '{c}']) await party.locks.getLock(name).withLock(() => {}, PATIENT);
        expect(await Promise.race([party.delayed, 'pending'])).toBe('pending');
      });
    } finally {
      await stalled.command('CLIENT', 'UNPAUSE');
    }
    await parties.each(async ({ delayed }) => (await delayed).unlock());
  });

  test('CLUSTERDOWN is ridden out by holders and waiters', async () => {
    await using parties = await open();
    await parties.each((party) => holdAgainstRival(party, '{a}'));
    const [primary, slot] = [await primaryOf('{a}'), `${await cluster.slotOf('{a}')}`];
    await primary.command('CLUSTER', 'DELSLOTS', slot);
    await parties.each(async (party) => {
      party.fresh = party.locks.getLock('{a}fresh').lock(PATIENT);
      party.fresh.catch(() => {});
      await expect(party.locks.getLock('{a}once').tryLock()).rejects.toMatchObject({
        code: 'LOCK_UNAVAILABLE',
      });
    });
    expect(await primary.command('CLUSTER', 'INFO')).toContain('cluster_state:fail');
    await primary.command('CLUSTER', 'ADDSLOTS', slot);
    await waitFor(() => primary.command('EXISTS', '{a}').then(() => true));
    await parties.each(async (party) => {
      await (await party.fresh).unlock();
      await handOver(party);
    });
  });
});
