import { LockError, LockLostError, LockUnavailableError } from 'redlatch';
import {
  aborted,
  contention,
  failureOf,
  gate,
  nextTurn,
  section,
  settlesWithin,
  sleep,
  times,
  waitFor,
} from '../support/index.js';
import { contract, FEW_KINDS, simulatedContract } from './kinds.js';

contract('a dropped reply to an acquire gives one hold, which one unlock frees', async (t) => {
  const { locks, network } = await t.proxied();
  for (const options of [{}, { owner: 'job' }]) {
    const lock = t.lockOf(locks, options);
    const [, hold] = await Promise.all([network.dropNextReply(), lock.tryLock()]);
    expect(await lock.getHoldCount()).toBe(1);
    await hold!.unlock();
    expect(await t.isFree()).toBe(true);
    await waitFor(() => network.drain().catch(() => false));
  }
});

contract('a dropped reply to a final unlock still resolves', async (t) => {
  const { lock, network } = await t.proxied();
  const hold = await lock.lock();
  await network.drain();
  await Promise.all([network.dropNextReply(), hold.unlock()]);
  expect(hold.signal.aborted).toBe(false);
  expect(await t.isFree()).toBe(true);
});

contract(
  'a dropped reply to an inner unlock leaves the outer hold',
  async (t) => {
    const { locks, network } = await t.proxied();
    const outer = await t.lockOf(await t.client(), { owner: 'job' }).lock();
    const lock = t.lockOf(locks, { owner: 'job' });
    await lock.lock();
    await network.drain();
    await Promise.all([network.dropNextReply(), lock.unlock()]);
    expect(await lock.getHoldCount()).toBe(1);
    expect(await t.isFree()).toBe(false);
    await outer.unlock();
    expect(await t.isFree()).toBe(true);
  },
  { needs: ['reentrant', 'transferable'] },
);

contract('running every script twice changes nothing', async (t) => {
  const [locks, others] = await times(2, async () => {
    const { locks, connections } = await t.open();
    for (const { adapter } of connections) {
      const run = adapter.run.bind(adapter);
      adapter.run = async (call) => (await Promise.all([run(call), run(call)]))[1];
    }
    return locks;
  });
  const critical = section();
  await Promise.all([
    t.lockOf(locks).withLock(critical.enter, { waitMs: 15_000 }),
    times(3, () => t.rivalOf(others).withLock(critical.enter, { waitMs: 15_000 })),
  ]);
  expect(critical).toMatchObject({ peak: 1, entries: 4 });

  const lock = t.lockOf(locks, { owner: 'job' });
  const depth = t.is('reentrant') ? 3 : 1;
  for (let count = 0; count < depth; count++) await (await lock.lock()).extend(60_000);
  for (let count = depth; count > 0; count--) {
    expect(await lock.getHoldCount()).toBe(count);
    await (t.is('transferable') ? t.lockOf(others, { owner: 'job' }) : lock).unlock();
  }
  expect(await t.isFree()).toBe(true);
  await t.lockOf(locks).lock();
  expect(await t.lockOf(others).forceUnlock()).toBe(true);
});

contract('an unlock or a forced unlock that is resent late spares the next holder', async (t) => {
  const { locks, connections } = await t.open();
  const lock = t.lockOf(locks, { owner: 'job' });
  const successor = t.lockOf(await t.client(), { owner: 'job' });
  for (const free of [() => lock.unlock(), () => lock.forceUnlock()]) {
    await lock.lock();
    await Promise.all(connections.map(({ raw }) => raw.ping()));
    for (const { calls } of connections) calls.length = 0;
    await free();
    const next = await successor.lock({ waitMs: 12_000 });
    expect(connections[0].calls).not.toEqual([]);
    for (const { adapter, calls } of connections) {
      for (const call of [...calls]) await adapter.run(call);
    }
    expect(await t.isFree()).toBe(false);
    await next.unlock();
  }
});

