import { AsyncLocalStorage } from 'node:async_hooks';
import { ioredisAdapter } from '@redlatch/ioredis';
import { startProxy, startRedis, waitFor, type RedisServer } from '@redlatch/testing';
import { Redis } from 'ioredis';
import { createLockClient, LockLostError, LockTimeoutError, type LockClient } from 'redlatch';
import { EVENT_NAMES } from '../src/events';

let server: RedisServer;
const cleanups: (() => unknown)[] = [];
beforeAll(async () => {
  server = await startRedis();
});
afterEach(async () => {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
  jest.restoreAllMocks();
  await server.command('FLUSHALL');
});
afterAll(() => server.stop());

function observed({ url = server.url, watchdogMs = 30_000 } = {}) {
  const redis = new Redis(url).on('error', () => undefined);
  const locks = createLockClient({ redis: ioredisAdapter(redis), watchdogMs });
  cleanups.push(() => locks.close().finally(() => redis.disconnect()));
  const events = [];
  for (const type of EVENT_NAMES) locks.on(type, (event) => events.push({ type, ...event }));
  const types = () => events.map(({ type }) => type);
  const heard = (type: string) => waitFor(() => types().includes(type), { message: `a ${type} event` });
  return { locks, events, types, heard };
}

async function observedThroughProxy(watchdogMs: number) {
  const proxy = await startProxy(server);
  cleanups.push(() => proxy.stop());
  return { proxy, ...observed({ url: proxy.url, watchdogMs }) };
}

test.each<[string, (locks: LockClient) => any]>([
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
])('a free %s lock reports acquired and released, once each', async (kind, lockOf) => {
  const { locks, events } = observed();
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

test('re-entry is marked, and has a release of its own', async () => {
  const { locks, events } = observed();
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

test('a downgrade ends the write hold and starts a read hold', async () => {
  const { locks, events } = observed();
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

test.each(['another client', 'the same client'])('waiting behind %s reports contended once', async (who) => {
  const { locks, events, types, heard } = observed();
  const hold = await (who === 'the same client' ? locks : observed().locks).getLock('a').lock();
  events.length = 0;
  const waiting = locks.getLock('a').lock({ label: 'second' });
  const asked = performance.now();
  await heard('contended');
  const waitedAtLeast = performance.now() - asked;
  await hold.unlock();
  await waiting;
  expect(types().filter((type) => type !== 'released')).toEqual(['contended', 'acquired']);
  expect(events[0]).toMatchObject({ name: 'a', kind: 'lock', label: 'second' });
  expect(events.find(({ type }) => type === 'acquired').waitedMs).toBeGreaterThanOrEqual(waitedAtLeast - 1);
});

test('a busy name reports timedOut, from lock() and from tryLock()', async () => {
  const { locks, events, types } = observed();
  await observed().locks.getLock('a').lock();
  expect(await locks.getLock('a').tryLock()).toBeNull();
  await expect(locks.getLock('a').lock({ waitMs: 500 })).rejects.toThrow(LockTimeoutError);
  expect(types()).toEqual(['contended', 'timedOut', 'contended', 'timedOut']);
  expect(events[3].waitedMs).toBeGreaterThan(490);
});

test('a cancelled wait and a conflict report failed', async () => {
  const { locks, events, heard } = observed();
  await observed().locks.getLock('a').lock();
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

test.each([
  ['forced', {}],
  ['expired', { leaseMs: 500 }],
  ['overlong', { maxHoldMs: 500 }],
])('a hold that is %s reports lost, and no release', async (how, options) => {
  const { locks, events, types, heard } = observed({ watchdogMs: 1500 });
  const hold = await locks.getLock('a').lock(options);
  if (how === 'forced') await observed().locks.forceUnlock('a');
  await heard('lost');
  await expect(hold.unlock()).rejects.toThrow(LockLostError);
  expect(types()).toEqual(['acquired', 'lost']);
  expect(events[1].hold).toBe(hold);
  expect(events[1].error).toBeInstanceOf(LockLostError);
});

test('close() ends each hold with one event', async () => {
  const { locks, types } = observed();
  await locks.getLock('a').lock();
  await locks.close();
  expect(types()).toEqual(['acquired', expect.stringMatching(/^(released|lost)$/)]);
});

test('a refused renewal reports renewalFailed, and the hold goes on', async () => {
  const { locks, events, types, heard } = observed({ watchdogMs: 3000 });
  const hold = await locks.getLock('a').lock();
  await server.command('ACL', 'SETUSER', 'default', '-@scripting');
  await heard('renewalFailed').finally(() => server.command('ACL', 'SETUSER', 'default', '+@all'));
  expect(events[1]).toMatchObject({ name: 'a', error: { message: expect.stringContaining('NOPERM') } });
  await waitFor(() => hold.remainingMs > 2200);
  await hold.unlock();
  expect([...new Set(types())]).toEqual(['acquired', 'renewalFailed', 'released']);
});

test('a silent Redis reports renewalFailed before lost', async () => {
  const { proxy, locks, types, heard } = await observedThroughProxy(2000);
  await locks.getLock('a').lock();
  proxy.swallow();
  await heard('lost').finally(() => proxy.heal());
  expect([...new Set(types())]).toEqual(['acquired', 'renewalFailed', 'lost']);
});

test('a release that Redis does not confirm carries the error', async () => {
  const { proxy, locks, events } = await observedThroughProxy(30_000);
  await locks.getLock('a').withLock(() => proxy.swallow());
  proxy.heal();
  expect(events[1]).toMatchObject({ type: 'released', error: { code: 'LOCK_UNAVAILABLE' } });
});

test("the outcome of a call is reported in its caller's async context", async () => {
  const { locks } = observed();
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
  await call('cancelled', { signal: AbortSignal.timeout(20) }).catch(() => undefined);
  await hold.unlock();
  await queued;
  expect(seen).toEqual([
    'acquired first in first',
    'timedOut impatient in impatient',
    'failed cancelled in cancelled',
    'acquired queued in queued',
  ]);
});

test('off() removes only that listener', async () => {
  const { locks, types } = observed();
  const listener = jest.fn();
  await locks.on('acquired', listener).getLock('a').lock();
  await locks.off('acquired', listener).getLock('b').lock();
  expect(listener).toHaveBeenCalledTimes(1);
  expect(types()).toEqual(['acquired', 'acquired']);
});

test.each([
  [
    'throws',
    () => {
      throw new Error('broken listener');
    },
  ],
  ['rejects', () => Promise.reject(new Error('broken listener'))],
])('a listener that %s causes a warning and harms no lock or other listener', async (_, broken) => {
  const warnings = jest.spyOn(process, 'emitWarning').mockImplementation(() => undefined);
  const { locks } = observed({ watchdogMs: 3000 });
  const later = new Set();
  for (const type of EVENT_NAMES) locks.on(type, broken).on(type, () => later.add(type));
  const lock = locks.getLock('a');

  expect(await lock.withLock(() => 'value')).toBe('value');
  const hold = await lock.lock();
  expect(await lock.tryLock()).toBeNull();
  await expect(locks.getSemaphore('a', { permits: 1 }).lock()).rejects.toMatchObject({
    code: 'LOCK_CONFLICT',
  });
  await server.command('ACL', 'SETUSER', 'default', '-@scripting');
  await waitFor(() => later.has('renewalFailed')).finally(() =>
    server.command('ACL', 'SETUSER', 'default', '+@all'),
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
