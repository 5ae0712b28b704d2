import { LockConfigError, LockLostError, LockNotHeldError, type Hold } from 'redlatch';
import {
  expectRising,
  failureOf,
  scenario,
  section,
  simulated,
  sleep,
  times,
  waitFor,
  type ClientSpec,
  type Scope,
} from '../support/index.js';
import { deafClient, enqueue, queued } from './queue.js';

/** One client's view of the scope's semaphore. */
async function open(scope: Scope, permits: number, spec?: ClientSpec) {
  const locks = await scope.client(spec);
  const create = () => locks.getSemaphore(scope.name, { permits });
  const semaphore = create();
  return {
    locks,
    semaphore,
    wait: (wanted: number, signal?: AbortSignal) =>
      enqueue(locks, scope.name, () => create().lock({ permits: wanted, signal })),
    inUse: async () => (await semaphore.inspect()).holders.reduce((sum, holder) => sum + holder.permits, 0),
  };
}

scenario('callers on shared objects fill the permits and never exceed them', async (scope) => {
  const clients = await times(2, () => open(scope, 3));
  const holds = await times(10, (index) => clients[index % 2].semaphore.tryLock());
  expect(holds.filter(Boolean)).toHaveLength(3);
  const record = section();
  const turns = times(60, (index) => clients[index % 2].semaphore.withLock(record.enter));
  for (const hold of holds) await hold?.unlock();
  await turns;
  expect(record.entries).toBe(60);
  expect(record.peak).toBeLessThanOrEqual(3);
});

scenario('several permits are taken all or none, and come back together', async (scope) => {
  const { semaphore, wait, inUse } = await open(scope, 5);
  const holds = [await semaphore.lock({ permits: 2 }), await semaphore.lock({ permits: 2 })];
  expect(await semaphore.tryLock({ permits: 2 })).toBeNull();
  const { granted } = await wait(4);
  expect(await inUse()).toBe(4);
  await holds[0].unlock();
  expect(await semaphore.inspect()).toMatchObject({ holders: [{ permits: 2 }], waiters: [{ permits: 4 }] });
  await holds[1].unlock();
  const large = await granted;
  const small = [await wait(2), await wait(1), await wait(2)];
  await large.unlock();
  await Promise.all(small.map((call) => call.granted));
  expect(await inUse()).toBe(5);
});

scenario('small requests wait behind a large one, and enter when it gives up', async (scope) => {
  const { semaphore, wait, inUse } = await open(scope, 3);
  await semaphore.lock();
  const leaving = new AbortController();
  await wait(3, leaving.signal);
  expect(await semaphore.tryLock()).toBeNull();
  const small = [await wait(1), await wait(1)];
  leaving.abort();
  await Promise.all(small.map((call) => call.granted));
  expect(await inUse()).toBe(3);
});

scenario('a stream of small requests does not starve a large one', async (scope) => {
  const [small, large] = await times(2, () => open(scope, 4));
  let turns = 0;
  let done = false;
  const stream = times(8, async (index) => {
    while (!done) await small.semaphore.withLock(() => sleep(2 + index, turns++));
  });
  await waitFor(() => turns > 16);
  const alone = large.semaphore.withLock(() => large.semaphore.inspect(), { permits: 4, waitMs: 20_000 });
  expect((await alone.finally(() => (done = true))).holders).toMatchObject([{ permits: 4 }]);
  await stream;
});

scenario('competing requests of every size all complete within the limit', async (scope) => {
  const clients = await times(3, () => open(scope, 5));
  let inside = 0;
  let peak = 0;
  await times(60, (index) => {
    const permits = 1 + ((index * 7) % 5);
    const turn = async () => {
      peak = Math.max(peak, (inside += permits));
      await sleep(2);
      inside -= permits;
    };
    return clients[index % 3].semaphore.withLock(turn, { permits });
  });
  expect(peak).toBe(5);
});

scenario('impossible numbers of permits are refused without asking Redis', async (scope) => {
  const { locks, calls } = await scope.open();
  const semaphore = locks.getSemaphore(scope.name, { permits: 3 });
  const before = calls.length;
  await expect(semaphore.lock({ permits: 4 })).rejects.toThrow('permits is 4, but the semaphore has only 3');
  for (const permits of [0, -1, 1.5, NaN, '2', 2 ** 31]) {
    expect(await failureOf(semaphore.tryLock({ permits }))).toBeInstanceOf(LockConfigError);
    expect(() => locks.getSemaphore(scope.name, { permits })).toThrow(LockConfigError);
  }
  expect(calls).toHaveLength(before);
});

