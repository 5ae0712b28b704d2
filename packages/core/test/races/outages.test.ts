import { startRedis } from '@redlatch/testing';
import { createLockClient, LockUnavailableError, type Hold, type LockClient } from 'redlatch';
import {
  failureOf,
  getters,
  scenario,
  settlesWithin,
  simulated,
  sleep,
  waitFor,
  type Scope,
} from '../support/index.js';
import { failing, openFailFast } from './fail-fast.js';

const calls: Record<string, (hold: Hold, locks: LockClient) => Promise<unknown>> = {
  'extend()': async (hold) => (await hold.extend(600_000), expect(hold.remainingMs).toBeGreaterThan(30_000)),
  'getHoldCount()': async ({ name }, locks) => expect(await locks.getLock(name).getHoldCount()).toBe(1),
  'a re-entry with a longer lease': async ({ name }, locks) =>
    expect((await locks.getLock(name).lock({ leaseMs: 600_000 })).remainingMs).toBeGreaterThan(30_000),
};

for (const servers of [1, 3]) {
  describe(`on ${servers} server(s)`, () => {
    for (const [title, call] of Object.entries(calls)) {
      scenario(
        `${title} rides out a short outage`,
        async (scope) => {
          const { locks, proxies, failures } = await openFailFast(scope);
          await locks.asOwner(async () => {
            const hold = await locks.getLock(scope.name).lock();
            for (const proxy of proxies) proxy.refuse();
            const heal = async () => {
              await failing(failures, 2);
              for (const proxy of proxies) proxy.heal();
            };
            await Promise.all([call(hold, locks), heal()]);
          });
        },
        { servers },
      );
    }
  });
}

for (const kind of ['lock', 'simple', 'redisson']) {
  simulated(`an owner string's ${kind} re-entry keeps its deadline while Redis is silent`, async (scope) => {
    const proxies = await scope.proxies();
    const lock = getters[kind](await scope.client({ via: proxies }), scope.name, { owner: 'job' });
    await lock.lock();
    proxies[0].swallow();
    scope.defer(() => proxies[0].heal());
    const failure = failureOf(lock.lock({ waitMs: 100 }));
    expect(await settlesWithin(failure, 150)).toBe(true);
    expect(await failure).toBeInstanceOf(LockUnavailableError);
  });
}

/** A promoted primary that a client has seen with a replica, and that has lost it as a replaced one does. */
async function replacedPrimary(scope: Scope) {
  const [first, second] = await Promise.all(
    [0, 1].map(() => startRedis({ args: ['--repl-diskless-sync-delay', '0'] })),
  );
  scope.defer(() => Promise.all([first.stop(), second.stop()]));
  const shows = (text: string) => async () => String(await second.command('INFO')).includes(text);
  await second.command('REPLICAOF', first.host, String(first.port));
  await waitFor(shows('master_link_status:up'));
  await second.command('REPLICAOF', 'NO', 'ONE');
  await first.command('REPLICAOF', second.host, String(second.port));
  await waitFor(shows('state=online'));

  // The Sentinels' only part would be to go on naming this server.
  const open = async () => {
    const redis = { ...(await scope.connect(second.url)).adapter, topology: 'sentinel' as const };
    const locks = createLockClient({ redis, prefix: scope.prefix });
    scope.defer(() => locks.close());
    return locks;
  };
  await (await open()).getLock('warm-up').withLock(() => {});
  await first.command('REPLICAOF', 'NO', 'ONE');
  await waitFor(shows('connected_slaves:0'));
  return open();
}

describe('under Sentinel, a new client gets nothing from a primary that was promoted and then replaced', () => {
  for (const [kind, options] of [['lock'], ['simple'], ['redisson', { fenced: true }]] as const) {
    scenario(kind, async (scope) => {
      const lock = getters[kind](await replacedPrimary(scope), scope.name, options);
      await expect(lock.lock({ waitMs: 1000 })).rejects.toThrow(LockUnavailableError);
    });
  }
});

simulated('a waiter whose grant ran out during a pause of its process tries again', async (scope) => {
  const [proxy] = await scope.proxies();
  const child = await scope.spawn({ via: [proxy], watchdogMs: 1000 });
  const hold = await (await scope.client()).getLock(scope.name).lock();
  const waiting = child.lock({ kind: 'lock', name: scope.name }).then(() => 'granted', String);
  await sleep(10_300);
  proxy.delay(40);
  await hold.unlock();
  await sleep(100);
  child.pause();
  await sleep(1500);
  child.resume();
  expect(await waiting).toBe('granted');
});

simulated("a pause of the process does not count as Redis's silence", async (scope) => {
  const [proxy] = await scope.proxies();
  const child = await scope.spawn({ via: [proxy] });
  await child.lock({ kind: 'lock', name: 'warm' });
  proxy.swallow();
  const trying = child.lock({ kind: 'lock', name: scope.name }, { waitMs: 0 }).then(() => 'granted', String);
  await sleep(10);
  child.pause();
  await sleep(10_000);
  child.resume();
  await sleep(1000);
  proxy.heal();
  expect(await trying).toBe('granted');
});
