import { LockError, LockLostError } from 'redlatch';
import { aborted, expectRising, failureOf, gate, now, renewed, sleep, waitFor } from '../support/index.js';
import { contract, simulatedContract } from './kinds.js';

simulatedContract('a fixed lease is not renewed: the holder is told, then a waiter enters', async (t) => {
  const [lock, rival] = [await t.lock({ watchdogMs: 900 }), await t.rival()];
  const asked = now();
  const hold = await lock.lock({ leaseMs: 1000, waitMs: 30_000 });
  const { signal } = hold;
  const next = await rival.lock({ waitMs: 15_000 });
  expect([signal.aborted, hold.remainingMs]).toEqual([true, 0]);
  expect(now() - asked).toBeGreaterThan(999);
  expect(now() - asked).toBeLessThan(1150);
  expect(signal.reason).toBeInstanceOf(LockLostError);
  if (t.is('fenced')) expectRising([hold.fencingToken, next.fencingToken]);
  await expect(hold.extend(60_000)).rejects.toThrow(LockLostError);
  await expect(hold.unlock()).rejects.toThrow(LockLostError);
  expect(await t.isFree()).toBe(false);
  await next.unlock();
});

contract('a fixed lease runs out in Redis, and no sooner than for its holder', async (t) => {
  const [lock, rival] = [await t.lock(), await t.rival()];
  const asked = now();
  // A late grant is asked for again, but a multi-lock fails if its first name runs out before it has the last.
  const leaseMs = t.kind.id === 'multi' ? 5000 : 500;
  const hold = await lock.lock({ leaseMs });
  const next = await rival.lock({ waitMs: 15_000 });
  expect(hold.remainingMs).toBe(0);
  expect(now() - asked).toBeGreaterThan(leaseMs * 0.98);
  await aborted(hold.signal);
  if (t.is('fenced')) expectRising([hold.fencingToken, next.fencingToken]);
  await expect(hold.unlock()).rejects.toThrow(LockLostError);
  expect(await t.isFree()).toBe(false);
});

contract('a renewal moves the expiry in Redis', async (t) => {
  const lock = await t.lock({ watchdogMs: 6000 });
  const hold = await lock.lock();
  const firstExpiry = now() + 6000;
  await renewed(hold);
  await waitFor(async () => now() + (await lock.remainTimeToLive()) > firstExpiry + 100);
  expect(await t.isFree()).toBe(false);
  await hold.unlock();
});

simulatedContract('withLock rejects when its lease ran out, though nobody else came', async (t) => {
  const lock = await t.lock();
  await expect(lock.withLock(() => sleep(600), { leaseMs: 500 })).rejects.toThrow(LockLostError);
});

simulatedContract(
  'the watchdog renews about three times a lease; a long wait ends in a full lease',
  async (t) => {
    const { locks, calls } = await t.open({ watchdogMs: 1500 });
    const rival = await t.rival();
    const hold = await t.lockOf(locks).lock();
    const [since, sent] = [now(), calls.length];
    const waiting = rival.lock({ leaseMs: 3000, waitMs: 30_000 });
    expect(await Promise.race([waiting, sleep(4500, 'still waiting')])).toBe('still waiting');
    const leases = (now() - since) / 1500;
    expect(calls.length - sent).toBeLessThanOrEqual(leases * 4 + 1);
    expect(hold.signal.aborted).toBe(false);
    await hold.unlock();
    expect((await waiting).remainingMs).toBeGreaterThan(2900);
    expect(await rival.remainTimeToLive()).toBeGreaterThan(2900);
  },
);

contract('extend lengthens a lease and never shortens it', async (t) => {
  const lock = await t.lock();
  const hold = await lock.lock({ leaseMs: 20_000 });
  for (const ms of [120_000, 50]) {
    await hold.extend(ms);
    expect(hold.remainingMs).toBeGreaterThan(90_000);
    expect(await lock.remainTimeToLive()).toBeGreaterThan(90_000);
  }
  await hold.unlock();
  await expect(hold.extend(120_000)).rejects.toThrow(LockError);
  expect(await t.isFree()).toBe(true);
});

simulatedContract('the watchdog does not cut back an extended lease', async (t) => {
  const lock = await t.lock({ watchdogMs: 1500 });
  const hold = await lock.lock();
  await hold.extend(120_000);
  await sleep(800);
  expect(await lock.remainTimeToLive()).toBeGreaterThan(90_000);
  expect(hold.remainingMs).toBeGreaterThan(90_000);
});

contract('extend does not bring back a deleted lock', async (t) => {
  const hold = await (await t.lock()).lock({ leaseMs: 20_000 });
  await t.erase();
  await expect(hold.extend(60_000)).rejects.toThrow(LockLostError);
  expect([hold.signal.aborted, hold.remainingMs]).toEqual([true, 0]);
  expect(await t.isFree()).toBe(true);
});

