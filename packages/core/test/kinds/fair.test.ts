import { LockTimeoutError } from 'redlatch';
import { expectRising, failureOf, scenario, simulated, sleep, times, waitFor } from '../support/index.js';
import { deafClient, enqueue, queued, range } from './queue.js';

scenario('waiters of several clients are served in arrival order, with rising tokens', async (scope) => {
  const { name } = scope;
  const clients = await times(3, () => scope.client());
  const first = await clients[0].getFairLock(name).lock();
  const served: number[] = [];
  const calls = [];
  for (const [index, client] of [2, 0, 0, 1, 2, 2, 1, 0, 1].entries()) {
    const turn = () => clients[client].getFairLock(name).withLock((hold) => (served.push(index), hold));
    calls.push((await enqueue(clients[0], name, turn)).granted);
  }
  await first.unlock();
  expectRising([first, ...(await Promise.all(calls))].map((hold) => hold.fencingToken));
  expect(served).toEqual(range(9));
});

scenario('500 calls made in one tick on a cold script cache are served in order', async (scope) => {
  await scope.ownServers();
  const lock = (await scope.client()).getFairLock(scope.name);
  const served: number[] = [];
  await times(500, (index) => lock.withLock(() => served.push(index)));
  expect(served).toEqual(range(500));
});

simulated('eight holders that never unlock are served in order as their leases end', async (scope) => {
  const { name } = scope;
  const clients = await times(2, () => scope.client());
  const first = await clients[0].getFairLock(name).lock();
  const calls = [];
  for (const index of range(8)) {
    const take = () => clients[index % 2].getFairLock(name).lock({ leaseMs: 600 });
    calls.push((await enqueue(clients[0], name, take)).granted);
  }
  await first.unlock();
  const holds = await Promise.all(calls);
  expectRising(holds.map((hold) => hold.fencingToken));
  expect(holds.slice(0, -1).map((hold) => hold.remainingMs)).toEqual(Array(7).fill(0));
});

scenario('a holder that asks again goes to the back', async (scope) => {
  const [eager, other] = await times(2, () => scope.client());
  const lock = eager.getFairLock(scope.name);
  const first = await lock.lock();
  const { granted } = await enqueue(eager, scope.name, () =>
    other.getFairLock(scope.name).withLock((hold) => hold),
  );
  const [, again] = await Promise.all([first.unlock(), lock.lock()]);
  expectRising([first, await granted, again].map((hold) => hold.fencingToken));
});

scenario('a re-entry passes the queue', async (scope) => {
  const [locks, other] = await times(2, () => scope.client());
  const owned = (client: typeof locks) => client.getFairLock(scope.name, { owner: 'job' });
  const outer = await owned(locks).lock();
  await enqueue(locks, scope.name, () => other.getFairLock(scope.name).lock());
  expect((await owned(other).tryLock())?.fencingToken).toBe(outer.fencingToken);
  expect(await locks.inspect(scope.name)).toMatchObject({ waiterCount: 1 });
});

simulated('no single attempt gets in while the head waiter is on its way', async (scope) => {
  const { name } = scope;
  const [proxy] = await scope.proxies();
  const [locks, slow] = await Promise.all([scope.client(), scope.client({ via: [proxy] })]);
  const first = await locks.getFairLock(name).lock();
  const { granted } = await enqueue(locks, name, () => slow.getFairLock(name).lock());
  proxy.swallow();
  await first.unlock();
  const rivals = [locks.getFairLock(name), locks.getLock(name), locks.getMultiLock([name])];
  expect(await Promise.all(rivals.map((rival) => rival.tryLock()))).toEqual([null, null, null]);
  proxy.heal();
  expectRising([first.fencingToken, (await granted).fencingToken]);
});

scenario('a release tells the head waiter and nobody else', async (scope) => {
  const { name } = scope;
  const [server] = await scope.ownServers();
  const locks = await scope.client();
  const first = await locks.getFairLock(name).lock();
  const told: number[] = [];
  const calls = [];
  for (const index of range(4)) {
    const { locks: waiter, connections } = await scope.open();
    const { adapter } = connections[0];
    const open = adapter.openSubscriber.bind(adapter);
    adapter.openSubscriber = (listener) =>
      open({ ...listener, onMessage: (...message) => (told.push(index), listener.onMessage(...message)) });
    calls.push((await enqueue(locks, name, () => waiter.getFairLock(name).lock())).granted);
  }
  await waitFor(async () => ((await server.command('PUBSUB', 'CHANNELS')) as string[]).length === 4);
  await first.unlock();
  await calls[0];
  await waitFor(() => told.length > 0);
  expect(told).toEqual([0]);
  expect(await server.command('INFO', 'commandstats')).toContain('cmdstat_publish:calls=1,');
});

