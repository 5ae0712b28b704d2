import { startCluster, waitFor } from '@redlatch/testing';
import { handOver, holdAgainstRival, openParties, PATIENT, renewed, SHORT_LEASE_MS } from './parties';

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

/** By the number of replicas for each primary. */
let clusters;
beforeAll(async () => {
  clusters = await Promise.all([0, 1].map((replicas) => startCluster({ replicas })));
  // No test here is about failover, so a node that stalls must not cause one.
  for (const server of clusters[1].servers)
    await server.command('CONFIG', 'SET', 'cluster-node-timeout', '15000');
});
afterAll(() => Promise.all(clusters.map((cluster) => cluster.stop())));

/** The tests of one `describe` run at once, on both Clusters. */
function onEach(title, body) {
  test.concurrent.each([0, 1])(`${title} (%i replicas)`, (replicas) => body(clusters[replicas]));
}

const open = (cluster, options?) => openParties('cluster', cluster.servers, options);
const primaryOf = async (cluster, key) => cluster.primaryOf(await cluster.slotOf(key));

async function moveSlotOf(cluster, key, options?) {
  const source = await primaryOf(cluster, key);
  const target = cluster.servers.slice(0, 3).find((other) => other !== source);
  await cluster.moveSlot(await cluster.slotOf(key), target, options);
}

describe.each([0, 1])('with %i replicas, whatever the name', (replicas) => {
  let parties;
  beforeAll(async () => (parties = await open(clusters[replicas])));
  afterAll(() => parties[Symbol.asyncDispose]());

  test.each(Object.keys(KINDS))('the %s kind excludes and hands over', async (kind) => {
    await parties.each(({ locks, rival, prefix }) =>
      Promise.all(
        // The last two kinds live outside the prefix.
        NAMES.map((name) => `${name}${prefix} ${kind}`).map(async (name) => {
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
});

describe('at rest', () => {
  onEach(
    'read locks are shared, latches open and list() sees every shard, under a key prefix',
    async (cluster) => {
      await using parties = await open(cluster, { driver: { keyPrefix: 'app:' } });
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
    },
  );

  onEach('multi-locks across shards exclude each other in either order', async (cluster) => {
    const names = ['{a}', '{b}', '{c}'];
    expect(new Set(await Promise.all(names.map((name) => primaryOf(cluster, name)))).size).toBe(3);
    await using parties = await open(cluster);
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
});

describe('while slots move and scripts are flushed', () => {
  onEach('holds in many slots outlive their first lease, through a script flush', async (cluster) => {
    await using parties = await open(cluster, { watchdogMs: SHORT_LEASE_MS });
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

  onEach('a hold and its waiter survive the move of their slot', async (cluster) => {
    await using parties = await open(cluster, { watchdogMs: SHORT_LEASE_MS });
    await parties.each((party) => holdAgainstRival(party, '{moved}'));
    await moveSlotOf(cluster, '{moved}');
    await parties.each(async (party) => {
      await renewed(party.hold);
      await handOver(party);
    });
  });
});

// Apart from the others, because the release needs new connections, and unlock() waits only 3 s for Redis.
describe('while a slot is migrating', () => {
  onEach(
    'a slot held in mid-migration renews and releases, and grants by the time it has moved',
    async (cluster) => {
      await using parties = await open(cluster, { watchdogMs: SHORT_LEASE_MS });
      await parties.each(async (party) => {
        party.released = await party.locks.getLock('{stuck}released').lock(PATIENT);
        await holdAgainstRival(party, '{stuck}held');
      });
      await moveSlotOf(cluster, '{stuck}', {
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
    },
  );
});

// Apart from the tests with short leases, because it keeps this process busy.
describe('under contention', () => {
  onEach('a counter stays exact and tokens rise while its slot keeps moving', async (cluster) => {
    await using parties = await open(cluster);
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
      for (let moves = 0; moves < 4; moves++) await moveSlotOf(cluster, '{restless}');
    };
    await Promise.all([working, reshard().finally(() => (moving = false))]);
  });
});

describe('while a shard takes no writes', () => {
  onEach('a stalled shard delays no other', async (cluster) => {
    await using parties = await open(cluster);
    const stalled = await primaryOf(cluster, '{a}');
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
});

describe('while a slot is not served', () => {
  onEach('CLUSTERDOWN is ridden out by holders and waiters', async (cluster) => {
    await using parties = await open(cluster);
    await parties.each((party) => holdAgainstRival(party, '{a}'));
    const [primary, slot] = [await primaryOf(cluster, '{a}'), `${await cluster.slotOf('{a}')}`];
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
