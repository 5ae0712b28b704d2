import { LockLostError, type Lock } from 'redlatch';
import {
  contention,
  expectRising,
  failureOf,
  gate,
  now,
  scenario,
  section,
  simulated,
  sleep,
  times,
  waitFor,
  type Scope,
} from '../support/index.js';

/** Keeps a queue of local callers on `lock`, so that each release has a successor, until stopped. */
function crowd(scope: Scope, lock: Lock, turn: Parameters<Lock['withLock']>[0]) {
  const state = { turns: 0, running: true, errors: [] as unknown[] };
  const done = times(8, async () => {
    while (state.running) {
      await lock.withLock(turn).catch((error: unknown) => state.errors.push(error));
      state.turns++;
    }
  });
  const stop = () => ((state.running = false), done);
  scope.defer(stop);
  return { state, stop };
}

simulated(
  'queued callers pass the lock on in order, with rising tokens and fewer commands',
  async (scope) => {
    const { locks, calls } = await scope.open();
    const order: number[] = [];
    const tokens = await times(300, (index) =>
      locks.getLock(scope.name).withLock((hold) => (order.push(index), hold.fencingToken)),
    );
    expect(order).toEqual([...tokens.keys()]);
    expect(calls.length).toBeLessThan(300);
    const next = await (await scope.client()).getLock(scope.name).tryLock();
    expectRising([...tokens, next!.fencingToken]);
  },
);

scenario('tokens rise across clients that each pass the lock on', async (scope) => {
  const tokens: number[] = [];
  await times(3, async () => {
    const lock = (await scope.client()).getLock(scope.name);
    await times(150, () => lock.withLock((hold) => tokens.push(hold.fencingToken)));
  });
  expect(tokens).toHaveLength(450);
  expectRising(tokens);
});

scenario('tokens reserved for hand-over do not run ahead of a flushed server', async (scope) => {
  await scope.ownServers();
  const locks = await scope.client();
  const take = (index: number) => locks.getLock(`${index % 200}`).withLock((hold) => hold.fencingToken);
  const before = Math.max(...(await times(2000, take)));
  await scope.command('FLUSHALL');
  expect(await take(0)).toBeGreaterThan(before);
});

scenario('a busy client lets another in, and does not keep its event loop to itself', async (scope) => {
  const [busy, other] = await times(2, async () => (await scope.client()).getLock(scope.name));
  const { state } = crowd(scope, busy, () => {});
  for (let round = 0; round < 3; round++) {
    const seen = state.turns;
    await waitFor(() => state.turns > seen + 20);
    await other.withLock(() => {}, { waitMs: 10_000 });
  }
  expect(state.errors).toEqual([]);
});

simulated('a forced unlock stops the hand-over long before the next renewal', async (scope) => {
  const [busy, operator] = await times(2, async () => (await scope.client()).getLock(scope.name));
  const [entered, forced] = [gate(), gate()];
  const first = busy.withLock(() => (entered.open(), forced.opened)).catch((error: unknown) => error);
  const successors = times(5, () => busy.withLock((hold) => hold.fencingToken));
  await entered.opened;
  await operator.forceUnlock();
  const taken = await operator.lock();
  await sleep(100);
  forced.open();
  expect(await first).toBeInstanceOf(LockLostError);
  expect(await Promise.race([successors, sleep(100, 'waiting')])).toBe('waiting');
  await taken.unlock();
  expectRising([taken.fencingToken, ...(await successors)]);
});

simulated('inspect and timeouts name the present holder after a hand-over', async (scope) => {
  const [lock, onlooker] = await times(2, async () => (await scope.client()).getLock(scope.name));
  const passers = times(3, () => lock.withLock(() => {}, { label: 'passer' }));
  const hold = await lock.lock({ label: 'stayer' });
  await passers;
  const present = { owner: hold.owner, label: 'stayer', fencingToken: hold.fencingToken };
  await waitFor(async () => (await onlooker.inspect()).holders[0].owner === hold.owner, { timeoutMs: 3000 });
  expect((await onlooker.inspect()).holders).toMatchObject([present]);
  expect((await failureOf(onlooker.lock({ waitMs: 0 }))).message).toContain('stayer');
});