simulated('waiters that give up leave the head, middle and tail, and the rest keep order', async (scope) => {
  const { name } = scope;
  const [locks, other] = await times(2, () => scope.client());
  const first = await locks.getFairLock(name).lock();
  const leaving = new AbortController();
  const served: string[] = [];
  const calls = [];
  for (const label of ['head', 'a', 'middle', 'b', 'tail']) {
    const options = { label, signal: label.length > 1 ? leaving.signal : undefined };
    const turn = () => other.getFairLock(name).withLock(() => served.push(label), options);
    calls.push((await enqueue(locks, name, turn)).granted);
  }
  leaving.abort();
  expect(await failureOf(other.getFairLock(name).lock({ waitMs: 300 }))).toBeInstanceOf(LockTimeoutError);
  // On the same connection, so this comes after the departures.
  expect((await other.inspect(name)).waiters.map(({ label }) => label)).toEqual(['a', 'b']);
  await first.unlock();
  await Promise.allSettled(calls);
  expect(served).toEqual(['a', 'b']);
  expect(await locks.getFairLock(name).tryLock()).not.toBeNull();
});

simulated('a wait that times out with its reply outstanding leaves the queue clean', async (scope) => {
  const { name } = scope;
  const [proxy] = await scope.proxies();
  const [locks, slow] = await Promise.all([scope.client(), scope.client({ via: [proxy] })]);
  const first = await locks.getFairLock(name).lock();
  proxy.swallow();
  await failureOf(slow.getFairLock(name).tryLock({ waitMs: 100 }));
  proxy.heal();
  await slow.close();
  await first.unlock();
  expect(await scope.keys(`*:${name}`)).toEqual([]);
});

for (const fault of ['none', 'refuse', 'swallow'] as const) {
  simulated(`a waiter keeps its place for longer than a check-in lasts; fault: ${fault}`, async (scope) => {
    const { name } = scope;
    const [proxy] = await scope.proxies();
    const [locks, early, late] = await times(3, (index) => scope.client(index === 1 ? { via: [proxy] } : {}));
    const first = await locks.getFairLock(name).lock();
    const served: string[] = [];
    const calls = [];
    for (const [label, client] of Object.entries({ a: early, b: late, c: early, d: late })) {
      const turn = () => client.getFairLock(name).withLock(() => served.push(label));
      calls.push((await enqueue(locks, name, turn)).granted);
    }
    if (fault !== 'none') proxy[fault]();
    await sleep(5500);
    proxy.heal();
    await queued(locks, name, 4);
    await first.unlock();
    await Promise.all(calls);
    expect(served).toEqual(['a', 'b', 'c', 'd']);
  });
}

simulated('a waiter whose turn comes during a short reconnect still gets it', async (scope) => {
  const { name } = scope;
  const [proxy] = await scope.proxies();
  const [locks, early] = await Promise.all([scope.client(), scope.client({ via: [proxy] })]);
  const first = await locks.getFairLock(name).lock();
  const head = await enqueue(locks, name, () => early.getFairLock(name).withLock((hold) => hold));
  const tail = await enqueue(locks, name, () => locks.getFairLock(name).lock());
  proxy.refuse();
  await first.unlock();
  proxy.heal();
  expectRising([(await head.granted).fencingToken, (await tail.granted).fencingToken]);
});

simulated('a client that is busy taking its turns keeps the places of its other waiters', async (scope) => {
  const { name } = scope;
  const [proxy] = await scope.proxies();
  const [locks, busy] = await Promise.all([scope.client(), scope.client({ via: [proxy] })]);
  const first = await locks.getFairLock(name).lock();
  const served: number[] = [];
  const backlog = times(70, (index) => busy.getFairLock(name).withLock(() => served.push(index)));
  await queued(locks, name, 70);
  const last = await enqueue(locks, name, () => locks.getFairLock(name).withLock(() => served.push(70)));
  // Each turn takes two round trips, so the backlog lasts longer than one check-in.
  proxy.delay(25);
  await first.unlock();
  await Promise.all([backlog, last.granted]);
  expect(served).toEqual(range(71));
});

simulated('with every message lost, waiters are still served in order', async (scope) => {
  const { name } = scope;
  const [locks, deaf] = await Promise.all([scope.client(), deafClient(scope)]);
  const first = await locks.getFairLock(name).lock();
  const served: number[] = [];
  const turns = times(4, (index) => deaf.getFairLock(name).withLock(() => served.push(index)));
  await queued(locks, name, 4);
  await first.unlock();
  await turns;
  expect(served).toEqual(range(4));
});

simulated('after Redis loses the queue, the waiters of a client rejoin in order', async (scope) => {
  const { name } = scope;
  const [locks, other] = await times(2, () => scope.client());
  await locks.getFairLock(name).lock();
  const served: number[] = [];
  const turns = times(20, (index) => other.getFairLock(name).withLock(() => served.push(index)));
  await queued(locks, name, 20);
  await scope.command('DEL', ...(await scope.keys(`*:${name}`)));
  await turns;
  expect(served).toEqual(range(20));
});
