import { LockLostError } from 'redlatch';
import { getters, settlesWithin, sleep, times, waitFor } from '../support/index.js';
import {
  behindProxies,
  eraseOn,
  EXCLUSIVE_KINDS,
  forSimulatedKinds,
  freeOn,
  onNodes,
  onSimulatedNodes,
  takenOn,
} from './quorum.js';

for (const [state, fault] of [
  ['dead', 'refuse'],
  ['silent', 'swallow'],
] as const) {
  forSimulatedKinds([...EXCLUSIVE_KINDS, 'read'], `nothing waits for a ${state} node`, async (scope, get) => {
    const { locks, proxies } = await behindProxies(scope);
    proxies[0][fault]();
    // A hundred calls, each of which would give a node three seconds.
    const cycles = (async () => {
      for (let round = 0; round < 50; round++) await (await get(locks).lock({ waitMs: 0 })).unlock();
    })();
    expect(await settlesWithin(cycles, 1000)).toBe(true);
    await cycles;
    proxies[0].heal();
    await freeOn(scope, scope.servers.slice(1));
  });

  onNodes(3, `locks are taken and freed beside a real ${state} node`, async (scope) => {
    const { locks, proxies } = await behindProxies(scope);
    proxies[0][fault]();
    for (const kind of [...EXCLUSIVE_KINDS, 'read'])
      await (await getters[kind](locks, `${scope.name}-${kind}`).lock({ waitMs: 0 })).unlock();
    proxies[0].heal();
    await freeOn(scope, scope.servers.slice(1));
  });

  onSimulatedNodes(
    5,
    `a hold is renewed and excludes others with two of five nodes ${state}`,
    async (scope) => {
      const { locks, proxies } = await behindProxies(scope, 2500);
      const hold = await locks.getLock(scope.name).lock();
      await takenOn(scope);
      proxies[1][fault]();
      proxies[3][fault]();
      await freeOn(scope, [scope.servers[1], scope.servers[3]]);
      expect(await (await scope.client()).getLock(scope.name).tryLock({ waitMs: 1000 })).toBeNull();
      expect(hold.signal.aborted).toBe(false);
      await hold.unlock();
    },
  );

  onSimulatedNodes(3, `the backlog for a ${state} node does not grow with the work done`, async (scope) => {
    const { locks, proxies, connections } = await behindProxies(scope);
    // Each operation has ids of its own, which a resend repeats.
    const sent = (node: number) => new Set(connections[node].calls.flatMap((call) => call.args)).size;
    const work = (rounds: number) =>
      times(50, async (index) => {
        for (let round = 0; round < rounds; round++) await locks.getLock(`n${index}`).withLock(() => {});
      });
    proxies[0][fault]();
    await work(100);
    proxies[0].heal();
    await waitFor(async () => {
      await locks.getLock(scope.name).withLock(() => {});
      return connections[0].calls.some((call) => call.keys.some((key) => key.endsWith(scope.name)));
    });
    // What was held back for the node has been sent by now.
    expect(sent(0)).toBeLessThan(sent(1) / 4);
  });
}

forSimulatedKinds(
  EXCLUSIVE_KINDS,
  'a hold survives one node that has lost it, but not two at once',
  async (scope, get) => {
    const hold = await get(await scope.client({ watchdogMs: 2000 })).lock();
    await takenOn(scope);
    await eraseOn(scope, scope.servers[0]);
    await sleep(2500);
    expect(hold.signal.aborted).toBe(false);

    // A renewal between the two erasures would put the lock back.
    await waitFor(async () => {
      await times(2, (node) => eraseOn(scope, scope.servers[node]));
      return hold.signal.aborted;
    });
    expect(hold.signal.reason).toBeInstanceOf(LockLostError);
    await freeOn(scope);
  },
);

forSimulatedKinds(EXCLUSIVE_KINDS, 'renewal on a minority does not keep a hold', async (scope, get) => {
  const { locks, proxies } = await behindProxies(scope, 1500);
  const rival = get(await scope.client());
  const hold = await get(locks).lock();
  proxies[0].swallow();
  proxies[1].swallow();
  await rival.withLock(() => expect(hold.remainingMs).toBe(0));
  expect(hold.signal.aborted).toBe(true);
  for (const proxy of proxies) proxy.heal();
  await freeOn(scope);
});

onSimulatedNodes(3, 'validity is the lease less the time that the majority took', async (scope) => {
  const { locks, proxies } = await behindProxies(scope);
  proxies[0].swallow();
  proxies[1].swallow();
  const pending = locks.getLock(scope.name).lock({ leaseMs: 20_000 });
  await takenOn(scope, [scope.servers[2]]);
  await sleep(500);
  proxies[0].heal();
  expect((await pending).remainingMs).toBeLessThan(19_500);
  proxies[1].heal();
});

onSimulatedNodes(3, 'a majority that arrives after the lease is not handed to the caller', async (scope) => {
  const { locks, proxies } = await behindProxies(scope);
  proxies[0].delay(400);
  proxies[1].delay(400);
  await expect(locks.getLock(scope.name).lock({ leaseMs: 200, waitMs: 1500 })).rejects.toMatchObject({
    code: expect.stringMatching(/^LOCK_(UNAVAILABLE|TIMEOUT)$/),
  });
  for (const proxy of proxies) proxy.heal();
});
