import { startCluster } from '@redlatch/testing';
import {
  createLockClient,
  LockConfigError,
  LockConflictError,
  LockLostError,
  type LockClient,
} from 'redlatch';
import {
  aborted,
  expectRising,
  failureOf,
  now,
  scenario,
  simulated,
  sleep,
  times,
  waitFor,
} from '../support/index.js';
import { clusterClient } from './cluster.js';
import { enqueue, queued, range } from './queue.js';

/** The names that are held, in order. */
async function held(locks: LockClient): Promise<string[]> {
  return (await locks.list()).filter(({ holders }) => holders.length > 0).map(({ name }) => name);
}

const untilHeld = (locks: LockClient, names: string[]) =>
  waitFor(async () => (await held(locks)).join() === names.join());

scenario('it holds every name, once, against single locks and other multi-locks', async (scope) => {
  const [locks, rival] = await times(2, () => scope.client());
  const multi = locks.getMultiLock(['b', 'a', 'b', 'c']);
  await multi.lock();
  expect(await multi.isHeldByCurrentOwner()).toBe(true);
  expect((await multi.inspect()).holders.map(({ holdCount }) => holdCount)).toEqual([1, 1, 1]);
  for (const lock of [rival.getLock('a'), rival.getFairLock('b'), rival.getMultiLock(['c', 'd'])]) {
    expect(await lock.tryLock()).toBeNull();
  }
  await multi.unlock();
  expect(await multi.isHeldByCurrentOwner()).toBe(false);
  await untilHeld(locks, []);
});

scenario('each name has a token above its last, and the first name given leads', async (scope) => {
  const locks = await scope.client();
  const names = ['b', '__proto__', 'a'];
  const tokenOf = (name: string) => locks.getLock(name).withLock((hold) => hold.fencingToken);
  const before = await Promise.all(names.map(tokenOf));
  const { fencingToken, fencingTokens } = await locks.getMultiLock(names).withLock((hold) => hold);
  expect(Object.keys(fencingTokens).sort()).toEqual(names.toSorted());
  expect(fencingToken).toBe(fencingTokens.b);
  for (const [index, name] of names.entries()) {
    expectRising([before[index], fencingTokens[name], await tokenOf(name)]);
  }
});

for (const busy of ['a', 'b', 'c']) {
  simulated(`every way of failing on ${busy} frees the other names and spares its holder`, async (scope) => {
    const [locks, rival] = await times(2, () => scope.client());
    const hold = await rival.getLock(busy).lock({ label: 'rival' });
    const multi = locks.getMultiLock(['a', 'b', 'c']);
    expect(await multi.tryLock()).toBeNull();
    await untilHeld(rival, [busy]);

    expect(await failureOf(multi.lock({ waitMs: 1000 }))).toMatchObject({ holder: { label: 'rival' } });
    await untilHeld(rival, [busy]);

    const leaving = new AbortController();
    const { granted } = await enqueue(rival, busy, () => multi.lock({ signal: leaving.signal }));
    leaving.abort(new Error('enough'));
    expect(await failureOf(granted)).toBe(leaving.signal.reason);
    await queued(rival, busy, 0);
    await untilHeld(rival, [busy]);
    await hold.unlock();
  });
}

scenario('while it waits for one name, the others are free', async (scope) => {
  const [locks, rival] = await times(2, () => scope.client());
  const busy = await rival.getLock('b').lock();
  const { granted } = await enqueue(rival, 'b', () => locks.getMultiLock(['a', 'b', 'c']).lock());
  await rival.getMultiLock(['a', 'c']).withLock(() => {}, { waitMs: 0 });
  await busy.unlock();
  await granted;
});

scenario('a name of another kind fails the call and frees the rest', async (scope) => {
  const locks = await scope.client();
  await locks.getSemaphore('b', { permits: 2 }).lock();
  const error = await failureOf(locks.getMultiLock(['a', 'b', 'c']).lock());
  expect(error).toBeInstanceOf(LockConflictError);
  expect(error).toMatchObject({ lockName: 'b' });
  await untilHeld(locks, ['b']);
});

scenario('opposite and circular orders all finish, and never overlap on a name', async (scope) => {
  const clients = await times(3, () => scope.client());
  const inside = new Set<string>();
  const turns = await Promise.all(
    ['ab', 'ba', 'bc', 'ca', 'cba', 'a'].map(async ([...names], index) => {
      const overlaps: string[] = [];
      for (let round = 0; round < 15; round++) {
        await clients[index % 3].getMultiLock(names).withLock(async () => {
          overlaps.push(...names.filter((name) => inside.has(name)));
          for (const name of names) inside.add(name);
          await sleep(1);
          for (const name of names) inside.delete(name);
        });
      }
      return overlaps;
    }),
  );
  expect(turns.flat()).toEqual([]);
  await untilHeld(clients[0], []);
});