scenario('the largest number of permits is counted exactly', async (scope) => {
  const { semaphore, inUse } = await open(scope, 2 ** 31 - 1);
  await semaphore.lock({ permits: 2 ** 31 - 2 });
  expect(await semaphore.tryLock({ permits: 2 })).toBeNull();
  await semaphore.lock();
  expect(await semaphore.tryLock()).toBeNull();
  expect(await inUse()).toBe(2 ** 31 - 1);
});

scenario('clients that disagree on permits are each held to their own number', async (scope) => {
  const [old, grown] = await Promise.all([open(scope, 2), open(scope, 4)]);
  const fill = async ({ semaphore }: typeof old) =>
    (await times(6, () => semaphore.tryLock())).filter((hold): hold is Hold => hold !== null);
  const olds = await fill(old);
  const growns = await fill(grown);
  expect([olds.length, growns.length]).toEqual([2, 2]);

  const { granted } = await old.wait(1);
  for (const hold of olds) await hold.unlock();
  expect(await old.semaphore.inspect()).toMatchObject({ waiterCount: 1 });
  expect(await grown.semaphore.tryLock()).toBeNull();
  await growns[0].unlock();
  await granted;
  expect(await fill(grown)).toHaveLength(2);
});

scenario('nesting and named owners take further permits', async (scope) => {
  const { locks, semaphore, inUse } = await open(scope, 2);
  await semaphore.withLock((outer) =>
    semaphore.withLock(async (inner) => {
      expectRising([outer.fencingToken, inner.fencingToken]);
      expect(await semaphore.tryLock()).toBeNull();
    }),
  );
  const owned = locks.getSemaphore(scope.name, { permits: 2, owner: 'job' });
  expect((await times(3, () => owned.tryLock())).filter(Boolean)).toHaveLength(2);
  await owned.unlock();
  expect(await inUse()).toBe(1);
});

scenario('a release without an acquisition adds no permit', async (scope) => {
  const [holder, stranger] = await times(2, () => open(scope, 1));
  expect(await failureOf(stranger.semaphore.unlock())).toBeInstanceOf(LockNotHeldError);
  await holder.semaphore.lock();
  expect(await failureOf(stranger.semaphore.unlock())).toBeInstanceOf(LockNotHeldError);
  expect(await stranger.semaphore.tryLock()).toBeNull();
});

simulated('an expired hold wakes a waiter and cannot be released; its neighbour lives on', async (scope) => {
  const { semaphore, inUse } = await open(scope, 3);
  const [expiring, extended] = await times(2, (index) =>
    semaphore.lock({ permits: 2 - index, leaseMs: 1500 }),
  );
  await extended.extend(60_000);
  await semaphore.lock({ permits: 2 });
  expect(await failureOf(expiring.unlock())).toBeInstanceOf(LockLostError);
  expect(await inUse()).toBe(3);
  await extended.unlock();
});

simulated('permits are renewed, and a killed process gives its own back', async (scope) => {
  const spec = { watchdogMs: 2000 };
  const [{ semaphore, wait }, child] = await Promise.all([open(scope, 3, spec), scope.spawn(spec)]);
  const live = await semaphore.lock();
  await child.lock({ kind: 'semaphore', name: scope.name, options: { permits: 3 } }, { permits: 2 });
  const { granted } = await wait(2);
  await sleep(2500);
  expect(await semaphore.inspect()).toMatchObject({ waiterCount: 1 });
  await child.kill();
  await granted;
  await live.unlock();
});

simulated('a killed waiter for many permits blocks the others for seconds only', async (scope) => {
  const [{ locks, semaphore }, child] = await Promise.all([open(scope, 3), scope.spawn()]);
  await semaphore.lock();
  const target = { kind: 'semaphore', name: scope.name, options: { permits: 3 } };
  await enqueue(locks, scope.name, () => child.lock(target, { permits: 3 }));
  await child.kill();
  await locks.getSemaphore(scope.name, { permits: 3 }).lock({ waitMs: 8000 });
});

simulated('one lost message does not cost a poll for each waiter that it named', async (scope) => {
  const [{ locks, semaphore }, deaf] = await Promise.all([open(scope, 40), deafClient(scope)]);
  const all = await semaphore.lock({ permits: 40 });
  const waiters = times(40, () => deaf.getSemaphore(scope.name, { permits: 40 }).lock({ waitMs: 15_000 }));
  await queued(locks, scope.name, 40);
  await all.unlock();
  expect(await waiters).toHaveLength(40);
});

simulated('the key goes when the last abandoned permit expires', async (scope) => {
  const { semaphore } = await open(scope, 3);
  const [proxy] = await scope.proxies();
  const cutOff = await open(scope, 3, { via: [proxy] });
  await times(2, () => cutOff.semaphore.lock({ leaseMs: 1500 }));
  proxy.refuse();
  await waitFor(async () => (await scope.keys(`*:${scope.name}`)).length === 0);
  await semaphore.lock({ permits: 3, waitMs: 0 });
  proxy.heal();
});
