import { expectRising, settlesWithin, times, waitFor } from '../support/index.js';
import { contract } from './kinds.js';

contract(
  'processes that read, modify and write lose no update, and their tokens rise in turn',
  async (t) => {
    const children = await times(2, () => t.spawn());
    const work = { key: `${t.prefix}-counter`, tasks: 4, rounds: 8 };
    const turns = (await Promise.all(children.map((child) => child.increment(t.target, work)))).flat();
    turns.sort((a, b) => a.value - b.value);
    expect(turns.map(({ value }) => value)).toEqual(Array.from({ length: 64 }, (_, index) => index + 1));
    if (t.is('fenced')) expectRising(turns.map(({ fencingToken }) => fencingToken));
    for (const child of children)
      expect([await child.leave({ closeLocks: true }), child.output]).toEqual([0, '']);
  },
  { needs: ['exclusive'] },
);

contract(
  'a blocked or stopped holder knows that it lost, and a killed one costs only its lease',
  async (t) => {
    const [child, rival] = [await t.spawn({ watchdogMs: 1000 }), await t.rival()];
    const patiently = { waitMs: 30_000 };
    const blocked = await child.lock(t.target, patiently);
    expect((await child.state(blocked, 1050)).remainingMs).toBe(0);

    const stopped = await child.lock(t.target, patiently);
    child.pause();
    const next = await rival.lock(patiently);
    child.resume();
    expect((await child.state(stopped)).remainingMs).toBe(0);
    await waitFor(async () => (await child.state(stopped)).aborted);
    await expect(child.unlock(stopped)).rejects.toMatchObject({ code: 'LOCK_LOST' });
    if (t.is('fenced')) expectRising([blocked.fencingToken, stopped.fencingToken, next.fencingToken]);
    await next.unlock();

    await child.lock(t.target, patiently);
    const waiting = rival.lock();
    await child.kill();
    expect(await settlesWithin(waiting, 4000)).toBe(true);
    await waiting;
    expect(child.output).toBe('');
  },
);

contract(
  'twenty killed waiters cost at most 5 s in all',
  async (t) => {
    const [child, rival] = [await t.spawn(), await t.rival()];
    const held = await rival.lock();
    for (let index = 0; index < 20; index++)
      void child.lock({ ...t.target, options: { owner: `job:${index}` } });
    await waitFor(async () => (await rival.inspect()).waiterCount > 0);
    await child.kill();
    await held.unlock();
    const waiting = rival.lock();
    expect(await settlesWithin(waiting, 5000)).toBe(true);
    await waiting;
  },
  { needs: ['native'] },
);

contract('an outage harms no process, which ends by itself once its Redis client is closed', async (t) => {
  const via = await t.proxies();
  const child = await t.spawn({ via, watchdogMs: 1000 });
  const patiently = { waitMs: 30_000 };
  const lost = await child.lock(t.target, patiently);
  for (const proxy of via) proxy.refuse();
  await waitFor(async () => (await child.state(lost)).aborted);
  for (const proxy of via) proxy.heal();

  // It leaves with a lock held, after a wait that opened a subscription, and without close().
  const held = await (await t.rival()).lock();
  const waiting = child.lock(t.target, patiently);
  expect(await settlesWithin(waiting, 300)).toBe(false);
  await held.unlock();
  await waiting;
  expect(await settlesWithin(child.leave(), 15_000)).toBe(true);
  expect([await child.exited, child.output]).toEqual([0, '']);
  await t.untilFree();
});
