import { LockUnavailableError, type RedisAdapter } from 'redlatch';
import { contract, simulatedContract, type Trial } from '../contract/kinds.js';
import {
  failureOf,
  gate,
  holdBack,
  now,
  scenario,
  settlesWithin,
  simulated,
  sleep,
  waitFor,
} from '../support/index.js';

/** Holds back what is sent over the user's connection, as a half-open one does, until the returned function is called. */
function stall(connections: { adapter: RedisAdapter }[], calls = Infinity): () => void {
  const flowing = gate();
  for (const { adapter } of connections) {
    const { run } = adapter;
    let left = calls;
    adapter.run = (call) => (left-- > 0 ? flowing.opened.then(() => run(call)) : run(call));
  }
  return flowing.open;
}

async function warm(t: Trial, watchdogMs?: number) {
  const opened = await t.open({ watchdogMs });
  const lock = t.lockOf(opened.locks);
  await lock.withLock(() => {});
  return { ...opened, lock };
}

simulatedContract("a hold is renewed and released while the user's connection is half-open", async (t) => {
  const { lock, connections } = await warm(t, 3000);
  const hold = await lock.lock();
  stall(connections);
  await sleep(10_000);
  expect([hold.signal.aborted, await t.isFree()]).toEqual([false, false]);
  expect(await settlesWithin(hold.unlock(), 10)).toBe(true);
  await t.untilFree();
  expect(await lock.withLock(() => 'again')).toBe('again');
});

for (const stalledMs of [0, 60_000]) {
  simulatedContract(
    `what a stuck connection delivers ${stalledMs} ms after the unlock takes nothing for good`,
    async (t) => {
      const { lock, connections } = await warm(t);
      const flow = stall(connections);
      await lock.withLock(() => {});
      await sleep(stalledMs);
      flow();
      await sleep(10);
      expect(await t.isFree()).toBe(true);
    },
  );
}

simulatedContract(
  'a stuck attempt that arrives just after a long hold has ended takes nothing',
  async (t) => {
    const { lock, connections } = await warm(t);
    const flow = stall(connections);
    await lock.withLock(() => sleep(300_000));
    flow();
    await sleep(10);
    expect(await t.isFree()).toBe(true);
  },
);

contract(
  'one command that is never answered delays its caller, and nobody else',
  async (t) => {
    const { locks, lock, connections } = await warm(t);
    stall(connections, 1);
    const first = lock.withLock(() => 'first');
    await t.lockOf(locks, {}, `${t.name}-other`).withLock(() => {});
    expect(await first).toBe('first');
  },
  { only: ['lock', 'redlock'] },
);

simulated('a request that no connection answers times out, though others are answered', async (scope) => {
  const { locks, connections } = await scope.open();
  holdBack(connections[0].adapter, /doomed/);
  const asked = now();
  const failure = failureOf(locks.getLock('doomed').isLocked());
  while (!(await settlesWithin(failure, 100))) await locks.getLock('other').withLock(() => {});
  expect(await failure).toBeInstanceOf(LockUnavailableError);
  expect(now() - asked).toBeLessThan(3010);
});

scenario("locks work while the application's BLPOP blocks the connection", async (scope) => {
  const { locks, connections } = await scope.open();
  const rival = (await scope.client()).getLock(scope.name);
  const raw = connections[0].raw as unknown as Record<string, (...args: unknown[]) => Promise<unknown>>;
  const hold = await locks.getLock(scope.name).lock();
  const popped = raw[scope.driver === 'ioredis' ? 'blpop' : 'blPop'](`${scope.prefix}-jobs`, 0);
  // Until it is known to be stuck, a stall of this process may use a call's time up.
  await waitFor(() => locks.getLock(scope.name).isLocked());

  await hold.extend(120_000);
  expect(await rival.remainTimeToLive()).toBeGreaterThan(60_000);
  await hold.unlock();
  expect(await locks.getLock(scope.name).withLock(() => rival.tryLock())).toBeNull();
  expect(await settlesWithin(popped, 0)).toBe(false);
  await scope.command('RPUSH', `${scope.prefix}-jobs`, 'job');
  await popped;
  await connections[0].raw.ping();
  await (await rival.lock({ waitMs: 15_000 })).unlock();
});