simulatedContract(
  'a cut-off holder is told before a rival enters, and stays lost after the rival has left',
  async (t) => {
    const { lock, network } = await t.proxied({ watchdogMs: 1000 });
    const rival = await t.rival();
    const hold = await lock.lock();
    let told = false;
    hold.signal.addEventListener('abort', () => (told = true));
    network.swallow();
    expect(await rival.withLock(() => told, { waitMs: 15_000 })).toBe(true);
    network.heal();
    await network.drain();
    expect(hold.remainingMs).toBe(0);
    expect(await t.isFree()).toBe(true);
    await expect(hold.unlock()).rejects.toThrow(LockLostError);
  },
);

contract(
  'a holder behind a real partition has no time left when a rival enters',
  async (t) => {
    const { lock, network } = await t.proxied({ watchdogMs: 1000 });
    const rival = await t.rival();
    const hold = await lock.lock({ waitMs: 30_000 });
    network.swallow();
    expect(await rival.withLock(() => hold.remainingMs, { waitMs: 15_000 })).toBe(0);
    await aborted(hold.signal);
    network.heal();
    await network.drain();
    await t.untilFree();
    await expect(hold.unlock()).rejects.toThrow(LockLostError);
  },
  { only: FEW_KINDS },
);

simulatedContract('a hold survives a blip that is shorter than its lease', async (t) => {
  const { lock, network, calls } = await t.proxied({ watchdogMs: 3000 });
  const hold = await lock.lock();
  const leaseEnds = sleep(3100);
  const sent = calls.length;
  network.refuse();
  await waitFor(() => calls.length > sent);
  network.heal();
  await leaseEnds;
  expect(await t.isFree()).toBe(false);
  await hold.unlock();
});

simulatedContract('remainingMs counts from the request, not from a slow reply', async (t) => {
  const { lock, network } = await t.proxied();
  const onlooker = await t.lock();
  network.delay(400);
  const hold = await lock.lock({ leaseMs: 20_000 });
  expect(hold.remainingMs).toBeLessThanOrEqual(19_600);
  const inRedis = await onlooker.remainTimeToLive();
  expect(hold.remainingMs).toBeLessThanOrEqual(inRedis);
  network.heal();
});

simulatedContract('a grant that arrives expired is not handed over', async (t) => {
  const { lock, network } = await t.proxied();
  const callback = jest.fn();
  network.delay(200);
  await expect(lock.withLock(callback, { leaseMs: 100, waitMs: 900 })).rejects.toThrow(LockError);
  expect(callback).not.toHaveBeenCalled();
  network.heal();
});

simulatedContract(
  'with a command in flight, a deadline and a cancellation are kept and late grants undone',
  async (t) => {
    const { locks, lock, network } = await t.proxied();
    const second = `${t.name}b`;
    network.swallow();
    const cancel = new AbortController();
    const timed = failureOf(lock.tryLock({ waitMs: 500 }));
    const cancelled = failureOf(t.lockOf(locks, {}, second).lock({ signal: cancel.signal }));
    expect(await settlesWithin(timed, 530)).toBe(true);
    expect(await timed).toBeInstanceOf(LockUnavailableError);
    cancel.abort('gone');
    expect(await settlesWithin(cancelled, 0)).toBe(true);
    expect(await cancelled).toBe('gone');
    network.heal();
    await network.drain();
    await t.untilFree();
    await t.rivalOf(await t.client(), {}, second).lock({ waitMs: 12_000 });
  },
);

simulatedContract(
  'while Redis is away every call fails as unavailable; then they work again',
  async (t) => {
    const { lock, network } = await t.proxied({ watchdogMs: 800 });
    network.refuse();
    const calls = [lock.tryLock(), lock.lock(), lock.isLocked(), lock.remainTimeToLive(), lock.inspect()];
    for (const error of await Promise.all(calls.map(failureOf))) {
      expect(error).toMatchObject({ name: 'LockUnavailableError', code: 'LOCK_UNAVAILABLE' });
      expect(error.message).toContain(t.name);
    }
    network.heal();
    await lock.lock({ waitMs: 20_000, leaseMs: 20_000 });
    expect(await t.isFree()).toBe(false);
  },
  { real: FEW_KINDS },
);

