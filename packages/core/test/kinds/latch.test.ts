import { LockConfigError, LockLostError, LockTimeoutError, type LockClient } from 'redlatch';
import {
  failureOf,
  scenario,
  settlesWithin,
  simulated,
  times,
  waitFor,
  type Scope,
} from '../support/index.js';
import { deafClient } from './queue.js';

async function open(scope: Scope) {
  return (await scope.client()).getCountDownLatch(scope.name);
}

/** Starts `count` waits, and resolves once Redis has told each that the latch is counting. */
async function waiters(locks: LockClient, name: string, count: number) {
  let told = 0;
  locks.on('contended', () => told++);
  const outcomes = times(count, () =>
    locks
      .getCountDownLatch(name)
      .wait({ waitMs: 15_000 })
      .then(
        () => 'open',
        (error: Error) => error.name,
      ),
  );
  await waitFor(() => told === count);
  return { outcomes: outcomes.then((all) => [...new Set(all)]) };
}

/** A latch behind a proxy, on a server that knows the script. */
async function proxied(scope: Scope) {
  const [proxy] = await scope.proxies();
  const latch = (await scope.client({ via: [proxy] })).getCountDownLatch(scope.name);
  await latch.getCount();
  return { proxy, latch };
}

scenario('the count is set once, goes down to zero and no further, and can be set again', async (scope) => {
  const [a, b] = await times(2, () => open(scope));
  expect([await a.getCount(), await a.countDown(), await a.wait()]).toEqual([0, 0, undefined]);
  expect(await scope.keys(`*:${scope.name}`)).toEqual([]);
  expect((await times(6, (index) => [a, b][index % 2].trySetCount(5))).filter(Boolean)).toHaveLength(1);
  const left = await times(8, (index) => [a, b][index % 2].countDown());
  expect(left.sort()).toEqual([0, 0, 0, 0, 1, 2, 3, 4]);
  expect([await b.trySetCount(2), await a.getCount()]).toEqual([true, 2]);
});

simulated('every waiter of every client wakes at zero, and none before', async (scope) => {
  const latch = await open(scope);
  await latch.trySetCount(2);
  const groups = await times(3, async () => waiters(await scope.client(), scope.name, 50));
  await latch.countDown();
  expect(await settlesWithin(Promise.race(groups.map(({ outcomes }) => outcomes)), 300)).toBe(false);
  const channels = async () => (await scope.command('PUBSUB', 'CHANNELS', `${scope.prefix}:latch:*`)).flat();
  expect(await channels()).toHaveLength(1);
  await latch.countDown();
  for (const { outcomes } of groups) expect(await outcomes).toEqual(['open']);
  await waitFor(async () => (await channels()).length === 0);
});

simulated('a wait times out or is cancelled, and the count stays', async (scope) => {
  const latch = await open(scope);
  await latch.trySetCount(1);
  for (const waitMs of [0, 500])
    expect(await failureOf(latch.wait({ waitMs }))).toBeInstanceOf(LockTimeoutError);
  const leaving = new AbortController();
  const cancelled = failureOf(latch.wait({ signal: leaving.signal }));
  expect(await latch.getCount()).toBe(1);
  leaving.abort(new Error('enough'));
  expect(await cancelled).toBe(leaving.signal.reason);
  expect(await failureOf(latch.wait({ signal: leaving.signal }))).toBe(leaving.signal.reason);
});

scenario('a waiter does not miss a zero that is set again at once', async (scope) => {
  const latch = await open(scope);
  await latch.trySetCount(1);
  const { outcomes } = await waiters(await scope.client(), scope.name, 3);
  expect(await Promise.all([latch.countDown(), latch.trySetCount(1)])).toEqual([0, true]);
  expect(await outcomes).toEqual(['open']);
});

simulated('with the message lost, all waiters wake at the next poll', async (scope) => {
  const latch = await open(scope);
  await latch.trySetCount(1);
  const { outcomes } = await waiters(await deafClient(scope), scope.name, 40);
  await settlesWithin(outcomes, 1200);
  await latch.countDown();
  expect(await outcomes).toEqual(['open']);
});

