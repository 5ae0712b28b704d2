import { getEventListeners } from 'node:events';
import { LockTimeoutError, type SubscriberListener } from 'redlatch';
import {
  contention,
  failureOf,
  nextTurn,
  now,
  settlesWithin,
  sleep,
  times,
  waitFor,
  type Connection,
} from '../support/index.js';
import { contract, simulatedContract } from './kinds.js';

/** Counts a client's confirmed subscriptions and its messages, which a deaf client never gets. */
function tap(connections: Connection[], { deaf = false } = {}) {
  const seen = { subscriptions: 0, messages: 0 };
  for (const { adapter } of connections) {
    const open = adapter.openSubscriber.bind(adapter);
    adapter.openSubscriber = (listener: SubscriberListener) => {
      const subscriber = open({
        onResubscribed: () => listener.onResubscribed(),
        onMessage(channel, message) {
          seen.messages++;
          if (!deaf) listener.onMessage(channel, message);
        },
      });
      const subscribe = subscriber.subscribe.bind(subscriber);
      subscriber.subscribe = (...args) => subscribe(...args).then(() => void seen.subscriptions++);
      return subscriber;
    };
  }
  return seen;
}

simulatedContract('a timed wait ends on time, neither early nor late, and leaves no claim', async (t) => {
  const lock = await t.lock();
  const held = await (await t.rival()).lock();
  await lock.tryLock();
  const asked = now();
  const trying = lock.tryLock({ waitMs: 1200 });
  const locking = failureOf(lock.lock({ waitMs: 1200 }));
  const first = Promise.race([trying, locking]).then(() => now());
  expect(await settlesWithin(Promise.all([trying, locking]), 1205)).toBe(true);
  expect((await first) - asked).toBeGreaterThanOrEqual(1199);
  expect(await trying).toBeNull();
  expect(await locking).toBeInstanceOf(LockTimeoutError);
  await sleep(5);
  expect((await lock.inspect()).waiterCount).toBe(0);
  await held.unlock();
  await t.untilFree();
});

simulatedContract(
  "a cancelled wait rejects with the signal's reason, and the next waiter is served",
  async (t) => {
    const locks = await t.client();
    const lock = t.lockOf(locks);
    const held = await (await t.rival()).lock();
    const cancel = new AbortController();
    const { signal } = cancel;
    const callback = jest.fn();
    const calls = [
      lock.lock({ signal }),
      lock.tryLock({ signal, waitMs: 30_000 }),
      lock.withLock(callback, { signal }),
    ];
    const failures = Promise.all(calls.map(failureOf));
    const patient = lock.lock({ waitMs: 15_000 });
    await contention(locks);
    cancel.abort('shutting down');
    expect(await settlesWithin(failures, 0)).toBe(true);
    expect(await failures).toEqual(['shutting down', 'shutting down', 'shutting down']);
    await held.unlock();
    await (await patient).unlock();
    expect(callback).not.toHaveBeenCalled();
    await t.untilFree();
  },
);

simulatedContract(
  'an aborted signal takes nothing; a later abort ends no hold; no listener stays',
  async (t) => {
    const lock = await t.lock();
    await expect(lock.lock({ signal: AbortSignal.abort('late') })).rejects.toBe('late');
    expect(await t.isFree()).toBe(true);
    const cancel = new AbortController();
    const hold = await lock.lock({ signal: cancel.signal });
    await (await t.rival()).tryLock({ signal: cancel.signal, waitMs: 300 }).catch(() => null);
    expect(getEventListeners(cancel.signal, 'abort')).toEqual([]);
    cancel.abort();
    expect(await t.isFree()).toBe(false);
    expect(hold.signal.aborted).toBe(false);
    await hold.unlock();
  },
);

