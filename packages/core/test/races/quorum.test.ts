import type { RedisServer } from '@redlatch/testing';
import { LockUnavailableError } from 'redlatch';
import {
  admitted,
  behindProxies,
  keysOn,
  onNodes,
  onSimulatedNodes,
  takenOn,
  waitersOf,
} from '../redlock/quorum.js';
import { getters, nextTurn, sleep, waitFor, wallNow, type Scope } from '../support/index.js';
import { openFailFast } from './fail-fast.js';

/** The tokens of the holders on one node. */
async function tokensOn(scope: Scope, node: RedisServer): Promise<number[]> {
  const [key = 'none'] = await keysOn(scope, node);
  const fields = (await node.command('HKEYS', key)) as string[];
  const records = fields.filter((field) => /^[hl]:/.test(field)).map((f) => node.command('HGET', key, f));
  return (await Promise.all(records)).map((record) => parseInt(String(record))).filter(Boolean);
}

onSimulatedNodes(3, 'two empty nodes are not trusted before a slower witness has answered', async (scope) => {
  const nodes = await scope.ownServers();
  const { locks } = await behindProxies(scope);
  const hold = await locks.getLock(scope.name).lock({ leaseMs: 600_000 });
  await takenOn(scope);
  const [first, second] = nodes;
  await Promise.all([first.restart(), second.restart()]);
  for (const [index, node] of [first, second].entries())
    await node.command('HSET', `${scope.prefix}:ledger`, 'identity', `run${index}/${wallNow() - 60_000}`);

  const witness = (await scope.proxies())[2];
  witness.delay(20);
  const rival = await scope.client({ via: [first, second, witness] });
  await admitted(scope);
  await expect(rival.getLock(scope.name).lock({ waitMs: 500 })).rejects.toThrow(
    /it started empty, and does not vote/,
  );
  const token = await first.command('HGET', `${scope.prefix}:ledger`, 'token');
  expect(Number(token)).toBeGreaterThanOrEqual(hold.fencingToken);
});

onNodes(3, 'calls that met one silent and one failing node finish once a majority is back', async (scope) => {
  const { locks, proxies, failures } = await openFailFast(scope);
  const hold = await locks.getLock(scope.name).lock({ leaseMs: 60_000 });
  await takenOn(scope);
  proxies[0].swallow();
  proxies[1].refuse();
  const calls = Promise.all([locks.getLock('a').lock(), locks.getLock('b').tryLock(), hold.extend(600_000)]);
  const heal = waitFor(() => failures[1] > 0).then(() => proxies[1].heal());
  expect((await Promise.all([calls, heal]))[0]).toMatchObject([{ name: 'a' }, { name: 'b' }, undefined]);
  expect(hold.remainingMs).toBeGreaterThan(60_000);
});

for (const [held, wanted] of [
  ['lock', 'lock'],
  ['write', 'read'],
  ['read', 'write'],
]) {
  onSimulatedNodes(
    3,
    `a ${held} hold takes a node back from a ${wanted} waiter, with its own token`,
    async (scope) => {
      const [{ locks }, rival] = [await behindProxies(scope), await scope.client()];
      const lock = getters[held](locks, scope.name, { owner: 'job' });
      const hold = await lock.lock();
      await takenOn(scope);
      const waiting = getters[wanted](rival, scope.name).lock();
      await waitersOf(lock, 1);
      for (const node of scope.servers) {
        await node.command('DEL', ...(await keysOn(scope, node)));
        // The waiter's next poll makes the key again.
        await takenOn(scope, [node]);
        await waitFor(async () => {
          await hold.extend(30_000);
          return (await tokensOn(scope, node)).join() === String(hold.fencingToken);
        });
      }
      const again = await getters[held](await scope.client(), scope.name, { owner: 'job' }).lock();
      expect(again.fencingToken).toBe(hold.fencingToken);
      await Promise.all([again.unlock(), hold.unlock()]);
      expect((await waiting).fencingToken).toBeGreaterThan(hold.fencingToken);
    },
  );
}

onNodes(3, "a write hold takes back a node that its owner's read hold took back first", async (scope) => {
  const { locks } = await behindProxies(scope);
  const lock = locks.getReadWriteLock(scope.name);
  const holds = await locks.asOwner(async () => [
    await lock.writeLock().lock(),
    await lock.readLock().lock(),
  ]);
  const [node] = scope.servers;
  const holding = async (count: number) => (await tokensOn(scope, node)).length === count;
  await waitFor(() => holding(2));
  await node.command('DEL', ...(await keysOn(scope, node)));
  for (const [index, hold] of holds.toReversed().entries())
    await waitFor(async () => (await hold.extend(30_000), holding(index + 1)));
});

onNodes(3, 'an acquire that lands again after an extension does not shorten the lease', async (scope) => {
  const { locks, connections } = await behindProxies(scope);
  const lock = locks.getLock(scope.name);
  const hold = await lock.lock({ leaseMs: 20_000 });
  await hold.extend(600_000);
  for (const { adapter, calls } of connections) {
    const call = calls.findLast(({ args }) => args.some((arg) => arg.startsWith('lock.acquire')))!;
    // As the newest batch, or Redis might refuse it for being late.
    await adapter.run({ ...call, args: call.args.with(1, call.args[1].replace(/ \d+"/, ' 1000000"')) });
  }
  expect(await lock.remainTimeToLive()).toBeGreaterThan(20_000);
});

onSimulatedNodes(
  3,
  'a closed client stops asking a distant node that nobody can declare trusted',
  async (scope) => {
    const nodes = await scope.ownServers();
    const { locks, proxies, connections } = await behindProxies(scope);
    await nodes[0].command('FLUSHALL');
    proxies[0].delay(80);
    proxies[1].refuse();
    await expect(locks.getLock(scope.name).lock({ waitMs: 500 })).rejects.toThrow(LockUnavailableError);
    await locks.close();
    const pings = () => connections[0].calls.filter(({ args }) => args.join().includes('server.ping')).length;
    // What was asked for before the close may leave in the next turn.
    await nextTurn();
    const atClose = pings();
    expect(atClose).toBeGreaterThan(1);
    await sleep(1000);
    expect(pings()).toBe(atClose);
  },
);