simulated('a latch that expires rejects all its waiters and leaves no key', async (scope) => {
  const [latch, locks] = await Promise.all([open(scope), scope.client()]);
  await latch.trySetCount(2, { ttlMs: 3000 });
  const { outcomes } = await waiters(locks, scope.name, 40);
  await latch.countDown();
  expect(await outcomes).toEqual(['LockLostError']);
  expect(await scope.keys(`*:${scope.name}`)).toEqual([]);
});

scenario('a latch lasts seven days by default, and a minute once it is open', async (scope) => {
  const latch = await open(scope);
  await latch.trySetCount(2);
  const [key] = await scope.keys(`*:${scope.name}`);
  const minutesLeft = async () => Math.ceil(Number((await scope.command('PTTL', key))[0]) / 60_000);
  await latch.countDown();
  expect(await minutesLeft()).toBe(7 * 24 * 60);
  await latch.countDown();
  expect(await minutesLeft()).toBe(1);
});

scenario('delete tells whether it was counting, and its waiters are not taken for done', async (scope) => {
  const [latch, locks] = await Promise.all([open(scope), scope.client()]);
  expect(await latch.delete()).toBe(false);
  await latch.trySetCount(1);
  const waiting = locks.getCountDownLatch(scope.name);
  const failure = failureOf(waiting.wait());
  await waiting.getCount();
  expect(await latch.delete()).toBe(true);
  await latch.trySetCount(1);
  expect(await failure).toBeInstanceOf(LockLostError);
  await latch.countDown();
  expect(await latch.delete()).toBe(false);
});

scenario('a dropped reply changes neither the count nor the answer', async (scope) => {
  const { proxy, latch } = await proxied(scope);
  const dropping = async <T>(verb: string, call: () => Promise<T>) =>
    (await Promise.all([proxy.dropNextReply(verb), call()]))[1];
  expect(await dropping('latch.set', () => latch.trySetCount(3))).toBe(true);
  expect(await dropping('latch.down', () => latch.countDown())).toBe(2);
  expect(await latch.getCount()).toBe(2);
  expect(await dropping('latch.delete', () => latch.delete())).toBe(true);
});

scenario('calls that are resent late leave the next round alone', async (scope) => {
  const { locks, connections, calls } = await scope.open();
  const [latch, other] = [locks.getCountDownLatch(scope.name), await open(scope)];
  const resendLast = () => {
    const call = calls.at(-1)!;
    return () => connections[0].adapter.run(call);
  };
  await latch.trySetCount(1);
  const set = resendLast();
  await latch.countDown();
  const countDown = resendLast();
  await set();
  expect(await other.getCount()).toBe(0);
  await other.trySetCount(2);
  await countDown();
  expect(await other.getCount()).toBe(2);
  await latch.delete();
  const remove = resendLast();
  await other.trySetCount(3);
  await remove();
  expect(await other.getCount()).toBe(3);
});

simulated('a waiter that is cut off while the latch opens learns of it afterwards', async (scope) => {
  const [proxy] = await scope.proxies();
  const latch = await open(scope);
  await latch.trySetCount(1);
  const { outcomes } = await waiters(await scope.client({ via: [proxy] }), scope.name, 40);
  proxy.refuse();
  await latch.countDown();
  proxy.heal();
  expect(await outcomes).toEqual(['open']);
});

scenario('bad counts and options are refused', async (scope) => {
  const latch = await open(scope);
  const calls = [
    ...[0, -1, 1.5, '3', undefined].map((count) => latch.trySetCount(count)),
    latch.trySetCount(1, { ttlMs: 0 }),
    latch.wait({ leaseMs: 100 }),
  ];
  for (const error of await Promise.all(calls.map(failureOf))) expect(error).toBeInstanceOf(LockConfigError);
  expect(await scope.keys()).toEqual([]);
});
