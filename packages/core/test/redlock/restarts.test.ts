import { createRedlockClient, LockUnavailableError, type Lock, type UnfencedHold } from 'redlatch';
import { sleep, waitFor } from '../support/index.js';
import {
  admitted,
  behindProxies,
  EXCLUSIVE_KINDS,
  forSimulatedKinds,
  onNodes,
  onSimulatedNodes,
  takenOn,
} from './quorum.js';

/** Resolves once the rival has had the lock, and fails if the hold was still valid then. */
function entersAfter(hold: UnfencedHold, rival: Lock): Promise<void> {
  const entered = rival.withLock(() => expect(hold.remainingMs).toBe(0), { waitMs: 50_000 });
  entered.catch(() => {});
  return entered;
}

forSimulatedKinds(
  EXCLUSIVE_KINDS,
  'a node that restarts empty lets no second holder in',
  async (scope, get) => {
    const nodes = await scope.ownServers();
    const { locks, proxies } = await behindProxies(scope, 1000);
    // The hold stands on nodes 0 and 1 alone, and its lease is longer than any client's watchdog.
    proxies[2].refuse();
    const hold = await get(locks).lock({ leaseMs: 5000 });
    await nodes[1].restart();
    const rival = get(await scope.client({ watchdogMs: 500 }));
    expect(hold.remainingMs).toBeGreaterThan(0);
    await entersAfter(hold, rival);
  },
);

onNodes(3, 'a real node that restarts empty lets no second holder in', async (scope) => {
  const nodes = await scope.ownServers();
  const { locks, proxies } = await behindProxies(scope, 1000);
  const rival = (await scope.client({ watchdogMs: 500 })).getLock(scope.name);
  proxies[2].refuse();
  const hold = await locks.getLock(scope.name).lock({ leaseMs: 3000, waitMs: 30_000 });
  await nodes[1].restart();
  await entersAfter(hold, rival);
});

onSimulatedNodes(3, 'nor while the only node that remembers the hold is out of reach', async (scope) => {
  const nodes = await scope.ownServers();
  const [holder, rival] = [await behindProxies(scope, 500), await behindProxies(scope, 500)];
  holder.proxies[2].refuse();
  rival.proxies[0].refuse();
  const hold = await holder.locks.getLock(scope.name).lock({ leaseMs: 5000 });
  await nodes[1].restart();
  const entered = entersAfter(hold, rival.locks.getLock(scope.name));
  await waitFor(() => hold.signal.aborted);
  rival.proxies[0].heal();
  await entered;
});

for (const [count, restarted] of [
  [5, 2],
  [5, 4],
  [3, 2],
]) {
  onSimulatedNodes(
    count,
    `${restarted} of ${count} nodes that restart empty let no second holder in`,
    async (scope) => {
      const nodes = await scope.ownServers();
      const { locks } = await behindProxies(scope, 1000);
      const hold = await locks.getLock(scope.name).lock({ leaseMs: 5000 });
      await takenOn(scope);
      await Promise.all(nodes.slice(0, restarted).map((node) => node.restart()));
      const rival = (await scope.client({ watchdogMs: 500 })).getLock(scope.name);
      expect(hold.remainingMs).toBeGreaterThan(0);
      await entersAfter(hold, rival);
    },
  );
}

onSimulatedNodes(
  3,
  'a rolling restart of all nodes under a long lease lets no second holder in',
  async (scope) => {
    const nodes = await scope.ownServers();
    const { locks } = await behindProxies(scope, 500);
    const hold = await locks.getLock(scope.name).lock({ leaseMs: 8000 });
    await takenOn(scope);
    const entered = entersAfter(hold, (await scope.client({ watchdogMs: 500 })).getLock(scope.name));
    for (const node of nodes) {
      await node.restart();
      await admitted(scope, [node]);
    }
    expect(hold.remainingMs).toBeGreaterThan(0);
    await entered;
  },
);

onSimulatedNodes(
  3,
  'a renewed hold is kept or told during a rolling restart, and never shared',
  async (scope) => {
    const nodes = await scope.ownServers();
    const { locks } = await behindProxies(scope, 2000);
    const hold = await locks.getLock(scope.name).lock();
    await takenOn(scope);
    const entered = entersAfter(hold, (await scope.client({ watchdogMs: 2000 })).getLock(scope.name));
    for (const node of nodes) {
      await node.restart();
      await sleep(2500);
      if (node === nodes[0]) expect(hold.signal.aborted).toBe(false);
    }
    await hold.unlock().catch((error) => expect(error).toBe(hold.signal.reason ?? 'no loss was signalled'));
    await entered;
  },
);

onSimulatedNodes(3, 'a restarted node does not stop the others, and votes again in time', async (scope) => {
  const nodes = await scope.ownServers();
  const { locks } = await behindProxies(scope, 1000);
  const lock = locks.getLock(scope.name);
  await nodes[0].restart();
  await lock.withLock(() => {}, { waitMs: 0 });
  await waitFor(
    async () => (
      await lock.withLock(() => {}),
      nodes[0].command('HGET', `${scope.prefix}:ledger`, 'trusted')
    ),
  );
  await nodes[1].kill();
  expect(await lock.withLock(() => 'granted', { waitMs: 10_000 })).toBe('granted');
});

for (const on of [onNodes, onSimulatedNodes]) {
  on(3, 'nodes that restart with their data keep the hold and vote at once', async (scope) => {
    const nodes = await scope.ownServers();
    const { locks } = await behindProxies(scope);
    const hold = await locks.getLock(scope.name).lock();
    await takenOn(scope);
    await Promise.all(nodes.map((node) => node.restart({ keepData: true })));
    const rival = await scope.client();
    expect(await rival.getLock(scope.name).tryLock()).toBeNull();
    expect(await rival.getLock('other').tryLock()).not.toBeNull();
    await hold.extend(1000);
  });
}

forSimulatedKinds(EXCLUSIVE_KINDS, 'a fresh set grants the first attempt', async (scope, get) => {
  await scope.ownServers();
  expect(await get(await scope.client()).tryLock()).not.toBeNull();
});

for (const on of [onNodes, onSimulatedNodes]) {
  on(5, 'clients that find a fresh set together can all use it at once', async (scope) => {
    await scope.ownServers();
    const attempt = async (name: string) => (await scope.client()).getLock(name).tryLock();
    expect(await Promise.all(['a', 'b', 'c', 'd'].map(attempt))).not.toContain(null);
  });
}

onSimulatedNodes(
  3,
  'empty nodes do not pass for a fresh set while another is out of reach',
  async (scope) => {
    const nodes = await scope.ownServers();
    const { locks } = await behindProxies(scope);
    await locks.getLock(scope.name).lock({ leaseMs: 60_000 });
    await takenOn(scope);
    await Promise.all(nodes.slice(1).map((node) => node.restart()));
    const connections = await Promise.all(nodes.map(({ url }) => scope.connect(url)));
    nodes[0].pause();
    const rival = createRedlockClient({
      nodes: connections.map(({ adapter }) => adapter),
      prefix: scope.prefix,
    });
    scope.defer(() => rival.close());
    scope.defer(() => nodes[0].resume());
    await expect(rival.getLock(scope.name).tryLock({ waitMs: 1500 })).rejects.toThrow(LockUnavailableError);
  },
);
