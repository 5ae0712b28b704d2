import { LockUnavailableError, type RedisAdapter } from 'redlatch';
import { contract, simulatedContract, type Trial } from '../contract/kinds.js';
import {
  failureOf,
  gate,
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
      await sleep(stalledMs === 0 ? 10 : 3100);
      expect(await t.isFree()).toBe(true);
    },
  );
}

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
  const { adapter } = connections[0];
  const { run, openConfirmer } = adapter;
  const unlessDoomed = <T>({ keys }: { keys: string[] }, send: () => Promise<T>) =>
    keys.join().includes('doomed') ? new Promise<T>(() => {}) : send();
  adapter.run = (call) => unlessDoomed(call, () => run(call));
  adapter.openConfirmer = () => {
    const confirmer = openConfirmer();
    return { ...confirmer, run: (call, ...rest) => unlessDoomed(call, () => confirmer.run(call, ...rest)) };
  };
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
