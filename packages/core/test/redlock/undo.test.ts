import { LockUnavailableError } from 'redlatch';
import { contention, failureOf, holdBack, sleep, waitFor, type Scope } from '../support/index.js';
import {
  behindProxies,
  eraseOn,
  EXCLUSIVE_KINDS,
  forKinds,
  forSimulatedKinds,
  freeOn,
  onNodes,
  onSimulatedNodes,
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

onSimulatedNodes(
  3,
  "an attempt that lands after a later one has won gives away none of that one's votes",
  async (scope) => {
    const { locks, connections } = await behindProxies(scope);
    const first = await (await scope.client()).getLock(scope.name).lock();
    const flow = holdBack(connections[2].adapter, /lock\.acquire/, 1);
    const waiting = locks.getLock(scope.name).lock();
    await contention(locks);
    await first.unlock();
    const hold = await waiting;
    await sleep(10);
    flow();
    await sleep(10);

    await eraseOn(scope, scope.servers[0]);
    await hold.extend(60_000);
    expect(hold.remainingMs).toBeGreaterThan(50_000);
  },
);

onSimulatedNodes(3, 'a vote that is being given back does not count towards a renewal', async (scope) => {
  const { locks, connections } = await behindProxies(scope);
  const first = await (await scope.client()).getLock(scope.name).lock();
  await takenOn(scope);
  await eraseOn(scope, scope.servers[2]);
  const adapter = connections[2].adapter;
  const { run } = adapter;
  // The node grants the first attempt, and hears of neither the yield nor the later attempts.
  adapter.run = (call) => {
    adapter.run = run;
    holdBack(adapter, /lock\.(yield|acquire)/);
    return run(call);
  };
  const waiting = locks.getLock(scope.name).lock();
  await contention(locks);
  await first.unlock();
  const hold = await waiting;

  holdBack(connections[1].adapter, /lock\.renew/);
  await expect(hold.extend(60_000)).rejects.toThrow(LockUnavailableError);
});

onSimulatedNodes(
  3,
  'a token that was stored late does not let a late yield take a vote away',
  async (scope) => {
    const { locks, connections } = await behindProxies(scope);
    await (await scope.client()).getLock(scope.name).lock();
    await takenOn(scope);
    for (const node of scope.servers.slice(0, 2)) await eraseOn(scope, node);
    // The nodes then issue different tokens, and the higher must be stored in a second round.
    await scope.servers[0].command('HSET', `${scope.prefix}:ledger`, 'token', '4000000000000000');
    const flows = [/lock\.reassign/, /lock\.yield/].map((verb) => holdBack(connections[0].adapter, verb, 1));
    const hold = await locks.getLock(scope.name).lock();
    for (const flow of flows) await sleep(10, flow());

    await hold.extend(60_000);
    expect(hold.remainingMs).toBeGreaterThan(50_000);
  },
);

onSimulatedNodes(3, 'a repeated yield takes no vote from a re-entry', async (scope) => {
  const { locks, connections } = await behindProxies(scope);
  const owner = { owner: 'job' };
  const first = await (await scope.client()).getLock(scope.name, owner).lock();
  await takenOn(scope);
  holdBack(connections[2].adapter, /lock\./);
  // The first attempt, and its copy on the other connection.
  holdBack(connections[1].adapter, /lock\.acquire/, 2);
  const hold = await locks.getLock(scope.name, owner).lock();
  for (const call of connections[0].calls.filter(({ args }) => args.join().includes('lock.yield')))
    await connections[0].adapter.run(call).catch(() => {});
  await first.unlock();

  await hold.extend(60_000);
  expect(hold.remainingMs).toBeGreaterThan(50_000);
});

onSimulatedNodes(
  3,
  'a vote that has been won again counts, though its grant came after the majority',
  async (scope) => {
    const { locks, connections, proxies } = await behindProxies(scope);
    const first = await (await scope.client()).getLock(scope.name).lock();
    await takenOn(scope);
    await eraseOn(scope, scope.servers[2]);
    const waiting = locks.getLock(scope.name).lock();
    await sleep(100);
    proxies[2].delay(2);
    await first.unlock();
    const hold = await waiting;

    holdBack(connections[1].adapter, /lock\.renew/);
    await hold.extend(60_000);
    expect(hold.remainingMs).toBeGreaterThan(50_000);
  },
);

onSimulatedNodes(
  3,
  'a hold on a bare majority is extended though one of its nodes is slow',
  async (scope) => {
    const { locks, proxies } = await behindProxies(scope);
    const hold = await locks.getLock(scope.name).lock();
    await takenOn(scope);
    await eraseOn(scope, scope.servers[2]);
    proxies[1].delay(200);
    await hold.extend(60_000);
    expect(hold.remainingMs).toBeGreaterThan(50_000);
  },
);
