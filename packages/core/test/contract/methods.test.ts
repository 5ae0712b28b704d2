import { hostname } from 'node:os';
import { LockError, LockLostError, LockTimeoutError } from 'redlatch';
import { contention, expectRising, failureOf, settlesWithin, sleep, waitFor } from '../support/index.js';
import { contract, simulatedContract } from './kinds.js';

contract('lock and unlock work twice in a row, and everyone agrees on isLocked', async (t) => {
  const [lock, onlooker] = [await t.lock(), await t.lock()];
  const views = () => Promise.all([lock.isLocked(), onlooker.isLocked()]);
  expect(await views()).toEqual([false, false]);
  for (let round = 0; round < 2; round++) {
    const hold = await lock.lock();
    expect(await views()).toEqual([true, true]);
    expect(await t.isFree()).toBe(false);
    await hold.unlock();
    expect(await views()).toEqual([false, false]);
    expect(await t.isFree()).toBe(true);
  }
});

contract('withLock holds during the callback and returns its value', async (t) => {
  const lock = await t.lock();
  expect(await lock.withLock(async () => ({ free: await t.isFree() }))).toEqual({ free: false });
  expect(await lock.withLock(() => 7)).toBe(7);
  expect(await t.isFree()).toBe(true);
});

contract('withLock releases and passes on whatever the callback throws', async (t) => {
  const lock = await t.lock();
  for (const thrown of [new Error('mine'), undefined] as Error[]) {
    const throwing = () => {
      throw thrown;
    };
    await expect(lock.withLock(throwing)).rejects.toBe(thrown);
    await expect(lock.withLock(() => Promise.reject(thrown))).rejects.toBe(thrown);
    expect(await t.isFree()).toBe(true);
  }
});

contract('withLock reports a loss that only the release reveals, unless the callback threw', async (t) => {
  const lock = await t.lock();
  await expect(lock.withLock(() => t.erase())).rejects.toThrow(LockLostError);
  const mine = new Error('mine');
  await expect(lock.withLock(() => t.erase().then(() => Promise.reject(mine)))).rejects.toBe(mine);
});

contract('a callback may unlock early, and its end leaves the next holder alone', async (t) => {
  const [lock, rival] = [await t.lock(), await t.rival()];
  const next = await lock.withLock(async (hold) => {
    await hold.unlock();
    return rival.lock({ waitMs: 10_000 });
  });
  expect(await lock.tryLock()).toBeNull();
  await next.unlock();
});

contract('one attempt on a busy lock fails and leaves no claim', async (t) => {
  const lock = await t.lock();
  const held = await (await t.rival()).lock();
  const callback = jest.fn();
  expect(await lock.tryLock()).toBeNull();
  await expect(lock.lock({ waitMs: 0 })).rejects.toThrow(LockTimeoutError);
  await expect(lock.withLock(callback, { waitMs: 0 })).rejects.toThrow(LockTimeoutError);
  expect(callback).not.toHaveBeenCalled();
  expect((await lock.inspect()).waiterCount).toBe(0);
  await held.unlock();
  expect(await t.isFree()).toBe(true);
  expect(await lock.tryLock()).not.toBeNull();
});

contract('lock and a timed tryLock wait for the release', async (t) => {
  const [locks, rival] = [await t.client(), await t.rival()];
  const lock = t.lockOf(locks);
  for (const acquire of [() => lock.lock(), () => lock.tryLock({ waitMs: 30_000 })]) {
    const held = await rival.lock();
    const contended = contention(locks);
    const waiting = acquire();
    await contended;
    expect(await settlesWithin(waiting, 50)).toBe(false);
    await held.unlock();
    const hold = await waiting;
    expect(await t.isFree()).toBe(false);
    await hold!.unlock();
  }
});

contract('a timeout names the lock and its holder', async (t) => {
  const lock = await t.lock();
  const held = await (await t.rival()).lock({ label: 'nightly export' });
  const error = (await failureOf(lock.lock({ waitMs: 0 }))) as LockTimeoutError;
  expect(error).toBeInstanceOf(LockError);
  expect(error).toMatchObject({ name: 'LockTimeoutError', code: 'LOCK_TIMEOUT' });
  expect(error.lockName).toContain(t.name);
  expect(error.message).toContain(t.name);
  expect(error.holder?.owner).toContain(held.owner);
  if (t.is('native')) {
    expect(error.holder).toMatchObject({ label: 'nightly export', pid: process.pid, host: hostname() });
    expect(error.message).toContain('nightly export');
  }
});

contract('remainTimeToLive follows each lease, and is -2 when free', async (t) => {
  const lock = await t.lock({ watchdogMs: 300_000 });
  for (const leaseMs of [60_000, undefined, 900_000]) {
    const hold = await lock.lock({ leaseMs });
    const expected = leaseMs ?? 300_000;
    for (const left of [await lock.remainTimeToLive(), hold.remainingMs]) {
      expect(left).toBeLessThanOrEqual(expected);
      expect(left).toBeGreaterThan(expected - 30_000);
    }
    await hold.unlock();
    expect(await lock.remainTimeToLive()).toBe(-2);
  }
});

