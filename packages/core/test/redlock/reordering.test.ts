import { contention, holdBack, holdBackReplies, sleep } from '../support/index.js';
import { behindProxies, eraseOn, keysOn, onSimulatedNodes, takenOn } from './quorum.js';

// Scripts for one node can overtake each other, when one goes round a stuck connection.

onSimulatedNodes(
  3,
  'a grant that runs after its release, and is heard before it, is released again',
  async (scope) => {
    const { locks, connections } = await behindProxies(scope);
    await sleep(50);
    const grant = holdBack(connections[2].adapter, /lock\.acquire/, 1);
    const reply = holdBackReplies(connections[2].adapter, /lock\.release/, 1);
    await (await locks.getLock(scope.name).lock()).unlock();
    await sleep(10);
    grant();
    await sleep(10);
    reply();
    await sleep(20_000);
    expect(await keysOn(scope, scope.servers[2])).toEqual([]);
  },
);

onSimulatedNodes(3, 'a heal that timed out, and lands after the release, is undone', async (scope) => {
  const { locks, connections } = await behindProxies(scope);
  const held = await locks.getLock(scope.name).lock();
  await takenOn(scope);
  await eraseOn(scope, scope.servers[2]);
  const heal = holdBack(connections[2].adapter, /"intent":"heal"/);
  await held.extend(120_000);
  await sleep(15_000);
  await held.unlock();
  await sleep(100);
  expect(await keysOn(scope, scope.servers[2])).toEqual([]);
  heal();
  await sleep(60_000);
  expect(await keysOn(scope, scope.servers[2])).toEqual([]);
});

onSimulatedNodes(3, 'the undo of an earlier attempt does not cut minHoldMs short', async (scope) => {
  const { locks, connections } = await behindProxies(scope);
  const rival = await scope.client();
  const first = await rival.getLock(scope.name).lock();
  await takenOn(scope);
  await eraseOn(scope, scope.servers[2]);
  const late = holdBackReplies(connections[2].adapter, /lock\.acquire/, 1);
  const waiting = locks.getLock(scope.name).lock({ minHoldMs: 10_000 });
  await contention(locks);
  await first.unlock();
  const held = await waiting;
  await sleep(10);
  await eraseOn(scope, scope.servers[0]);
  const release = holdBack(connections[2].adapter, /lock\.release/, 1);
  const unlocked = held.unlock().then(
    () => 'ok',
    (error) => error.name,
  );
  await sleep(5);
  late();
  await sleep(5);
  release();
  const outcome = await unlocked;
  await sleep(10);
  expect([outcome, (await rival.getLock(scope.name).tryLock()) !== null]).toEqual(['ok', false]);
});

onSimulatedNodes(3, 'a re-entry waits for a majority that has the token of its hold', async (scope) => {
  const { locks, connections } = await behindProxies(scope);
  const other = await behindProxies(scope);
  await sleep(50);
  for (const node of scope.servers.slice(0, 2))
    await node.command('HSET', `${scope.prefix}:ledger`, 'token', '4000000000000000');
  holdBack(connections[2].adapter, /lock\.reassign/);
  holdBackReplies(connections[1].adapter, /lock\.acquire/, 1);
  const held = await locks.getLock(scope.name, { owner: 'job' }).lock();
  const flow = holdBack(other.connections[1].adapter, /lock\.acquire/);
  const reentering = other.locks.getLock(scope.name, { owner: 'job' }).lock();
  await sleep(1000);
  flow();
  const again = await reentering;
  expect(held.fencingToken).toBeGreaterThan(4e15);
  expect(again.fencingToken).toBe(held.fencingToken);
});

onSimulatedNodes(
  3,
  'a grant that follows its release is undone, whichever node answered last',
  async (scope) => {
    const { locks, connections } = await behindProxies(scope);
    await sleep(50);
    const grant = holdBack(connections[2].adapter, /lock\.acquire/, 1);
    const reply = holdBackReplies(connections[0].adapter, /lock\.release/, 1);
    const unlocked = (await locks.getLock(scope.name).lock()).unlock();
    await sleep(10);
    reply();
    await unlocked;
    await sleep(10);
    grant();
    await sleep(20_000);
    expect(await keysOn(scope, scope.servers[2])).toEqual([]);
  },
);
