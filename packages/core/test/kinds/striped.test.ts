import { LockConfigError, LockConflictError, LockLostError } from 'redlatch';
import { failureOf, scenario, section, simulated, sleep, times, waitFor } from '../support/index.js';
import { enqueue, range } from './queue.js';

// sku-1 falls in stripe 5 of 8 and in stripe 1 of 4; sku-2 in stripe 4 of 8.
const EIGHT = { stripes: 8 };
const FOUR = { stripes: 4 };

const nullOn = (expected: unknown) => (error: unknown) => (expect(error).toBeInstanceOf(expected), null);

scenario('keys exclude each other only within a stripe', async (scope) => {
  const [ours, theirs] = await times(2, async () => (await scope.client()).getStripedLock('stock', EIGHT));
  await ours.for('a').lock();
  expect([await theirs.for('a').tryLock(), await theirs.for(42).tryLock()]).toEqual([null, null]);
  expect(await theirs.for('sku-1').tryLock()).not.toBeNull();
  await ours.for('42').unlock();
  expect(await theirs.for(42).tryLock()).not.toBeNull();
});

scenario('numbered keys spread evenly over the stripes', async (scope) => {
  const locks = await scope.client();
  for (const stripes of [2, 10, 16, 64]) {
    const striped = locks.getStripedLock('stock', { stripes });
    const loads = new Map<string, number>();
    for (const index of range(stripes * 500)) {
      const { name } = striped.for(`sku-${index * 16}`);
      loads.set(name, (loads.get(name) ?? 0) + 1);
    }
    expect(loads.size).toBe(stripes);
    expect(Math.max(...loads.values())).toBeLessThan(600);
  }
});

scenario('a second key of the same stripe re-enters', async (scope) => {
  const striped = (await scope.client()).getStripedLock('stock', EIGHT);
  await striped.for('a').withLock(async ({ fencingToken }) => {
    expect(await striped.for(42).withLock((hold) => hold.fencingToken, { waitMs: 0 })).toBe(fencingToken);
  });
});

scenario('under contention each stripe has one holder, and no key is left', async (scope) => {
  const clients = await times(3, async () => (await scope.client()).getStripedLock('stock', FOUR));
  const sections = new Map(range(4).map((index) => [`stock#${index}`, section()]));
  await times(120, (index) => {
    const lock = clients[index % 3].for(index);
    return lock.withLock(sections.get(lock.name)!.enter);
  });
  expect([...sections.values()].map(({ peak }) => peak)).toEqual([1, 1, 1, 1]);
  await waitFor(async () => (await scope.keys(`${scope.prefix}:*:stock*`)).length === 0);
});

scenario('two stripe counts conflict until the first is idle', async (scope) => {
  const [locks, other] = await times(2, () => scope.client());
  const striped = locks.getStripedLock('stock', EIGHT);
  const holds = [await striped.for('sku-1').lock(), await striped.for('sku-2').lock()];
  for (const hold of holds) {
    for (const client of [locks, other]) {
      const error = await failureOf(client.getStripedLock('stock', FOUR).for('sku-1').lock());
      expect(error).toBeInstanceOf(LockConflictError);
      expect(error.message).toContain('8');
    }
    await hold.unlock();
  }
  await waitFor(async () => (await locks.list()).length === 0);
  await other.getStripedLock('stock', FOUR).for('sku-1').lock();
});

scenario('two stripe counts conflict on a busy stripe too, without waiting for it', async (scope) => {
  const [locks, other] = await times(2, () => scope.client());
  await locks.getStripedLock('stock', EIGHT).for('a').lock();
  const lock = other.getStripedLock('stock', FOUR).for('a');
  expect(await failureOf(lock.lock({ waitMs: 30_000 }))).toBeInstanceOf(LockConflictError);
  expect(await failureOf(lock.tryLock())).toBeInstanceOf(LockConflictError);
});

scenario('of two stripe counts that start together, only one gets a key', async (scope) => {
  const clients = await times(2, () => scope.client());
  for (const name of range(20).map(String)) {
    const outcomes = await Promise.allSettled(
      [EIGHT, FOUR].map((options, index) => clients[index].getStripedLock(name, options).for('sku-1').lock()),
    );
    expect(outcomes.map(({ status }) => status).sort()).toEqual(['fulfilled', 'rejected']);
  }
});

simulated('a killed process keeps another stripe count out only for its lease', async (scope) => {
  const [locks, child] = await Promise.all([scope.client(), scope.spawn({ watchdogMs: 2000 })]);
  await child.lock({ kind: 'striped', name: 'stock', options: EIGHT });
  const lock = locks.getStripedLock('stock', FOUR).for('sku-2');
  expect(await failureOf(lock.tryLock())).toBeInstanceOf(LockConflictError);
  await child.kill();
  await waitFor(() => lock.tryLock());
});

simulated('a long lease that outlasts an outage still keeps another stripe count out', async (scope) => {
  const [proxy] = await scope.proxies();
  const [locks, other] = await Promise.all([
    scope.client({ via: [proxy], watchdogMs: 1500 }),
    scope.client(),
  ]);
  const hold = await locks.getStripedLock('stock', EIGHT).for('sku-1').lock({ leaseMs: 60_000 });
  proxy.refuse();
  await sleep(2000);
  const rival = other.getStripedLock('stock', FOUR).for('sku-1');
  await expect(rival.tryLock()).rejects.toThrow(LockConflictError);
  expect(hold.remainingMs).toBeGreaterThan(0);
  proxy.heal();
});

simulated(
  'a fixed lease keeps another stripe count out through a pause longer than watchdogMs',
  async (scope) => {
    const child = await scope.spawn({ watchdogMs: 1500 });
    const hold = await child.lock({ kind: 'striped', name: 'stock', options: EIGHT }, { leaseMs: 60_000 });
    const { remainingMs, aborted } = await child.state(hold, 2000);
    expect([remainingMs > 0, aborted]).toEqual([true, false]);
    const rival = (await scope.client()).getStripedLock('stock', FOUR).for('sku-1');
    await expect(rival.tryLock()).rejects.toThrow(LockConflictError);
  },
);

simulated('a stripe won after Redis lost its data keeps another stripe count out', async (scope) => {
  const [locks, waiting, other] = await times(3, () => scope.client({ watchdogMs: 3000 }));
  const take = (client: typeof locks, options: typeof EIGHT) =>
    client.getStripedLock('stock', options).for('sku-1').lock();
  await take(locks, EIGHT);
  const { granted } = await enqueue(locks, 'stock#5', () => take(waiting, EIGHT));
  await scope.command('DEL', ...(await scope.keys(`${scope.prefix}:*:stock*`)));
  const hold = await granted.catch(nullOn(LockLostError));
  // One watchdog lease, in which every loss is noticed.
  await sleep(3000);
  const rival = await take(other, FOUR).catch(nullOn(LockConflictError));
  expect([hold, rival].filter((each) => (each?.remainingMs ?? 0) > 0)).toHaveLength(1);
});

scenario('bad stripe counts and keys are refused', async (scope) => {
  const locks = await scope.client();
  for (const stripes of [0, 1.5, '8', undefined, 2 ** 20 + 1]) {
    expect(() => locks.getStripedLock('stock', { stripes })).toThrow(LockConfigError);
  }
  for (const key of [undefined, null, NaN, Infinity, {}]) {
    expect(() => locks.getStripedLock('stock', EIGHT).for(key)).toThrow(LockConfigError);
  }
});
