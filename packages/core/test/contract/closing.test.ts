import type { EventEmitter } from 'node:events';
import { LockClosedError } from 'redlatch';
import { contention, failureOf, gate, settlesWithin, times, waitFor } from '../support/index.js';
import { contract } from './kinds.js';

contract('no key outlasts the names that were used', async (t) => {
  const locks = await t.client();
  const use = (index: number) => t.lockOf(locks, {}, `${t.name}-${index}`).withLock(() => {});
  await times(40, (index) => Promise.all([use(index), use(index)]));
  await t.lockOf(locks).lock({ leaseMs: 15_000 });
  await waitFor(async () => {
    const keys = [...(await t.keys()), ...(await t.keys(`*${t.name}*`))];
    const lives = await Promise.all(keys.map((key) => t.command('PTTL', key) as Promise<number[]>));
    const lasting = keys.filter((_, index) => lives[index].some((ms) => ms === -1 || ms > 20_000));
    return lasting.every((key) => key.includes('ledger')) && lasting.length <= 16;
  });
});

contract("close ends its connections and listeners, and leaves the user's client usable", async (t) => {
  const { locks, connections } = await t.open({ via: await t.user('~*', '&*', '+@all') });
  const emitters = connections.map(({ raw }) => raw as unknown as EventEmitter);
  const listeners = () =>
    emitters.map((raw) => raw.eventNames().map((name) => [name, raw.listenerCount(name)]));
  const connected = async () =>
    (await t.command('CLIENT', 'LIST')).join().split(`user=${t.prefix}`).length - 1;
  const before = listeners();
  const held = await (await t.rival()).lock();
  const waiting = t.lockOf(locks).withLock(() => {});
  await contention(locks);
  if (t.is('woken')) await waitFor(async () => (await connected()) > connections.length);
  await held.unlock();
  await waiting;
  await locks.close();
  await waitFor(async () => (await connected()) === connections.length);
  expect(listeners()).toEqual(before);
  for (const { raw } of connections) expect(await raw.ping()).toBe('PONG');
});

contract('close rejects waiters, lets a callback finish, then aborts and releases the rest', async (t) => {
  const [locks, others] = [await t.client(), await t.client()];
  const [running, bare, busy] = ['', 'b', 'c'].map((suffix) => t.lockOf(locks, {}, t.name + suffix));
  await t.rivalOf(others, {}, `${t.name}c`).lock();
  const hold = await bare.lock();
  const [entered, finish] = [gate(), gate()];
  const callback = running.withLock(() => (entered.open(), finish.opened.then(() => 'finished')));
  await entered.opened;
  const waiter = failureOf(busy.lock());
  await contention(locks);

  const closing = locks.close();
  expect(await waiter).toMatchObject({ name: 'LockClosedError', code: 'LOCK_CLOSED' });
  await expect(busy.tryLock()).rejects.toThrow(LockClosedError);
  expect(await t.isFree()).toBe(false);
  expect([await settlesWithin(closing, 50), hold.signal.aborted]).toEqual([false, false]);
  finish.open();
  expect(await callback).toBe('finished');
  await closing;
  expect([hold.signal.aborted, hold.remainingMs]).toEqual([true, 0]);
  expect(await t.isFree()).toBe(true);
  expect(await t.rivalOf(others, {}, `${t.name}b`).tryLock()).not.toBeNull();
});
