import { LockConfigError, LockConflictError, LockLostError, type LockOptions } from 'redlatch';
import {
  aborted,
  contention,
  expectRising,
  failureOf,
  getters,
  renewed,
  settlesWithin,
  sleep,
  times,
  waitFor,
} from '../support/index.js';
import { contract, FEW_KINDS, simulatedContract } from './kinds.js';

contract(
  'a flushed script cache goes unnoticed between any two calls',
  async (t) => {
    const [locks, rival] = [await t.client(), await t.rival()];
    const lock = t.lockOf(locks);
    const flushed = <T>(call: () => Promise<T>) => t.command('SCRIPT', 'FLUSH').then(call);
    const held = await flushed(() => rival.lock());
    const waiting = flushed(() => lock.lock());
    await contention(locks);
    await flushed(() => held.unlock());
    const hold = await waiting;
    await flushed(() => hold.extend(60_000));
    expect(await flushed(() => lock.isLocked())).toBe(true);
    await flushed(() => hold.unlock());
    expect(await flushed(() => lock.forceUnlock())).toBe(false);
  },
  { alone: true },
);

simulatedContract(
  'after a restart without data the old hold is lost, and a new one is renewed',
  async (t) => {
    const servers = await t.ownServers();
    const lock = await t.lock({ watchdogMs: 1500 });
    const old = await lock.lock();
    await Promise.all(servers.map((server) => server.restart({ keepData: false })));
    await aborted(old.signal);
    await expect(old.unlock()).rejects.toThrow(LockLostError);
    const fresh = await lock.lock({ waitMs: 45_000 });
    if (t.is('fenced')) expectRising([old.fencingToken, fresh.fencingToken]);
    await sleep(1800);
    expect(await lock.isLocked()).toBe(true);
    await fresh.unlock();
  },
);

contract(
  'a client outlives a real restart without data, though its hold does not',
  async (t) => {
    const servers = await t.ownServers();
    const lock = await t.lock({ watchdogMs: 1000 });
    const old = await lock.lock({ waitMs: 30_000 });
    await Promise.all(servers.map((server) => server.restart({ keepData: false })));
    await aborted(old.signal);
    await expect(old.unlock()).rejects.toThrow(LockLostError);
    const fresh = await lock.lock({ waitMs: 45_000, leaseMs: 60_000 });
    if (t.is('fenced')) expectRising([old.fencingToken, fresh.fencingToken]);
    expect(await t.isFree()).toBe(false);
  },
  { only: FEW_KINDS },
);

contract('an ACL refusal fails at once, with its cause', async (t) => {
  const lock = await t.lock({ via: await t.user('~*', '&*', '+@all', '-@scripting') });
  const failures = times(5, () => failureOf(lock.lock()));
  expect(await settlesWithin(failures, 10_000)).toBe(true);
  for (const error of await failures) {
    expect(error).toMatchObject({ code: 'LOCK_UNAVAILABLE', message: expect.stringContaining('NOPERM') });
    expect(error.cause).toBeDefined();
  }
});

contract("data in a lock's key fails only that call, and is left untouched", async (t) => {
  const locks = await t.client();
  const bad = t.lockOf(locks);
  const key = await bad.withLock(() => t.keyOf(bad));
  await waitFor(async () => !(await t.command('EXISTS', key)).includes(1));
  await t.command('RPUSH', key, 'data');
  const neighbour = (index: number) => t.lockOf(locks, {}, `${t.prefix}-${index}`).withLock(() => index);
  const [before, error, after] = await Promise.all([neighbour(0), failureOf(bad.lock()), neighbour(1)]);
  expect([before, after]).toEqual([0, 1]);
  expect(error).toMatchObject({ name: 'LockConflictError', code: 'LOCK_CONFLICT' });
  await bad.forceUnlock().catch((refusal: unknown) => expect(refusal).toBeInstanceOf(LockConflictError));
  expect(await t.command('LRANGE', key, '0', '-1')).toEqual(t.servers.map(() => ['data']));
  expect(await t.command('PTTL', key)).toEqual(t.servers.map(() => -1));
});

contract('an overwritten key costs only its own hold in a renewal batch', async (t) => {
  const locks = await t.client({ watchdogMs: 6000 });
  const names = [`${t.prefix}-0`, t.name, `${t.prefix}-1`];
  const [first, bad, last] = await Promise.all(names.map((name) => t.lockOf(locks, {}, name).lock()));
  const key = await t.keyOf(bad);
  await t.command('EVAL', 'redis.call("DEL", KEYS[1]) return redis.call("RPUSH", KEYS[1], "data")', '1', key);
  await Promise.all([aborted(bad.signal), renewed(first), renewed(last)]);
  await Promise.all([first.unlock(), last.unlock()]);
  expect(await t.command('PTTL', key)).toEqual(t.servers.map(() => -1));
});

contract(
  'a data key of the same name lives beside the lock, and prefixes are separate',
  async (t) => {
    await t.command('SET', t.name, 'data');
    await (
      await t.lock()
    ).withLock(async () => {
      expect(await (await t.rival({ prefix: `${t.prefix}x` })).tryLock()).not.toBeNull();
    });
    expect(await t.command('GET', t.name)).toEqual(t.servers.map(() => 'data'));
  },
  { needs: ['native'] },
);

contract('one name used as two kinds never has two silent holders', async (t) => {
  const [lock, others] = [await t.lock(), await t.client()];
  await lock.lock();
  const redlock = t.servers.length > 1;
  const native = redlock
    ? ['lock', 'write', 'read', 'multi']
    : ['lock', 'fair', 'write', 'read', 'semaphore', 'multi'];
  for (const kind of t.is('native') ? native : ['simple', 'redisson']) {
    if (kind === t.target.kind && !t.is('exclusive')) continue;
    const other = getters[kind](others, t.kind.id === 'multi' ? t.name : lock.name);
    const outcome = await other.tryLock().then(
      (hold: unknown) => (hold ? 'granted' : 'busy'),
      (error: Error) => error.name,
    );
    expect(`${kind}: ${outcome}`).toMatch(/: (busy|LockConflictError)$/);
  }
});

contract('bad names and options are refused before anything is written', async (t) => {
  const locks = await t.client();
  for (const name of ['', 'x'.repeat(1025), '\ud800']) {
    expect(() => t.lockOf(locks, {}, name)).toThrow(LockConfigError);
  }
  for (const options of [{ owner: '' }, { owner: 7 }, { ownr: 'job' }]) {
    expect(() => t.lockOf(locks, options as object)).toThrow(LockConfigError);
  }
  const lock = t.lockOf(locks);
  for (const options of [
    { waitMs: -1 },
    { leaseMs: NaN },
    { maxHoldMs: 2 ** 31 },
    { timeout: 5 },
  ] as LockOptions[]) {
    await expect(lock.lock(options)).rejects.toThrow(LockConfigError);
    await expect(lock.tryLock(options)).rejects.toThrow(LockConfigError);
    await expect(lock.withLock(() => {}, options)).rejects.toThrow(LockConfigError);
  }
  await expect(lock.withLock(undefined as never)).rejects.toThrow(LockConfigError);
  expect(await t.keys(`*${t.name}*`)).toEqual([]);
  const hold = await lock.lock();
  for (const ms of [-1, NaN, Infinity, '5'])
    await expect(hold.extend(ms as number)).rejects.toThrow(LockConfigError);
  await hold.unlock();
});
