import { LockUnavailableError } from 'redlatch';
import { failureOf, waitFor, type Scope } from '../support/index.js';
import {
  behindProxies,
  eraseOn,
  EXCLUSIVE_KINDS,
  forKinds,
  forSimulatedKinds,
  freeOn,
  onNodes,
  takenOn,
} from './quorum.js';

// Leases here last 30 s, so a key that goes sooner was released.

/** Waits until the nodes have run a script that was held back, and all that followed it. */
async function caughtUp(scope: Scope, connections: { raw: { ping(): Promise<string> } }[]): Promise<void> {
  await Promise.all(connections.map(({ raw }) => raw.ping()));
  await freeOn(scope);
}

forKinds(EXCLUSIVE_KINDS, 'an attempt that wins only a minority gives it back', async (scope, get) => {
  const [mine, theirs] = [get(await scope.client()), get(await scope.client())];
  const hold = await theirs.lock();
  await takenOn(scope);
  await eraseOn(scope, scope.servers[0]);
  expect(await mine.tryLock()).toBeNull();
  await freeOn(scope, [scope.servers[0]]);
  await hold.unlock();
});

forSimulatedKinds(
  EXCLUSIVE_KINDS,
  'grants that land after the caller left are released',
  async (scope, get) => {
    const { locks, proxies, connections } = await behindProxies(scope);
    proxies[0].swallow();
    proxies[1].swallow();
    await expect(get(locks).lock({ waitMs: 300 })).rejects.toThrow(LockUnavailableError);
    await freeOn(scope, [scope.servers[2]]);
    for (const proxy of proxies) proxy.heal();
    await caughtUp(scope, connections);
  },
);

forKinds(EXCLUSIVE_KINDS, 'a grant that lands after the unlock is released', async (scope, get) => {
  const { locks, proxies, connections } = await behindProxies(scope);
  proxies[0].swallow();
  await get(locks).withLock(() => {});
  proxies[0].heal();
  await caughtUp(scope, connections);
});

onNodes(3, 'a late grant is released even if the node has lost the script meanwhile', async (scope) => {
  await scope.ownServers();
  const { locks, proxies, connections } = await behindProxies(scope);
  proxies[0].swallow();
  await locks.getLock(scope.name).withLock(() => {});
  await scope.command('SCRIPT', 'FLUSH');
  proxies[0].heal();
  await waitFor(async () => /cached_scripts:[1-9]/.test((await scope.servers[0].command('INFO')) as string));
  await caughtUp(scope, connections);
});

forKinds(
  EXCLUSIVE_KINDS,
  'lost replies from a majority make one hold, and one release',
  async (scope, get) => {
    const { locks, proxies } = await behindProxies(scope);
    const dropReplies = () => Promise.all(proxies.slice(1).map((proxy) => proxy.dropNextReply(scope.name)));
    const [, hold] = await Promise.all([dropReplies(), get(locks).lock()]);
    expect(await get(await scope.client()).tryLock()).toBeNull();
    await takenOn(scope);
    await Promise.all([dropReplies(), hold.unlock()]);
    await freeOn(scope);
  },
);

onNodes(3, 'a cancelled attempt is undone where it was granted', async (scope) => {
  const { locks, proxies, connections } = await behindProxies(scope);
  proxies[0].swallow();
  proxies[1].swallow();
  const controller = new AbortController();
  const failure = failureOf(locks.getLock(scope.name).lock({ signal: controller.signal }));
  await takenOn(scope, [scope.servers[2]]);
  controller.abort();
  expect(await failure).toBe(controller.signal.reason);
  for (const proxy of proxies) proxy.heal();
  await caughtUp(scope, connections);
});