simulatedContract('a wait cancelled at the moment of release leaves no lock behind', async (t) => {
  const [locks, rival] = [await t.client(), await t.rival()];
  for (let turns = 0; turns < 16; turns++) {
    const held = await rival.lock({ waitMs: 12_000 });
    const cancel = new AbortController();
    const contended = contention(locks);
    const waiting = t.lockOf(locks).withLock(() => 'ran', { signal: cancel.signal });
    const outcome = waiting.catch((reason: unknown) => reason);
    await contended;
    await held.unlock();
    for (let turn = 0; turn < turns; turn++) await nextTurn();
    cancel.abort('cancelled');
    expect(['ran', 'cancelled']).toContain(await outcome);
  }
  await t.untilFree();
});

simulatedContract(
  'waiters behind a live holder send about one command a second, and a message wakes them',
  async (t) => {
    const { locks, connections, calls } = await t.open();
    const seen = tap(connections);
    const held = await (await t.rival()).lock();
    const waiting = times(10, () => t.lockOf(locks).withLock(() => {}));
    await waitFor(() => seen.subscriptions >= connections.length);
    const [since, sent] = [now(), calls.length];
    await sleep(2200);
    expect(calls.length - sent).toBeLessThanOrEqual((now() - since) / 1000 + 2);
    await held.unlock();
    expect(await settlesWithin(waiting, 100)).toBe(true);
    await waiting;
    expect(seen.messages).toBeGreaterThan(0);
  },
  { needs: ['woken'] },
);

contract(
  "a release reaches a waiter's subscription",
  async (t) => {
    const { locks, connections } = await t.open();
    const seen = tap(connections);
    const rival = await t.rival();
    const held = await rival.lock();
    const waiting = t.lockOf(locks).lock();
    await waitFor(() => seen.subscriptions >= connections.length);
    await held.unlock();
    await waitFor(() => seen.messages > 0);
    await waiting;
  },
  { needs: ['woken'] },
);

simulatedContract(
  'a missed message costs a bounded delay',
  async (t) => {
    const { locks, connections } = await t.open();
    const seen = tap(connections, { deaf: true });
    const held = await (await t.rival()).lock();
    const waiting = t.lockOf(locks).lock({ waitMs: 15_000 });
    await waitFor(() => seen.subscriptions >= connections.length);
    await sleep(100);
    await held.unlock();
    expect(await settlesWithin(waiting, 1100)).toBe(true);
    await waiting;
  },
  { needs: ['woken'] },
);

contract(
  'a user without channels can release, and waits a bounded time',
  async (t) => {
    const via = await t.user('~*', '+@all', 'resetchannels');
    const [locks, rival] = [await t.client({ via }), await t.rival({ via })];
    const held = await rival.lock();
    const waiting = t.lockOf(locks).lock({ waitMs: 15_000 });
    await contention(locks);
    await held.unlock();
    expect(await settlesWithin(waiting, 5000)).toBe(true);
    await (await waiting).unlock();
    expect(await t.isFree()).toBe(true);
  },
  { needs: ['woken'] },
);

contract(
  'a killed subscription costs a bounded delay',
  async (t) => {
    const { locks, connections } = await t.open({ via: await t.user('~*', '&*', '+@all') });
    const seen = tap(connections);
    const held = await (await t.rival()).lock();
    const waiting = t.lockOf(locks).lock({ waitMs: 15_000 });
    await waitFor(() => seen.subscriptions >= connections.length);
    await t.command('CLIENT', 'KILL', 'USER', t.prefix);
    await held.unlock();
    expect(await settlesWithin(waiting, 5000)).toBe(true);
    await waiting;
  },
  { needs: ['woken'] },
);

simulatedContract(
  'a wait without a limit outlasts the watchdog period, behind a near or a far holder',
  async (t) => {
    const [near, far] = await times(2, () => t.client({ watchdogMs: 900 }));
    const held = await t.rivalOf(near).lock({ leaseMs: 60_000, waitMs: 20_000 });
    const waiting = [near, far].map((locks) => t.lockOf(locks).withLock(() => {}, { leaseMs: 20_000 }));
    expect(await settlesWithin(Promise.race(waiting), 2300)).toBe(false);
    await held.unlock();
    await Promise.all(waiting);
  },
);
