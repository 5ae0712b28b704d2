import { contention, settlesWithin, simulated, sleep, times, waitFor } from '../support/index.js';

simulated('a lock and its unlock are one command each, and nested re-entry sends nothing', async (scope) => {
  const { locks, calls } = await scope.open();
  const lock = locks.getLock(scope.name);
  await lock.withLock(() => {});
  calls.length = 0;
  await lock.withLock(async () => {
    await times(5, () => lock.withLock(() => locks.getLock(scope.name).withLock(() => {})));
    await (await lock.lock()).unlock();
    await sleep(20);
    expect(calls).toHaveLength(1);
  });
  expect(calls).toHaveLength(2);
});

simulated('operations of one tick share commands, as do renewals', async (scope) => {
  const { locks, calls } = await scope.open({ watchdogMs: 3000 });
  await locks.getLock(scope.name).withLock(() => {});
  calls.length = 0;
  const holds = await times(256, (index) => locks.getLock(`${scope.name}:${index}`).lock());
  expect(calls.length).toBeLessThanOrEqual(16);
  calls.length = 0;
  await sleep(3200);
  expect(calls.length).toBeLessThanOrEqual(64);
  await Promise.all(holds.map((hold) => hold.unlock()));
});

simulated('a hundred waiters behind a killed holder send a handful of commands', async (scope) => {
  const child = await scope.spawn({ watchdogMs: 1500 });
  const { locks, calls } = await scope.open();
  await child.lock({ kind: 'lock', name: scope.name }, { waitMs: 30_000 });
  const sentAtEntry = times(100, () => locks.getLock(scope.name).withLock(() => calls.length));
  await contention(locks);
  await child.kill();
  expect((await sentAtEntry)[0]).toBeLessThanOrEqual(10);
});

simulated('ten dead clients in the queue cost at most 5 s in all', async (scope) => {
  const [proxy] = await scope.proxies();
  const lock = (await scope.client()).getLock(scope.name);
  const held = await lock.lock();
  const doomed = await times(10, () => scope.client({ via: [proxy] }));
  for (const locks of doomed)
    locks
      .getLock(scope.name)
      .lock()
      .catch(() => {});
  await waitFor(async () => (await lock.inspect()).waiterCount === 10);
  proxy.refuse();
  scope.defer(() => proxy.heal());
  await held.unlock();
  const waiting = lock.lock();
  expect(await settlesWithin(waiting, 5000)).toBe(true);
  await waiting;
});

simulated('contention on many names uses one channel, and an idle client sends nothing', async (scope) => {
  const { locks, calls } = await scope.open({ watchdogMs: 1500 });
  const rivals = await scope.client();
  const channels = async () => (await scope.command('PUBSUB', 'CHANNELS', `${scope.prefix}*`))[0] as string[];
  const holds = await times(300, (index) => rivals.getLock(`${index}`).lock());
  const waiting = times(300, (index) => locks.getLock(`${index}`).withLock(() => {}, { waitMs: 30_000 }));
  await waitFor(async () => (await channels()).length > 0);
  await Promise.all(holds.map((hold) => hold.unlock()));
  await waiting;
  expect(await channels()).toHaveLength(1);
  calls.length = 0;
  await sleep(1500);
  expect(calls).toEqual([]);
  await locks.close();
  await waitFor(async () => (await channels()).length === 0);
});
