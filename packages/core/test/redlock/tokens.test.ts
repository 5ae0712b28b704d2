import fc from 'fast-check';
import { sleep, times, type Scope } from '../support/index.js';
import {
  admitted,
  behindProxies,
  FENCED_KINDS,
  forKinds,
  forSimulatedKinds,
  onSimulatedNodes,
  takenOn,
} from './quorum.js';

/** Decades ahead of the clock, in microseconds. */
const FAR_AHEAD = 4e15;

function setCounters(scope: Scope, counters: number[]): Promise<unknown> {
  return Promise.all(
    counters.map((value, node) =>
      scope.servers[node].command('HSET', `${scope.prefix}:ledger`, 'token', String(value)),
    ),
  );
}

/** A new client, which remembers no token and never reaches the other nodes. */
async function clientsFor(scope: Scope, majorities: number[][]) {
  const clients = await times(majorities.length, () => behindProxies(scope));
  clients.forEach(({ proxies }, index) =>
    proxies.forEach((proxy, node) => majorities[index].includes(node) || proxy.refuse()),
  );
  return clients.map(({ locks }) => locks);
}

function expectRising(tokens: number[]): void {
  expect(tokens.every(Number.isSafeInteger)).toBe(true);
  expect(tokens).toEqual([...new Set(tokens)].sort((a, b) => a - b));
}

for (const [declare, kinds] of [
  [forKinds, ['lock']],
  [forSimulatedKinds, [...FENCED_KINDS, 'read']],
] as const) {
  declare(kinds, 'tokens rise when the next majority lacks the highest counter', async (scope, get) => {
    const clients = await clientsFor(scope, [
      [0, 1],
      [1, 2],
      [0, 2],
    ]);
    await setCounters(scope, [FAR_AHEAD, 1, 1000]);
    const tokens: number[] = [];
    for (const index of [0, 1, 2, 1, 0])
      tokens.push(await get(clients[index]).withLock((h) => h.fencingToken));
    expect(tokens[0]).toBeGreaterThan(FAR_AHEAD);
    expectRising(tokens);
  });
}

onSimulatedNodes(
  3,
  'a token is known to a majority before it is used, not only once it is released',
  async (scope) => {
    const [first, second] = await times(2, () => behindProxies(scope));
    first.proxies[2].refuse();
    second.proxies[0].refuse();
    await setCounters(scope, [FAR_AHEAD, 1, 1]);
    const abandoned = await first.locks.getLock(scope.name).lock({ leaseMs: 1000 });
    for (const proxy of first.proxies) proxy.refuse();
    const next = await second.locks.getLock(scope.name).lock();
    expectRising([FAR_AHEAD, abandoned.fencingToken, next.fencingToken]);
    for (const proxy of first.proxies) proxy.heal();
  },
);

onSimulatedNodes(
  5,
  'tokens rise over random majorities, counters and queues of local callers',
  async (scope) => {
    const majorities = fc.sample(fc.shuffledSubarray([0, 1, 2, 3, 4], { minLength: 3, maxLength: 3 }), {
      seed: 4,
      numRuns: 5,
    });
    const clients = await clientsFor(scope, majorities);
    const steps = fc.sample(
      fc.record({
        client: fc.nat(4),
        node: fc.nat(4),
        jump: fc.nat(1e9),
        callers: fc.integer({ min: 1, max: 6 }),
      }),
      { seed: 4, numRuns: 30 },
    );
    await setCounters(scope, [1, FAR_AHEAD, 1e6, FAR_AHEAD / 2, FAR_AHEAD + 1e12]);
    const tokens: number[] = [];
    for (const { client, node, jump, callers } of steps) {
      await scope.servers[node].command('HINCRBY', `${scope.prefix}:ledger`, 'token', String(jump));
      const lock = clients[client].getLock(scope.name);
      await times(callers, () => lock.withLock((hold) => tokens.push(hold.fencingToken)));
    }
    expectRising(tokens);
  },
);

onSimulatedNodes(3, 'a node that restarts empty learns the counter before it votes', async (scope) => {
  const nodes = await scope.ownServers();
  const [first, second] = await times(2, () => behindProxies(scope, 1000));
  first.proxies[2].refuse();
  await setCounters(scope, [FAR_AHEAD, 1, 1]);
  const before = await first.locks.getLock(scope.name).withLock((hold) => hold.fencingToken);

  // Only nodes 0 and 1 know that token. Node 1 forgets it, and then forms a majority with node 2.
  await nodes[1].restart();
  const meanwhile = second.locks.getLock('other');
  await meanwhile.withLock(() => {}, { waitMs: 20_000 });
  await admitted(scope);
  second.proxies[0].refuse();
  const after = await second.locks.getLock(scope.name).lock({ waitMs: 20_000 });
  expectRising([before, after.fencingToken]);
});

onSimulatedNodes(
  3,
  'a node that restarts empty is not admitted on the word of one that missed a token',
  async (scope) => {
    const nodes = await scope.ownServers();
    const [first, second] = await times(2, () => behindProxies(scope, 1000));
    first.proxies[2].refuse();
    second.proxies[0].refuse();
    await setCounters(scope, [FAR_AHEAD, 1, 1]);
    const before = await first.locks.getLock(scope.name).withLock((hold) => hold.fencingToken);
    await first.locks.close();

    await nodes[1].restart();
    const next = second.locks.getLock(scope.name).lock({ waitMs: 30_000 });
    void sleep(3000).then(() => second.proxies[0].heal());
    expectRising([before, (await next).fencingToken]);
  },
);

onSimulatedNodes(3, 'tokens rise when every node restarts empty', async (scope) => {
  const nodes = await scope.ownServers();
  const lock = (await scope.client({ watchdogMs: 1000 })).getLock(scope.name);
  const before = await lock.withLock(async (hold) => (await takenOn(scope), hold.fencingToken));
  await Promise.all(nodes.map((node) => node.restart()));
  const after = await (await scope.client()).getLock(scope.name).lock({ waitMs: 20_000 });
  expectRising([before, after.fencingToken]);
});
