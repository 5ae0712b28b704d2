// What any two locks that share a key must do for each other, whatever their libraries.
import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor } from '@redlatch/testing';
import { FOREVER_MS, type RemoteLock, type Turn, WATCHDOG_MS } from './peer.js';

export async function expectExclusion(holder: RemoteLock, rival: RemoteLock): Promise<void> {
  await holder.lock(FOREVER_MS);
  expect(await rival.tryLock()).toBe(false);
  await holder.unlock();
  // On a quorum, a library may report its release before the last node has it.
  await rival.lock(FOREVER_MS);
  expect(await holder.tryLock()).toBe(false);
  await rival.unlock();
}

/** `holder` has the lock, with a lease of `WATCHDOG_MS` that it has to renew. */
export async function expectKeptFrom(holder: RemoteLock, rival: RemoteLock): Promise<void> {
  const entered = rival.lock(FOREVER_MS).then(() => 'entered');
  expect(await Promise.race([entered, sleep(1.5 * WATCHDOG_MS, 'kept out')])).toBe('kept out');
  await holder.unlock();
  await entered;
  await rival.unlock();
}

/** Lets every lock's process count until each has had `least` turns. Returns the turns in order. */
export async function expectNoLostUpdate(
  locks: RemoteLock[],
  least: number,
  restMs: number,
): Promise<Turn[]> {
  await Promise.all(locks.map((lock) => lock.churn({ tasks: 2, holdMs: 1, restMs })));
  const slowest = async () => Math.min(...(await Promise.all(locks.map((lock) => lock.turns()))));
  const progress = waitFor(async () => (await slowest()) >= least, { timeoutMs: 60_000 });
  await progress.catch(() => {});
  const turns = (await Promise.all(locks.map((lock) => lock.stop()))).flat().sort(([a], [b]) => a - b);
  await progress;
  expect(turns.map(([value]) => value)).toEqual(turns.map((_, index) => index + 1));
  return turns;
}

/** `busy` asks for the lock again the moment it has let go. Returns how long each of `rival`'s turns took to come. */
export async function expectTurnsBeside(
  busy: RemoteLock,
  tasks: number,
  rival: RemoteLock,
): Promise<number[]> {
  const waits: number[] = [];
  await busy.churn({ tasks, holdMs: 20 });
  try {
    while (waits.length < 3) {
      const before = await busy.turns();
      await waitFor(async () => (await busy.turns()) > before + 1);
      const start = performance.now();
      const entered = rival.lock(FOREVER_MS).then(() => 'entered');
      expect(await Promise.race([entered, sleep(25_000, 'starved', { ref: false })])).toBe('entered');
      waits.push(performance.now() - start);
      await rival.unlock();
    }
  } finally {
    await busy.stop();
  }
  return waits;
}
