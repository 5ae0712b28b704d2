import type { Hold } from 'redlatch';
import { simulated, times, type Scope } from '../support/index.js';
import { alone } from '../races/alone.js';
import { queued, range } from './queue.js';

/** Calls of each command, those inside scripts included, while `work` runs. */
async function commandsDuring(scope: Scope, work: () => Promise<unknown>): Promise<Record<string, number>> {
  await scope.command('CONFIG', 'RESETSTAT');
  await work();
  const [stats] = (await scope.command('INFO', 'commandstats')) as string[];
  const counts = [...stats.matchAll(/cmdstat_(?!config|info|ping)(\S+):calls=(\d+)/g)];
  return Object.fromEntries(counts.map(([, command, calls]) => [command, Number(calls)]));
}

const total = (commands: Record<string, number>) => Object.values(commands).reduce((sum, n) => sum + n, 0);

/** The cheapest of several hand-overs, since a check-in may fall into any one of them. */
async function handOverCost(scope: Scope, waiters: number): Promise<Record<string, number>> {
  const name = `${scope.name}-${waiters}`;
  const [locks, crowd] = await times(2, () => scope.client());
  let hold: Hold = await locks.getFairLock(name).lock();
  const calls = range(waiters).map(() => crowd.getFairLock(name).lock());
  const settled = Promise.allSettled(calls);
  await queued(locks, name, waiters);
  const costs = [];
  for (const next of calls.slice(0, 20)) {
    costs.push(
      await commandsDuring(scope, async () => ([, hold] = await Promise.all([hold.unlock(), next]))),
    );
  }
  await crowd.close();
  await settled;
  // The key's expiry moves only if the clock has ticked since the last hand-over, and the guard against late
  // batches is read and written only after a slow reply.
  const steady = costs
    .slice(1)
    .map(({ pexpireat = 0, get = 0, set = 0, ...rest }) => ({ pexpireat, get, set, rest }));
  const { pexpireat, get, set, rest: cheapest } = steady.sort((a, b) => total(a.rest) - total(b.rest))[0];
  expect(pexpireat).toBeLessThanOrEqual(1);
  expect(Math.max(get, set)).toBeLessThanOrEqual(2);
  return cheapest;
}

alone('a hand-over costs the same commands with 100 and with 10,000 waiters', async (scope) => {
  const few = await handOverCost(scope, 100);
  expect(await handOverCost(scope, 10_000)).toEqual(few);
  expect(few).toMatchObject({ evalsha: 2, publish: 1 });
  // Equal counts would prove nothing if one of the commands read the whole hash.
  expect(Object.keys(few).filter((command) => /hgetall|hkeys|hvals|scan/.test(command))).toEqual([]);
});

simulated('fifty killed processes in the queue cost at most 5 s in all', async (scope) => {
  const { name } = scope;
  const locks = await scope.client();
  const first = await locks.getFairLock(name).lock();
  const children = [];
  while (children.length < 50) children.push(...(await times(5, () => scope.spawn())));
  await Promise.race([
    queued(locks, name, 50),
    ...children.map((child) => child.lock({ kind: 'fair', name })),
  ]);
  const survivor = locks.getFairLock(name).lock();
  await queued(locks, name, 51);

  // The release comes first, while Redis still counts every one of them as alive.
  for (const child of children) child.pause();
  const [[seconds, micros]] = (await scope.command('TIME')) as string[][];
  await first.unlock();
  await Promise.all(children.map((child) => child.kill()));
  await survivor;
  const { holders, waiterCount } = await locks.inspect(name);
  const blockedMs = holders[0].since! - (Number(seconds) * 1000 + Number(micros) / 1000);
  expect(blockedMs).toBeLessThanOrEqual(5000);
  expect(waiterCount).toBe(0);
});
