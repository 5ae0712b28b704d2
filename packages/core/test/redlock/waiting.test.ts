import { now, settlesWithin, sleep, times } from '../support/index.js';
import {
  behindProxies,
  EXCLUSIVE_KINDS,
  FENCED_KINDS,
  forSimulatedKinds,
  freeOn,
  onNodes,
  onSimulatedNodes,
  takenOn,
  waitersOf,
} from './quorum.js';

forSimulatedKinds(
  EXCLUSIVE_KINDS,
  'a three-way split resolves long before a lease ends',
  async (scope, get) => {
    const clients = await times(3, () => behindProxies(scope));
    // Each client reaches only a node of its own, and wins it.
    clients.forEach(({ proxies }, own) => proxies.forEach((proxy, node) => node !== own && proxy.swallow()));
    let inside = 0;
    const turns = times(3, (index) =>
      get(clients[index].locks).withLock(async () => {
        expect(++inside).toBe(1);
        await sleep(10);
        inside--;
      }),
    );
    await takenOn(scope);
    for (const proxy of clients.flatMap(({ proxies }) => proxies)) proxy.heal();
    expect(await settlesWithin(turns, 3000)).toBe(true);
    await turns;
    await freeOn(scope);
  },
);

forSimulatedKinds(
  EXCLUSIVE_KINDS,
  'a two-way split resolves while the third node is silent',
  async (scope, get) => {
    const clients = await times(2, () => behindProxies(scope));
    clients.forEach(({ proxies }, own) => proxies.forEach((proxy, node) => node !== own && proxy.swallow()));
    const turns = times(2, (index) => get(clients[index].locks).withLock(() => {}));
    await takenOn(scope, scope.servers.slice(0, 2));
    for (const { proxies } of clients) proxies.slice(0, 2).forEach((proxy) => proxy.heal());
    expect(await settlesWithin(turns, 3000)).toBe(true);
    await turns;
  },
);

for (const on of [onNodes, onSimulatedNodes]) {
  on(5, 'clients that reach the nodes in different orders all get their turns', async (scope) => {
    const tokens: number[] = [];
    let inside = 0;
    await times(4, async (index) => {
      const { locks, proxies } = await behindProxies(scope);
      proxies.forEach((proxy, node) => proxy.delay(((node + index) % 5) * 2));
      for (let round = 0; round < 15; round++) {
        await locks.getLock(scope.name).withLock(async ({ fencingToken }) => {
          expect(++inside).toBe(1);
          tokens.push(fencingToken);
          await sleep(2);
          inside--;
        });
      }
    });
    expect(tokens).toEqual([...new Set(tokens)].sort((a, b) => a - b));
    await freeOn(scope);
  });
}

forSimulatedKinds(FENCED_KINDS, 'a waiter sends each node about one command a second', async (scope, get) => {
  const hold = await get(await scope.client()).lock();
  await takenOn(scope);
  const { locks, calls } = await scope.open();
  const waiting = get(locks).lock();
  await sleep(500);
  const [before, since] = [calls.length, now()];
  await sleep(3000);
  expect(calls.length - before).toBeLessThanOrEqual((now() - since) / 1000 + 3);
  await hold.unlock();
  await waiting;
});

for (const silent of [undefined, 0, 2]) {
  onSimulatedNodes(
    3,
    `a release wakes the waiter, with ${silent === undefined ? 'no node' : `node ${silent}`} silent`,
    async (scope) => {
      const clients = await times(2, () => behindProxies(scope));
      if (silent !== undefined) for (const { proxies } of clients) proxies[silent].swallow();
      const locks = clients.map((client) => client.locks.getLock(scope.name));
      // Thirty handovers, each of which would take a second if the waiter only checked in.
      const relay = (async () => {
        let hold = await locks[0].lock();
        for (let turn = 1; turn <= 30; turn++) {
          const next = locks[turn % 2].lock();
          await waitersOf(locks[0], 1);
          await hold.unlock();
          hold = await next;
        }
      })();
      expect(await settlesWithin(relay, 5000)).toBe(true);
      await relay;
    },
  );
}

onSimulatedNodes(3, 'a killed holder costs its lease, and a killed waiter a few seconds', async (scope) => {
  // A node on which the dead waiter outlives our hold keeps the key until our lease would have ended.
  const lock = (await scope.client({ watchdogMs: 6000 })).getLock(scope.name);
  const [holder, waiter] = await Promise.all([scope.spawn({ watchdogMs: 2000 }), scope.spawn()]);
  await holder.lock({ kind: 'lock', name: scope.name });
  waiter.lock({ kind: 'lock', name: scope.name }).catch(() => {});
  await waitersOf(lock, 1);
  await Promise.all([holder.kill(), waiter.kill()]);
  await lock.withLock(() => {}, { waitMs: 10_000 });
  await freeOn(scope);
});