simulated("a successor has its own lease, owner and signal, not its predecessor's", async (scope) => {
  const locks = await scope.client();
  const lock = locks.getLock(scope.name);
  const leases = [undefined, 5000, undefined, 600_000, 5000, undefined];
  const holds = await Promise.all(
    leases.map((leaseMs) =>
      lock.withLock((hold) => ({ owner: hold.owner, signal: hold.signal, left: hold.remainingMs }), {
        leaseMs,
      }),
    ),
  );
  holds.forEach(({ left }, index) => {
    expect(left).toBeLessThanOrEqual(leases[index] ?? 30_000);
    expect(left).toBeGreaterThan((leases[index] ?? 30_000) * 0.95);
  });
  expect(new Set(holds.map(({ owner }) => owner)).size).toBe(6);
  expect(new Set(holds.map(({ signal }) => signal)).size).toBe(6);
});

simulated("a successor is renewed, and its predecessor's unlock cannot end it", async (scope) => {
  const lock = (await scope.client({ watchdogMs: 1500 })).getLock(scope.name);
  const [first, second] = [lock.lock(), lock.lock()];
  await (await first).unlock();
  const hold = await second;
  await (await first).unlock();
  await sleep(2000);
  expect(await (await scope.client()).getLock(scope.name).tryLock()).toBeNull();
  await hold.unlock();
});

scenario('a named owner that was queued locally is known to other clients', async (scope) => {
  const [locks, others] = await times(2, () => scope.client());
  const passer = locks.getLock(scope.name).withLock(() => {});
  await locks.getLock(scope.name, { owner: 'job' }).lock();
  await passer;
  await others.getLock(scope.name, { owner: 'job' }).unlock();
  expect(await others.getLock(scope.name).isLocked()).toBe(false);
});

simulated('minHoldMs holds back a local successor', async (scope) => {
  const lock = (await scope.client()).getLock(scope.name);
  const asked = now();
  const [, , entered] = await Promise.all([
    lock.withLock(() => {}),
    lock.withLock(() => {}, { minHoldMs: 400 }),
    lock.withLock(() => now()),
  ]);
  expect(entered - asked).toBeGreaterThan(390);
});

simulated('the queue moves on when its head times out, throws or outstays its lease', async (scope) => {
  const locks = await scope.client();
  const lock = locks.getLock(scope.name);
  const held = await (await scope.client()).getLock(scope.name).lock();
  const impatient = lock.tryLock({ waitMs: 500 });
  const throwing = failureOf(lock.withLock(() => Promise.reject(new Error('mine'))));
  const forgetful = lock.lock({ leaseMs: 300 });
  const last = lock.lock({ waitMs: 15_000 });
  await contention(locks);
  expect(await impatient).toBeNull();
  await held.unlock();
  await Promise.all([throwing, last]);
  expect((await forgetful).remainingMs).toBe(0);
});

scenario("a queued caller does not run in its predecessor's context", async (scope) => {
  const lock = (await scope.client()).getLock(scope.name);
  const critical = section();
  const counts = await times(6, () =>
    lock.withLock(() => lock.withLock(critical.enter).then(() => lock.getHoldCount())),
  );
  expect(counts).toEqual([1, 1, 1, 1, 1, 1]);
  expect(critical.peak).toBe(1);
});

for (const label of ['the same', 'another']) {
  simulated(
    `a place in the queue passes to a caller with ${label} label while an attempt is on its way`,
    async (scope) => {
      const [proxy] = await scope.proxies();
      const [holder, later, busy] = [
        await scope.client(),
        await scope.client(),
        await scope.client({ via: [proxy] }),
      ];
      await busy.inspect('warm');
      const held = await holder.getLock(scope.name).lock();
      proxy.delay(20);
      const order: string[] = [];
      const cancel = new AbortController();
      const first = failureOf(busy.getLock(scope.name).lock({ label: 'the same', signal: cancel.signal }));
      const second = busy
        .getLock(scope.name)
        .withLock(async () => order.push((await holder.inspect(scope.name)).holders[0].label!), { label });
      await sleep(25);
      const third = later.getLock(scope.name).withLock(() => order.push('third'));
      await sleep(5);
      cancel.abort();
      await first;
      await sleep(100);
      await held.unlock();
      await Promise.all([second, third]);
      expect(order).toEqual([label, 'third']);
    },
  );
}
