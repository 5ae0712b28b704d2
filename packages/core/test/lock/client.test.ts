import * as redlatch from 'redlatch';
import { LockClosedError } from 'redlatch';
import {
  contention,
  failureOf,
  gate,
  scenario,
  settlesWithin,
  simulated,
  times,
  waitFor,
} from '../support/index.js';

test('the exports are the documented ones', () => {
  expect(Object.keys(redlatch).sort()).toMatchInlineSnapshot(`
   [
     "AmbiguousOwnerError",
     "LockClosedError",
     "LockConfigError",
     "LockConflictError",
     "LockDeadlockError",
     "LockError",
     "LockLostError",
     "LockNotHeldError",
     "LockTimeoutError",
     "LockUnavailableError",
     "createAdapter",
     "createLockClient",
     "createRedlockClient",
     "routingKey",
     "scriptArguments",
   ]
  `);
});

scenario('list shows what is held under the prefix, by name', async (scope) => {
  const [locks, onlooker] = await times(2, () => scope.client());
  expect(await onlooker.list()).toEqual([]);
  await (await scope.client({ prefix: `${scope.prefix}:inner` })).getLock('theirs').lock();
  await locks.getLock('released').withLock(() => {});
  await locks.getFairLock('order:2').lock();
  const hold = await locks.getLock('order:1').lock({ label: 'checkout' });
  expect(await onlooker.list()).toMatchObject([
    { name: 'order:1', kind: 'lock', holders: [{ owner: hold.owner, label: 'checkout' }] },
    { name: 'order:2', kind: 'fair' },
  ]);
});

scenario('in a list pattern only * is special', async (scope) => {
  const locks = await scope.client();
  const names = ['a', 'ab', 'a?', 'a[b]', 'a\\', 'a.', 'x:a', 'x}:a', '{t}a', 'a\nb'];
  await Promise.all(names.map((name) => locks.getLock(name).lock()));
  const list = async (pattern: string) => (await locks.list(pattern)).map(({ name }) => name).sort();
  for (const name of names) expect(await list(name)).toEqual([name]);
  expect(await list('a*')).toEqual(names.filter((name) => name.startsWith('a')).sort());
  expect(await list('*:a')).toEqual(['x:a', 'x}:a']);
});

scenario('list is complete over many pages, under a prefix with glob characters', async (scope) => {
  const locks = await scope.client({ prefix: `${scope.prefix}[*]` });
  await (await scope.client({ prefix: `${scope.prefix}*` })).getLock('theirs').lock();
  await times(1200, (index) => locks.getLock(`${index}`).lock());
  expect(new Set((await locks.list()).map(({ name }) => name)).size).toBe(1200);
});

scenario('the client inspects and forces a name of any kind', async (scope) => {
  const [locks, operator] = await times(2, () => scope.client());
  await locks.getSemaphore(scope.name, { permits: 3 }).lock({ permits: 2 });
  expect(await operator.inspect(scope.name)).toMatchObject({ kind: 'semaphore', holders: [{ permits: 2 }] });
  expect([await operator.forceUnlock(scope.name), await operator.forceUnlock(scope.name)]).toEqual([
    true,
    false,
  ]);
});

scenario('close may be repeated, and every later call says that the client is closed', async (scope) => {
  const locks = await scope.client();
  const lock = locks.getLock(scope.name);
  await Promise.all([locks.close(), locks.close()]);
  await locks[Symbol.asyncDispose]();
  for (const call of [
    lock.lock(),
    lock.tryLock(),
    lock.withLock(() => {}),
    lock.isLocked(),
    locks.list(),
  ].map(failureOf)) {
    expect(await call).toBeInstanceOf(LockClosedError);
  }
});

scenario(
  'a running callback may still re-enter during close, and its queue is turned away',
  async (scope) => {
    const locks = await scope.client();
    const lock = locks.getLock(scope.name);
    const [entered, finish] = [gate(), gate()];
    const running = lock.withLock(async () => {
      entered.open();
      await finish.opened;
      return lock.withLock(() => 'nested');
    });
    const queued = failureOf(lock.lock());
    await entered.opened;
    const closing = locks.close();
    expect(await queued).toBeInstanceOf(LockClosedError);
    finish.open();
    expect(await running).toBe('nested');
    await closing;
    expect(await (await scope.client()).list()).toEqual([]);
  },
);

scenario('close undoes an acquire that is in flight, before the user closes Redis', async (scope) => {
  const { locks, connections, calls } = await scope.open();
  await locks.getLock(scope.name).withLock(() => {});
  calls.length = 0;
  const outcome = locks
    .getLock(scope.name)
    .lock()
    .catch((error: unknown) => error);
  while (calls.length === 0) await new Promise(setImmediate);
  await locks.close();
  connections[0].close();
  await outcome;
  expect(await (await scope.client()).list()).toEqual([]);
});

simulated('close ends though Redis is silent', async (scope) => {
  const [proxy] = await scope.proxies();
  const locks = await scope.client({ via: [proxy] });
  const hold = await locks.getLock(scope.name).lock();
  proxy.swallow();
  expect(await settlesWithin(locks.close(), 3100)).toBe(true);
  expect(hold.signal.aborted).toBe(true);
});

scenario("a waiter is told when the user's Redis client is closed under it", async (scope) => {
  const { locks, connections } = await scope.open();
  await (await scope.client()).getLock(scope.name).lock();
  const waiting = failureOf(locks.getLock(scope.name).lock());
  await contention(locks);
  connections[0].close();
  expect(await settlesWithin(waiting, 5000)).toBe(true);
  expect(await waiting).toBeInstanceOf(redlatch.LockError);
});

scenario(
  'a process with a pending wait and a fixed lease ends once its Redis client is closed',
  async (scope) => {
    const child = await scope.spawn();
    const lock = (await scope.client()).getLock(scope.name);
    await lock.lock();
    await child.lock({ kind: 'lock', name: 'own' }, { leaseMs: 600_000, maxHoldMs: 500_000 });
    void child.lock({ kind: 'lock', name: scope.name }, { waitMs: 600_000 });
    await waitFor(async () => (await lock.inspect()).waiterCount === 1);
    expect(await settlesWithin(child.leave(), 15_000)).toBe(true);
    expect([await child.exited, child.output]).toEqual([0, '']);
  },
);

scenario('waiting for oneself without a limit gives one warning with advice', async (scope) => {
  const child = await scope.spawn();
  await child.waitForSelf({ kind: 'lock', name: scope.name });
  await waitFor(() => child.output.includes('asOwner'), { timeoutMs: 20_000 });
  expect(child.output).toContain('withLock');
  expect(child.output.match(/RedlatchWarning/g)).toHaveLength(1);
});

scenario('a callback that awaits close does not wait for itself', async (scope) => {
  const locks = await scope.client();
  const running = locks.getLock(scope.name).withLock(() => locks.close());
  expect(await settlesWithin(running, 10_000)).toBe(true);
  await locks.close();
  expect(await (await scope.client()).list()).toEqual([]);
});