simulatedContract(
  'a wait with waitMs rides out an outage longer than the watchdog',
  async (t) => {
    const { locks, lock, network } = await t.proxied({ watchdogMs: 600 });
    const held = await (await t.rival()).lock();
    const waiting = lock.lock({ waitMs: 30_000, leaseMs: 20_000 });
    await contention(locks);
    network.refuse();
    await held.unlock();
    expect(await settlesWithin(waiting, 1800)).toBe(false);
    network.heal();
    await waiting;
    expect(await t.isFree()).toBe(false);
  },
  { real: FEW_KINDS },
);

simulatedContract(
  'a failed release is reported and retried in the background',
  async (t) => {
    const { lock, network } = await t.proxied({ watchdogMs: 600 });
    const hold = await lock.lock({ leaseMs: 120_000, waitMs: 20_000 });
    network.refuse();
    await expect(hold.unlock()).rejects.toThrow(LockUnavailableError);
    expect(hold.remainingMs).toBe(0);
    network.heal();
    await t.untilFree();
  },
  { real: FEW_KINDS },
);

simulatedContract("a failed release masks neither the callback's error nor its value", async (t) => {
  const { locks, network } = await t.proxied({ watchdogMs: 600 });
  const options = { leaseMs: 120_000, waitMs: 20_000 };
  const mine = new Error('mine');
  const failing = t.lockOf(locks).withLock(() => (network.refuse(), Promise.reject(mine)), options);
  await expect(failing).rejects.toBe(mine);
  network.heal();
  expect(await t.lockOf(locks).withLock(() => (network.refuse(), 'done'), options)).toBe('done');
  network.heal();
  await t.untilFree();
});

simulatedContract(
  'a release behind a renewal in flight leaves neither a lock nor a false loss',
  async (t) => {
    const { lock, network, calls } = await t.proxied({ watchdogMs: 3000 });
    const hold = await lock.lock();
    await network.drain();
    network.swallow();
    let sent = calls.length;
    await waitFor(() => calls.length > sent);
    const unlocking = hold.unlock();
    await nextTurn();
    network.heal();
    await unlocking;
    expect(await t.isFree()).toBe(true);
    sent = calls.length;
    expect(await settlesWithin(aborted(hold.signal), 1200)).toBe(false);
    expect(calls).toHaveLength(sent);
  },
);

contract('an acquire that is overtaken by its own clean-up is still undone', async (t) => {
  const { locks, connections, calls } = await t.open();
  const lock = t.lockOf(locks);
  await lock.withLock(() => {});
  const [cancel, overtaken] = [new AbortController(), gate()];
  const delayed: Promise<string>[] = [];
  for (const { adapter } of connections) {
    const run = adapter.run.bind(adapter);
    adapter.run = (call) => {
      if (cancel.signal.aborted) return run(call);
      const reply = overtaken.opened.then(() => run(call));
      delayed.push(reply);
      return reply;
    };
  }
  const cancelled = failureOf(lock.lock({ signal: cancel.signal }));
  await waitFor(() => delayed.length >= connections.length);
  const sent = calls.length;
  cancel.abort('gone');
  expect(await cancelled).toBe('gone');
  await waitFor(() => calls.length > sent);
  overtaken.open();
  await Promise.all(delayed);
  await t.untilFree();
});

simulatedContract(
  'a queue of callers gives up on a silent Redis together, not one after another',
  async (t) => {
    const { lock, network } = await t.proxied({ watchdogMs: 800 });
    network.swallow();
    const failures = times(20, () => failureOf(lock.lock()));
    expect(await settlesWithin(failures, 1000)).toBe(true);
    for (const error of await failures) expect(error).toBeInstanceOf(LockUnavailableError);
    network.heal();
  },
);