simulatedContract('a late copy of a tryLock() that found the lock busy takes nothing', async (t) => {
  const { lock, connections } = await warm(t);
  const held = await (await t.rival()).lock();
  const flow = stall(connections);
  expect(await lock.tryLock()).toBeNull();
  await held.unlock();
  flow();
  await sleep(10);
  expect(await t.isFree()).toBe(true);
});

simulatedContract(
  'a late copy of the attempt of a hold that has been transferred takes nothing',
  async (t) => {
    const { lock, connections } = await warm(t);
    const flow = stall(connections);
    const ticket = await (await lock.lock()).transfer({ leaseMs: 60_000 });
    await (await (await t.client()).adopt(ticket)).unlock();
    flow();
    await sleep(10);
    expect(await t.isFree()).toBe(true);
  },
);

simulated('a slow connection still serves when no other can be opened', async (scope) => {
  const { locks, connections } = await scope.open();
  const { adapter } = connections[0];
  const { run } = adapter;
  const hold = await locks.getLock(scope.name).lock();
  adapter.run = (call) => run(call).finally(() => sleep(1600));
  adapter.openConfirmer = () => ({
    run: () => Promise.reject(new Error('ERR max number of clients reached')),
    close() {},
  });
  await sleep(100_000);
  expect(hold.signal.aborted).toBe(false);
  expect(await locks.getLock('free').withLock(() => 'entered')).toBe('entered');
});

simulated('a late copy does not start minHoldMs again', async (scope) => {
  const { locks, connections } = await scope.open();
  const flow = stall(connections);
  await locks.getLock(scope.name).withLock(() => {}, { minHoldMs: 60_000 });
  await sleep(70_000);
  flow();
  await sleep(10);
  expect(await locks.getLock(scope.name).isLocked()).toBe(false);
});

simulated(
  'a release goes round a stuck connection, though a countDown of the same tick may not',
  async (scope) => {
    const { locks, connections } = await scope.open();
    const latch = locks.getCountDownLatch('latch');
    await latch.trySetCount(2);
    const hold = await locks.getLock(scope.name).lock();
    const flow = stall(connections);
    const [, failure] = await Promise.all([hold.unlock(), failureOf(latch.countDown())]);
    expect(failure).toBeInstanceOf(LockUnavailableError);
    expect(await locks.getLock(scope.name).isLocked()).toBe(false);
    flow();
    await sleep(10);
    expect(await latch.getCount()).toBe(1);
  },
);

simulated('the stuck attempt of a waiter that gave up does not lend its owner to the next', async (scope) => {
  const [proxy] = await scope.proxies();
  const { locks, connections } = await scope.open({ via: [proxy] });
  const rival = await scope.client();
  const held = await rival.getLock(scope.name).lock();
  let [owner, flow] = ['', () => {}];
  const first = locks.asOwner(async () => {
    owner = await locks.getLock('another').withLock((hold) => hold.owner);
    flow = stall(connections);
    return locks.getLock(scope.name).tryLock({ waitMs: 1500 });
  });
  await sleep(10);
  const second = locks.getLock(scope.name).lock();
  expect(await first).toBeNull();
  await sleep(1000);
  // The copy arrives before the woken waiter's attempt does.
  proxy.delay(5);
  await held.unlock();
  flow();
  expect((await second).remainingMs).toBeGreaterThan(0);
  expect(await rival.getLock(scope.name, { owner }).tryLock()).toBeNull();
});

simulated(
  'a copy that the Redis client sent twice, a minute after the unlock, takes nothing',
  async (scope) => {
    const { locks, connections, calls } = await scope.open();
    const { run } = connections[0].adapter;
    const flow = stall(connections);
    await locks.getLock(scope.name).withLock(() => {});
    await sleep(60_000);
    flow();
    await sleep(100);
    await expect(run(calls[0])).rejects.toThrow('LATE');
    expect(await locks.getLock(scope.name).isLocked()).toBe(false);
  },
);

simulatedContract(
  'an attempt that timed out, and lands after a later one was unlocked, is undone at once',
  async (t) => {
    const { lock, connections } = await warm(t);
    let delayed: unknown;
    const flow = holdBack(connections[0].adapter, ({ args }) => args === (delayed ??= args));
    await lock.withLock(() => {});
    flow();
    await sleep(10);
    expect(await t.isFree()).toBe(true);
  },
  { only: ['lock', 'fair', 'write', 'read', 'semaphore', 'simple', 'redisson'] },
);