simulated('it does not deadlock with nested single locks in the opposite order', async (scope) => {
  const [locks, nesting] = await times(2, () => scope.client());
  const first = await nesting.getLock('a').lock();
  const multi = await nesting.getLock('b').withLock(async () => {
    const waiting = await enqueue(nesting, 'a', () => locks.getMultiLock(['a', 'b']).lock());
    // The multi-lock is ahead on a, and will want b.
    await Promise.all([first.unlock(), nesting.getLock('a').withLock(() => {}, { waitMs: 20_000 })]);
    return waiting;
  });
  await multi.granted;
});

simulated('it gets its turn though its names are never free together', async (scope) => {
  const [locks, rival] = await times(2, () => scope.client());
  let turns = 0;
  let done = false;
  const streams = times(6, async (index) => {
    while (!done) await rival.getFairLock('abc'[index % 3]).withLock(() => sleep(30, turns++));
  });
  await waitFor(() => turns > 6);
  const turn = locks.getMultiLock(['a', 'b', 'c']).withLock(() => held(locks), { waitMs: 30_000 });
  expect(await turn.finally(() => (done = true))).toEqual(['a', 'b', 'c']);
  await streams;
});

simulated('a wait that ends between two of its steps is busy, not unavailable', async (scope) => {
  const [proxy] = await scope.proxies();
  const [rival, locks] = await Promise.all([scope.client(), scope.client({ via: [proxy] })]);
  await rival.getLock('b').lock();
  await locks.getLock('a').withLock(() => {});
  // Redis has said that b is busy, and the deadline falls in the next round trip.
  locks.on('contended', () => proxy.swallow());
  const attempt = locks.getMultiLock(['a', 'b']).tryLock({ waitMs: 600 });
  expect(await attempt.finally(() => proxy.heal())).toBeNull();
});

scenario('it re-enters names that the caller holds, and gives back only its own share', async (scope) => {
  const [locks, rival] = await times(2, () => scope.client());
  const multi = locks.getMultiLock(['a', 'b']);
  await locks.getLock('b').withLock(async (outer) => {
    const { fencingTokens } = await multi.withLock((hold) => hold, { waitMs: 0 });
    expect(fencingTokens.b).toBe(outer.fencingToken);
    expect(await held(rival)).toEqual(['b']);
    await rival.getLock('a').withLock(async () => expect(await multi.tryLock()).toBeNull());
    expect(await held(rival)).toEqual(['b']);
  });
  await multi.withLock(async ({ fencingTokens }) => {
    expect(await locks.getLock('a').withLock((hold) => hold.fencingToken, { waitMs: 0 })).toBe(
      fencingTokens.a,
    );
    await locks.getMultiLock(['c', 'b']).withLock(() => {}, { waitMs: 0 });
    expect(await held(rival)).toEqual(['a', 'b']);
  });
});

simulated('losing one name loses the hold, frees the others and spares the new holder', async (scope) => {
  const [locks, rival] = await times(2, () => scope.client({ watchdogMs: 3000 }));
  const hold = await locks.getMultiLock(['a', 'b', 'c']).lock();
  await rival.getLock('b').forceUnlock();
  const usurper = await rival.getLock('b').lock();
  await aborted(hold.signal);
  expect(hold.remainingMs).toBe(0);
  await untilHeld(rival, ['b']);
  expect(await failureOf(hold.unlock())).toBeInstanceOf(LockLostError);
  await usurper.unlock();
});

scenario('of several contenders with a lease and no wait limit, exactly one holds', async (scope) => {
  const clients = await times(4, () => scope.client());
  const leaving = new AbortController();
  const options = { leaseMs: 60_000, signal: leaving.signal };
  const calls = clients.map((locks) => locks.getMultiLock(['a', 'b', 'c']).lock(options));
  await Promise.race(calls);
  await waitFor(async () => (await clients[0].getMultiLock(['a', 'b', 'c']).inspect()).waiterCount === 3);
  leaving.abort();
  expect((await Promise.allSettled(calls)).filter(({ status }) => status === 'fulfilled')).toHaveLength(1);
});

simulated('a lease shorter than the wait starts when all names are held', async (scope) => {
  const [locks, rival] = await times(2, () => scope.client());
  await rival.getLock('b').lock({ leaseMs: 3000 });
  const hold = await locks.getMultiLock(['a', 'b']).lock({ leaseMs: 2000 });
  expect(hold.remainingMs).toBeGreaterThan(1000);
  expect(await held(rival)).toEqual(['a', 'b']);
  await aborted(hold.signal);
  await untilHeld(rival, []);
});