contract('inspect shows the holder, and nothing once it has left', async (t) => {
  const [lock, onlooker] = [await t.lock(), await t.lock()];
  const before = Date.now();
  const hold = await lock.lock({ label: 'a "label",\n{with} ünïcode' });
  const { holders } = await onlooker.inspect();
  expect(holders).not.toEqual([]);
  for (const holder of holders) {
    expect(holder.owner).toContain(hold.owner);
    expect(holder).toMatchObject({ holdCount: 1, permits: 1 });
    expect(holder.remainingMs).toBeGreaterThan(0);
    expect(holder.remainingMs).toBeLessThanOrEqual(30_000);
  }
  if (t.is('native')) {
    expect(holders[0]).toMatchObject({
      host: hostname(),
      pid: process.pid,
      label: 'a "label",\n{with} ünïcode',
      fencingToken: hold.fencingToken,
    });
    expect(holders[0].since).toBeGreaterThanOrEqual(before - 1);
    expect(holders[0].since).toBeLessThanOrEqual(Date.now() + 1);
  }
  await hold.unlock();
  expect(await onlooker.inspect()).toMatchObject({
    kind: undefined,
    holders: [],
    waiters: [],
    waiterCount: 0,
  });
});

simulatedContract(
  'inspect shows a waiter for as long as it waits',
  async (t) => {
    const [lock, rival] = [await t.lock(), await t.rival()];
    await rival.lock();
    const cancel = new AbortController();
    const waiting = failureOf(lock.lock({ label: 'next', signal: cancel.signal }));
    await waitFor(async () => (await rival.inspect()).waiterCount === 1);
    expect((await rival.inspect()).waiters).toMatchObject([{ label: 'next', pid: process.pid }]);
    cancel.abort();
    await waiting;
    await sleep(5);
    expect((await rival.inspect()).waiterCount).toBe(0);
  },
  { needs: ['native'] },
);

contract('forceUnlock lets a waiter in, and the old holder cannot free the new one', async (t) => {
  const [lock, operator, rivals] = [await t.lock(), await t.lock(), await t.client()];
  expect(await operator.forceUnlock()).toBe(false);
  const old = await lock.lock();
  const waiting = t.rivalOf(rivals).lock({ waitMs: 15_000 });
  await contention(rivals);
  expect(await operator.forceUnlock()).toBe(true);
  const next = await waiting;
  await expect(old.unlock()).rejects.toMatchObject({ name: 'LockLostError', code: 'LOCK_LOST' });
  expect(await t.isFree()).toBe(false);
  await next.unlock();
});

contract('a hold describes itself, and unlocking does not abort its signal', async (t) => {
  const lock = await t.lock();
  const hold = await lock.lock();
  const { signal } = hold;
  expect(lock.name).toContain(t.name);
  expect(hold).toMatchObject({ name: lock.name, owner: expect.stringMatching(/./) });
  expect(hold.signal).toBe(signal);
  await hold.unlock();
  expect([hold.remainingMs, signal.aborted]).toEqual([0, false]);
});

contract('a second unlock of a hold leaves the next holder alone', async (t) => {
  const lock = await t.lock();
  const first = await lock.lock();
  await Promise.all([first.unlock(), first.unlock()]);
  const second = await lock.lock();
  await first.unlock();
  await first[Symbol.asyncDispose]();
  expect(await t.isFree()).toBe(false);
  await second.unlock();
});

contract('await using releases at the end of the block', async (t) => {
  const lock = await t.lock();
  {
    await using _hold = await lock.lock();
    expect(await t.isFree()).toBe(false);
  }
  expect(await t.isFree()).toBe(true);
});

contract(
  'tokens rise across clients and across the ways to acquire',
  async (t) => {
    const tokens: number[] = [];
    for (const lock of [await t.lock(), await t.rival(), await t.lock()]) {
      tokens.push(await lock.withLock((hold) => hold.fencingToken));
      for (const acquire of [() => lock.lock(), () => lock.tryLock(), () => lock.lock({ leaseMs: 20_000 })]) {
        await using hold = await acquire();
        tokens.push(hold!.fencingToken);
      }
    }
    expectRising(tokens);
  },
  { needs: ['fenced'] },
);

contract('each acquisition is reported, then its release or its loss', async (t) => {
  const locks = await t.client();
  const seen: [string, unknown][] = [];
  for (const name of ['acquired', 'released', 'lost'] as const) {
    locks.on(name, ({ hold }) => seen.push([name, hold.owner]));
  }
  const kept = await t.lockOf(locks).withLock((hold) => hold.owner);
  const lost = await t.lockOf(locks).lock();
  await t.erase();
  await failureOf(lost.unlock());
  expect(seen).toEqual([
    ['acquired', kept],
    ['released', kept],
    ['acquired', lost.owner],
    ['lost', lost.owner],
  ]);
});
