import { nextTurn, renewed, scenario, simulated, sleep, times, waitFor } from '../support/index.js';

simulated('a 100 ms lease is kept with about three renewals each', async (scope) => {
  const { locks, calls } = await scope.open({ watchdogMs: 100 });
  const hold = await locks.getLock(scope.name).lock();
  const sent = calls.length;
  await sleep(10_000);
  expect(calls.length - sent).toBeGreaterThanOrEqual(250);
  expect(calls.length - sent).toBeLessThanOrEqual(400);
  expect(hold.signal.aborted).toBe(false);
  await hold.unlock();
});

simulated('after a nested hold is fully released, a new one outlives ten renewals', async (scope) => {
  const locks = await scope.client({ watchdogMs: 1200 });
  const lock = locks.getLock(scope.name);
  await locks.asOwner(async () => {
    await lock.lock();
    await lock.lock();
    await lock.unlock();
    await lock.unlock();
    await lock.lock();
    await sleep(4200);
    expect(await lock.isHeldByCurrentOwner()).toBe(true);
    await lock.unlock();
  });
});

simulated('the winner of a race of attempts and unlocks is renewed', async (scope) => {
  const [first, second] = await times(2, async () =>
    (await scope.client({ watchdogMs: 1500 })).getLock(scope.name),
  );
  await times(8, async (index) => {
    for (let round = 0; round < 25; round++) await (await (index % 2 ? first : second).tryLock())?.unlock();
  });
  await first.withLock(async () => {
    await sleep(1800);
    expect(await second.tryLock()).toBeNull();
  });
});

simulated('attempts that are cancelled at every stage leave no renewed lock', async (scope) => {
  const locks = await scope.client();
  const outcomes = await times(40, async (index) => {
    const cancel = new AbortController();
    const attempt = locks.getLock(`${index}`).tryLock({ signal: cancel.signal });
    const outcome = attempt.then(
      (hold) => hold!.unlock(),
      (reason: unknown) => reason,
    );
    for (let turn = 0; turn < index; turn++) await nextTurn();
    cancel.abort('cancelled');
    return outcome;
  });
  expect(outcomes).toContain('cancelled');
  await waitFor(async () => (await locks.list()).length === 0, { timeoutMs: 10_000 });
});

scenario('a failed renewal is reported, and the hold goes on once Redis accepts it again', async (scope) => {
  const [{ host, port }] = scope.servers;
  await scope.command('ACL', 'SETUSER', scope.prefix, 'on', '>secret', '~*', '&*', '+@all');
  const via = [{ url: `redis://${scope.prefix}:secret@${host}:${port}` }];
  const locks = await scope.client({ via, watchdogMs: 7500 });
  const hold = await locks.getLock(scope.name).lock();
  const failed = new Promise((resolve) => locks.on('renewalFailed', resolve));
  await scope.command('ACL', 'SETUSER', scope.prefix, '-@scripting');
  expect(await failed).toMatchObject({ name: scope.name, error: { code: 'LOCK_UNAVAILABLE' } });
  await Promise.all([renewed(hold), scope.command('ACL', 'SETUSER', scope.prefix, '+@all')]);
  await hold.unlock();
});

simulated('locks and semaphores under one load keep their limits', async (scope) => {
  const clients = await times(3, () => scope.client());
  const inside = { lock: 0, semaphore: 0 };
  const peak = { lock: 0, semaphore: 0 };
  const enter = async (kind: keyof typeof inside) => {
    peak[kind] = Math.max(peak[kind], ++inside[kind]);
    await sleep(1);
    inside[kind]--;
  };
  await times(60, async (index) => {
    const locks = clients[index % 3];
    await locks.getSemaphore('pool', { permits: 2 }).withLock(() => enter('semaphore'));
    await using hold = await locks
      .getLock('mutex')
      .tryLock({ waitMs: index % 2 ? 30_000 : 100 })
      .catch(() => null);
    if (hold) await enter('lock');
  });
  expect(peak.lock).toBe(1);
  expect(peak.semaphore).toBeLessThanOrEqual(2);
  await waitFor(async () => (await clients[0].list()).length === 0);
});
