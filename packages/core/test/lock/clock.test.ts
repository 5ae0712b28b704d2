import { LockLostError } from 'redlatch';
import { Scope, sharedServers, waitFor } from '../support/index.js';

// These change the clock of the whole file, so they run one at a time.
async function withJump(ms: number, check: (remainingMs: number, unlocking: Promise<void>) => Promise<void>) {
  const scope = new Scope('ioredis', await sharedServers(1));
  await scope.run(async () => {
    const hold = await (await scope.client()).getLock(scope.name).lock({ leaseMs: 60_000 });
    const now = Date.now;
    const clock = jest.spyOn(Date, 'now').mockImplementation(() => now() + ms);
    scope.defer(() => clock.mockRestore());
    await check(hold.remainingMs, hold.unlock());
  });
}

test('a wall clock that is set back does not lengthen a lease', () =>
  withJump(-3_600_000, async (remainingMs, unlocking) => {
    expect(remainingMs).toBeGreaterThan(30_000);
    expect(remainingMs).toBeLessThan(60_000);
    await unlocking;
  }));

test('a suspend, which only the wall clock shows, ends a lease at once', () =>
  withJump(61_000, async (remainingMs, unlocking) => {
    await expect(unlocking).rejects.toThrow(LockLostError);
    expect(remainingMs).toBe(0);
  }));

test('a wall clock that steps forward does not cut minHoldMs short', async () => {
  const scope = new Scope('ioredis', await sharedServers(1));
  await scope.run(async () => {
    const lock = (await scope.client({ watchdogMs: 600_000 })).getLock(scope.name);
    const hold = await lock.lock({ minHoldMs: 60_000 });
    const now = Date.now;
    const clock = jest.spyOn(Date, 'now').mockImplementation(() => now() + 120_000);
    scope.defer(() => clock.mockRestore());
    await hold.unlock();
    expect(await lock.remainTimeToLive()).toBeGreaterThan(30_000);
  });
});

test('leases are renewed after a withLock under fake timers', async () => {
  const scope = new Scope('ioredis', await sharedServers(1));
  await scope.run(async () => {
    const { locks, calls } = await scope.open({ watchdogMs: 6000 });
    jest.useFakeTimers({ doNotFake: ['nextTick', 'setImmediate'] });
    await locks
      .getLock(scope.name)
      .withLock(() => {})
      .finally(() => jest.useRealTimers());
    await locks.getLock(scope.name).lock();
    await waitFor(() => JSON.stringify(calls.map(({ args }) => args)).includes('.renew'));
  });
});
