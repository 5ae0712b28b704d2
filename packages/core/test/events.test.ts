import { AsyncLocalStorage } from 'node:async_hooks';
import { LockLostError, LockTimeoutError, type LockClient } from 'redlatch';
import { EVENT_NAMES } from '../src/events';
import { now, simulated, timeoutSignal, waitFor, type ClientSpec, type Scope } from './support/index.js';

afterEach(() => jest.restoreAllMocks());

async function observed(scope: Scope, spec?: ClientSpec) {
  const locks = await scope.client(spec);
  const events = [];
  for (const type of EVENT_NAMES) locks.on(type, (event) => events.push({ type, ...event }));
  const types = () => events.map(({ type }) => type);
  const heard = (type: string) => waitFor(() => types().includes(type), { message: `a ${type} event` });
  return { locks, events, types, heard };
}

async function observedThroughProxy(scope: Scope, watchdogMs: number) {
  const via = await scope.proxies();
  return { proxy: via[0], ...(await observed(scope, { via, watchdogMs })) };
}

for (const [kind, lockOf] of [
  ['lock', (locks) => locks.getLock('a')],
  ['fair', (locks) => locks.getFairLock('a')],
  ['read', (locks) => locks.getReadWriteLock('a').readLock()],
  ['write', (locks) => locks.getReadWriteLock('a').writeLock()],
  ['semaphore', (locks) => locks.getSemaphore('a', { permits: 2 })],
  // A stripe is a plain lock, and the guard on its set is not reported.
  ['lock', (locks) => locks.getStripedLock('a', { stripes: 4 }).for('key')],
  ['multi', (locks) => locks.getMultiLock(['a', 'b'])],
  ['simple', (locks) => locks.getSimpleLock('a')],
  ['redisson', (locks) => locks.getRedissonLock('a')],
] as [string, (locks: LockClient) => any][]) {
  simulated(`a free ${kind} lock reports acquired and released, once each`, async (scope) => {
    const { locks, events } = await observed(scope);
    const lock = lockOf(locks);
    const hold = await lock.lock({ label: 'job' });
    await hold.unlock();
    await hold.unlock();
    const common = { name: lock.name, kind, label: 'job' };
    expect(events).toMatchObject([
      { type: 'acquired', ...common, reentered: false, waitedMs: expect.any(Number) },
      { type: 'released', ...common, error: undefined, heldMs: expect.any(Number) },
    ]);
    for (const event of events) expect(event.hold).toBe(hold);
  });
}

simulated('re-entry is marked, and has a release of its own', async (scope) => {
  const { locks, events } = await observed(scope);
  await locks.getLock('a').withLock(() => locks.getLock('a').withLock(() => undefined));
  expect(events).toMatchObject([
    { type: 'acquired', reentered: false },
    { type: 'acquired', reentered: true },
    { type: 'released' },
    { type: 'released' },
  ]);
  expect(events[2].hold).toBe(events[1].hold);
  expect(events[3].hold).toBe(events[0].hold);
});

simulated('a downgrade ends the write hold and starts a read hold', async (scope) => {
  const { locks, events } = await observed(scope);
  const write = await locks.getReadWriteLock('a').writeLock().lock();
  const read = await write.downgrade();
  await read.unlock();
  for (const hold of [write, read]) {
    expect(events.filter((event) => event.hold === hold).map(({ type }) => type)).toEqual([
      'acquired',
      'released',
    ]);
  }
});

for (const who of ['another client', 'the same client']) {
  simulated(`waiting behind ${who} reports contended once`, async (scope) => {
    const { locks, events, types, heard } = await observed(scope);
    const hold = await (who === 'the same client' ? locks : await scope.client()).getLock('a').lock();
    events.length = 0;
    const waiting = locks.getLock('a').lock({ label: 'second' });
    const asked = now();
    await heard('contended');
    const waitedAtLeast = now() - asked;
    await hold.unlock();
    await waiting;
    expect(types().filter((type) => type !== 'released')).toEqual(['contended', 'acquired']);
    expect(events[0]).toMatchObject({ name: 'a', kind: 'lock', label: 'second' });
    expect(events.find(({ type }) => type === 'acquired').waitedMs).toBeGreaterThanOrEqual(waitedAtLeast - 1);
  });
}

simulated('a busy name reports timedOut, from lock() and from tryLock()', async (scope) => {
  const { locks, events, types } = await observed(scope);
  await (await scope.client()).getLock('a').lock();
  expect(await locks.getLock('a').tryLock()).toBeNull();
  await expect(locks.getLock('a').lock({ waitMs: 500 })).rejects.toThrow(LockTimeoutError);
  expect(types()).toEqual(['contended', 'timedOut', 'contended', 'timedOut']);
  expect(events[3].waitedMs).toBeGreaterThan(490);
});

simulated('a cancelled wait and a conflict report failed', async (scope) => {
  const { locks, events, heard } = await observed(scope);
  await (await scope.client()).getLock('a').lock();
  const cancel = new AbortController();
  const waiting = locks.getLock('a').lock({ signal: cancel.signal });
  await heard('contended');
  cancel.abort('enough');
  await expect(waiting).rejects.toBe('enough');
  await expect(locks.getSemaphore('a', { permits: 1 }).lock()).rejects.toThrow();
  expect(events.slice(1)).toMatchObject([
    { type: 'failed', error: 'enough' },
    { type: 'failed', kind: 'semaphore', error: { code: 'LOCK_CONFLICT' } },
  ]);
});