simulated(
  'another multi-lock enters only when a fixed lease has ended, after its holder is told',
  async (scope) => {
    const [locks, rival] = await times(2, () => scope.client());
    const asked = now();
    const { signal } = await locks.getMultiLock(['a', 'b']).lock({ leaseMs: 1000 });
    await rival.getMultiLock(['a', 'b']).lock();
    expect(signal.aborted).toBe(true);
    expect(now() - asked).toBeGreaterThanOrEqual(999);
  },
);

scenario('a thousand names are taken and freed', async (scope) => {
  const locks = await scope.client();
  const names = range(1000).map(String);
  expect(await locks.getMultiLock(names).withLock(() => held(locks))).toEqual(names.toSorted());
  expect(await held(locks)).toEqual([]);
});

scenario('a list without names, or with a bad one, is refused', async (scope) => {
  const locks = await scope.client();
  for (const names of [[], 'ab', ['a', ''], ['a', 1], range(10_001).map(String)]) {
    expect(() => locks.getMultiLock(names)).toThrow(LockConfigError);
  }
});

scenario('in a Cluster, names on three servers are one lock, and every kind queues', async (scope) => {
  const cluster = await startCluster();
  scope.defer(() => cluster.stop());
  const [locks, rival] = await times(2, () => clusterClient(scope, cluster.servers));
  const names = ['{a}1', '{b}1', '{c}1', 'plain'];
  const hold = await locks.getMultiLock(names).lock();
  for (const server of cluster.servers) expect(await server.command('KEYS', '*}1')).toHaveLength(1);
  expect(await rival.getMultiLock(['free', '{b}1']).tryLock()).toBeNull();
  const next = await enqueue(locks, 'plain', () => rival.getMultiLock(names.toReversed()).lock());
  await hold.unlock();
  await next.granted;

  const { readLock, writeLock } = locks.getReadWriteLock('x:{y}:z');
  for (const [ours, theirs] of [
    [writeLock(), rival.getReadWriteLock('x:{y}:z').readLock()],
    [readLock(), rival.getReadWriteLock('x:{y}:z').writeLock()],
    [locks.getFairLock('fair'), rival.getFairLock('fair')],
    [locks.getSemaphore('pool', { permits: 1 }), rival.getSemaphore('pool', { permits: 1 })],
    [locks, rival].map((client) => client.getStripedLock('stock', { stripes: 8 }).for('sku-1')),
  ]) {
    const first = await ours.lock();
    const { granted } = await enqueue(locks, ours.name, () => theirs.withLock((second) => second));
    await first.unlock();
    expectRising([first.fencingToken, (await granted).fencingToken]);
  }
  await locks.getCountDownLatch('ready').trySetCount(1);
  await Promise.all([rival.getCountDownLatch('ready').wait(), locks.getCountDownLatch('ready').countDown()]);
});

simulated(
  'a short fixed lease that is lost while it waits for another name is taken for longer',
  async (scope) => {
    const [first, second] = [`${scope.name}:a`, `${scope.name}:b`];
    const { locks, calls } = await scope.open();
    const rivals = await scope.client();
    const blockers = [await rivals.getLock(first).lock(), await rivals.getLock(second).lock()];
    const gathering = locks.getMultiLock([first, second]).lock({ leaseMs: 3000 });
    await waitFor(async () => (await rivals.inspect(first)).waiterCount === 1);
    // Long enough that it is patient with the second name.
    await sleep(1500);
    await blockers[0].unlock();
    await waitFor(async () => (await rivals.inspect(second)).waiterCount === 1);
    await locks.forceUnlock(first);
    calls.length = 0;
    await blockers[1].unlock();
    const hold = await gathering;
    expect(calls.flatMap(({ args }) => args).join()).toContain('lock.acquire {"leaseMs":"24000"');
    expect(hold.remainingMs).toBeLessThanOrEqual(3000);
  },
);

// The holder is told a little early, and the rest of the lease is its time to stop. In real life the clock moves
// between two readings, so that each name's lease ends at a slightly different time.
for (const msPerReading of [0, 0.1]) {
  simulated(
    `no name is free before a fixed lease has ended, at ${msPerReading} ms a reading`,
    async (scope) => {
      const [{ adapter }, rival] = [await scope.connect(), await scope.client()];
      const runtime = adapter.runtime!;
      let [aheadMs, stepMs] = [0, 0];
      const slow = { ...runtime, now: () => runtime.now() + (aheadMs += stepMs) };
      const locks = createLockClient({ redis: { ...adapter, runtime: slow }, prefix: scope.prefix });
      scope.defer(() => locks.close());
      const asked = now();
      stepMs = msPerReading;
      const hold = await locks.getMultiLock(['a', 'b']).lock({ leaseMs: 1000 });
      stepMs = 0;
      await Promise.race(['a', 'b'].map((name) => rival.getLock(name).lock()));
      expect(hold.signal.aborted).toBe(true);
      expect(now() - asked).toBeGreaterThanOrEqual(999 - aheadMs);
    },
  );
}