simulatedContract('maxHoldMs lets go of a hung holder, and extend does not lift it', async (t) => {
  const [lock, rival] = [await t.lock(), await t.rival()];
  const [entered, finish] = [gate(), gate()];
  let signal!: AbortSignal;
  const hung = failureOf(
    lock.withLock(
      async (hold) => {
        signal = hold.signal;
        await hold.extend(120_000).finally(entered.open);
        expect(hold.remainingMs).toBeLessThanOrEqual(1000);
        await finish.opened;
      },
      { maxHoldMs: 1000 },
    ),
  );
  await entered.opened;
  const next = await rival.lock({ waitMs: 15_000 });
  expect(signal.aborted).toBe(true);
  finish.open();
  expect(await hung).toBeInstanceOf(LockLostError);
  await next.unlock();
});

simulatedContract(
  'minHoldMs keeps the lock taken after unlock, for its own client too, and then frees it',
  async (t) => {
    const [locks, rival] = [await t.client(), await t.rival()];
    const asked = now();
    await t.lockOf(locks).withLock(() => {}, { minHoldMs: 800 });
    const entered = (lock: typeof rival) => lock.withLock(() => now(), { waitMs: 15_000 });
    for (const at of await Promise.all([entered(rival), entered(t.rivalOf(locks))])) {
      expect(at - asked).toBeGreaterThan(790);
    }
  },
);

contract('minHoldMs outlasts the watchdog lease and the client, and does not delay unlock', async (t) => {
  const locks = await t.client({ watchdogMs: 5000 });
  await t.lockOf(locks).withLock(() => {}, { minHoldMs: 600_000 });
  await locks.close();
  expect(await t.isFree()).toBe(false);
  expect(await (await t.lock()).remainTimeToLive()).toBeGreaterThan(500_000);
});

simulatedContract('a minHoldMs that has passed changes nothing', async (t) => {
  await (await t.lock()).withLock(() => sleep(60), { minHoldMs: 20 });
  expect(await t.isFree()).toBe(true);
});

simulatedContract('the next renewal notices a deleted lock, and does not recreate it', async (t) => {
  const lock = await t.lock({ watchdogMs: 3000 });
  const hold = await lock.lock();
  const leaseEnds = now() + hold.remainingMs;
  await t.erase();
  await aborted(hold.signal);
  expect(now()).toBeLessThan(leaseEnds - 1800);
  expect(hold.signal.reason).toBeInstanceOf(LockLostError);
  expect(hold.remainingMs).toBe(0);
  expect(await lock.isLocked()).toBe(false);
});

simulatedContract("a forced holder's renewal neither revives it nor touches the next lease", async (t) => {
  const [lock, rival] = [await t.lock({ watchdogMs: 1500 }), await t.rival()];
  const hold = await lock.lock();
  await (await t.lock()).forceUnlock();
  const next = await rival.lock({ leaseMs: 120_000 });
  await aborted(hold.signal);
  expect(await rival.remainTimeToLive()).toBeGreaterThan(90_000);
  await next.unlock();
  expect(await t.isFree()).toBe(true);
});

simulatedContract(
  'an inner fixed lease neither shrinks the outer hold nor ends its renewal',
  async (t) => {
    const lock = await t.lock({ watchdogMs: 1500 });
    await lock.withLock(async (outer) => {
      await lock.withLock(() => {}, { leaseMs: 200 });
      await sleep(1800);
      expect(await t.isFree()).toBe(false);
      expect(outer.signal.aborted).toBe(false);
    });
  },
  { needs: ['reentrant'] },
);

contract(
  'three 60 s holds and two unlocks leave about 60 s',
  async (t) => {
    const lock = t.lockOf(await t.client(), { owner: 'job' });
    for (let count = 0; count < 3; count++) await lock.lock({ leaseMs: 60_000 });
    await lock.unlock();
    await lock.unlock();
    const left = await lock.remainTimeToLive();
    expect(left).toBeGreaterThan(45_000);
    expect(left).toBeLessThanOrEqual(60_000);
  },
  { needs: ['reentrant'] },
);

simulatedContract(
  'an inner watchdog hold does not leave an outer fixed lease renewed for ever',
  async (t) => {
    const lock = t.lockOf(await t.client({ watchdogMs: 1000 }), { owner: 'job' });
    const outer = await lock.lock({ leaseMs: 1000 });
    await (await lock.lock()).unlock();
    await waitFor(() => outer.signal.aborted);
    await t.untilFree();
  },
  { needs: ['reentrant'] },
);

contract('forceUnlock ends a minHoldMs', async (t) => {
  await (await t.lock()).withLock(() => {}, { minHoldMs: 600_000 });
  expect(await (await t.lock()).forceUnlock()).toBe(true);
  expect(await t.isFree()).toBe(true);
});