for (const [how, options] of [
  ['forced', {}],
  ['expired', { leaseMs: 500 }],
  ['overlong', { maxHoldMs: 500 }],
] as const) {
  simulated(`a hold that is ${how} reports lost, and no release`, async (scope) => {
    const { locks, events, types, heard } = await observed(scope, { watchdogMs: 1500 });
    const hold = await locks.getLock('a').lock(options);
    if (how === 'forced') await (await scope.client()).forceUnlock('a');
    await heard('lost');
    await expect(hold.unlock()).rejects.toThrow(LockLostError);
    expect(types()).toEqual(['acquired', 'lost']);
    expect(events[1].hold).toBe(hold);
    expect(events[1].error).toBeInstanceOf(LockLostError);
  });
}

simulated('close() ends each hold with one event', async (scope) => {
  const { locks, types } = await observed(scope);
  await locks.getLock('a').lock();
  await locks.close();
  expect(types()).toEqual(['acquired', expect.stringMatching(/^(released|lost)$/)]);
});

simulated('a refused renewal reports renewalFailed, and the hold goes on', async (scope) => {
  const { locks, events, types, heard } = await observed(scope, { watchdogMs: 3000 });
  const hold = await locks.getLock('a').lock();
  await scope.command('ACL', 'SETUSER', 'default', '-@scripting');
  await heard('renewalFailed').finally(() => scope.command('ACL', 'SETUSER', 'default', '+@all'));
  expect(events[1]).toMatchObject({ name: 'a', error: { message: expect.stringContaining('NOPERM') } });
  await waitFor(() => hold.remainingMs > 2200);
  await hold.unlock();
  expect([...new Set(types())]).toEqual(['acquired', 'renewalFailed', 'released']);
});

simulated('a silent Redis reports renewalFailed before lost', async (scope) => {
  const { proxy, locks, types, heard } = await observedThroughProxy(scope, 2000);
  await locks.getLock('a').lock();
  proxy.swallow();
  await heard('lost').finally(() => proxy.heal());
  expect([...new Set(types())]).toEqual(['acquired', 'renewalFailed', 'lost']);
});

simulated('a release that Redis does not confirm carries the error', async (scope) => {
  const { proxy, locks, events } = await observedThroughProxy(scope, 30_000);
  await locks.getLock('a').withLock(() => proxy.swallow());
  proxy.heal();
  expect(events[1]).toMatchObject({ type: 'released', error: { code: 'LOCK_UNAVAILABLE' } });
});

simulated("the outcome of a call is reported in its caller's async context", async (scope) => {
  const { locks } = await observed(scope);
  const caller = new AsyncLocalStorage<string>();
  const seen = [];
  for (const type of ['acquired', 'timedOut', 'failed'] as const) {
    locks.on(type, ({ label }) => seen.push(`${type} ${label} in ${caller.getStore()}`));
  }
  const call = (label: string, options = {}) =>
    caller.run(label, () => locks.getLock('a').lock({ label, ...options }));
  const hold = await call('first');
  const queued = call('queued');
  await call('impatient', { waitMs: 20 }).catch(() => undefined);
  await call('cancelled', { signal: timeoutSignal(20) }).catch(() => undefined);
  await hold.unlock();
  await queued;
  expect(seen).toEqual([
    'acquired first in first',
    'timedOut impatient in impatient',
    'failed cancelled in cancelled',
    'acquired queued in queued',
  ]);
});

simulated('off() removes only that listener', async (scope) => {
  const { locks, types } = await observed(scope);
  const listener = jest.fn();
  await locks.on('acquired', listener).getLock('a').lock();
  await locks.off('acquired', listener).getLock('b').lock();
  expect(listener).toHaveBeenCalledTimes(1);
  expect(types()).toEqual(['acquired', 'acquired']);
});

for (const [how, broken] of [
  [
    'throws',
    () => {
      throw new Error('broken listener');
    },
  ],
  ['rejects', () => Promise.reject(new Error('broken listener'))],
] as const) {
  simulated(`a listener that ${how} causes a warning and harms no lock or other listener`, async (scope) => {
    const warnings = jest.spyOn(process, 'emitWarning').mockImplementation(() => undefined);
    const { locks } = await observed(scope, { watchdogMs: 3000 });
    const later = new Set();
    for (const type of EVENT_NAMES) locks.on(type, broken).on(type, () => later.add(type));
    const lock = locks.getLock('a');

    expect(await lock.withLock(() => 'value')).toBe('value');
    const hold = await lock.lock();
    expect(await lock.tryLock()).toBeNull();
    await expect(locks.getSemaphore('a', { permits: 1 }).lock()).rejects.toMatchObject({
      code: 'LOCK_CONFLICT',
    });
    await scope.command('ACL', 'SETUSER', 'default', '-@scripting');
    await waitFor(() => later.has('renewalFailed')).finally(() =>
      scope.command('ACL', 'SETUSER', 'default', '+@all'),
    );
    await locks.forceUnlock('a');
    await waitFor(() => hold.signal.aborted);
    expect(await lock.withLock(() => 'again')).toBe('again');
    expect(await lock.isLocked()).toBe(false);

    expect(later).toEqual(new Set(EVENT_NAMES));
    for (const type of EVENT_NAMES) {
      expect(warnings).toHaveBeenCalledWith(
        expect.stringMatching(`"${type}" listener failed.*broken listener`),
        expect.objectContaining({ code: 'REDLATCH_LISTENER_FAILED' }),
      );
    }
  });
}
