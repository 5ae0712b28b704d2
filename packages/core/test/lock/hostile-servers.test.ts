import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { createLockClient, LockLostError, LockUnavailableError } from 'redlatch';
import {
  aborted,
  contention,
  expectRising,
  failureOf,
  renewed,
  scenario,
  settlesWithin,
  times,
  waitFor,
} from '../support/index.js';

scenario('on a full server, acquiring is refused at once, but renewal and release work', async (scope) => {
  await scope.ownServers();
  const locks = await scope.client({ watchdogMs: 6000 });
  const [first, second] = await times(2, (index) => locks.getLock(`${index}`).lock());
  await scope.command('CONFIG', 'SET', 'maxmemory', '1');
  await scope.command('SCRIPT', 'FLUSH');

  const refused = await failureOf(locks.getLock('new').lock({ waitMs: 30_000 }));
  expect(refused).toMatchObject({ code: 'LOCK_UNAVAILABLE', message: expect.stringContaining('OOM') });
  await Promise.all([renewed(first), renewed(second)]);
  await first.extend(60_000);
  expect(await locks.getLock('0').isLocked()).toBe(true);
  await first.unlock();
  // A refused acquire in the same batch must not take the release with it.
  await Promise.all([
    locks
      .getLock('newer')
      .withLock(() => {})
      .catch(() => {}),
    second.unlock(),
  ]);
  expect(await locks.list()).toEqual([]);

  await scope.command('CONFIG', 'SET', 'maxmemory', '0');
  expect(await locks.getLock('new').tryLock()).not.toBeNull();
});

scenario('on a full server, a lock with a queue can be released and forced', async (scope) => {
  await scope.ownServers();
  const [locks, others] = await times(2, () => scope.client());
  const [released, forced] = await times(2, (index) => locks.getLock(`${index}`).lock());
  const waiters = times(2, (index) =>
    others
      .getLock(`${index}`)
      .withLock(() => {})
      .catch((error: unknown) => error),
  );
  await contention(others);
  await scope.command('CONFIG', 'SET', 'maxmemory', '1');
  await released.unlock();
  expect(await locks.forceUnlock('1')).toBe(true);
  await expect(forced.unlock()).rejects.toThrow(LockLostError);
  expect(await settlesWithin(waiters, 10_000)).toBe(true);
});

scenario('an evicted lock is noticed, and tokens still rise', async (scope) => {
  await scope.ownServers({ args: ['--maxmemory-policy', 'allkeys-lru'] });
  const lock = (await scope.client({ watchdogMs: 3000 })).getLock(scope.name);
  const hold = await lock.lock();
  await scope.command('CONFIG', 'SET', 'maxmemory', '1');
  await waitFor(async () => (await scope.keys()).length === 0);
  await scope.command('CONFIG', 'SET', 'maxmemory', '0');
  await aborted(hold.signal);
  await expect(hold.unlock()).rejects.toThrow(LockLostError);
  expectRising([hold.fencingToken, (await lock.lock()).fencingToken]);
});

scenario('an ACL key pattern fails only the call outside it', async (scope) => {
  const [{ host, port }] = scope.servers;
  const allowed = ['*:team:*', 'ledger*', 'receipt:*'].map((glob) => `~${scope.prefix}:${glob}`);
  await scope.command('ACL', 'SETUSER', scope.prefix, 'on', '>secret', '&*', '+@all', ...allowed);
  const locks = await scope.client({ via: [{ url: `redis://${scope.prefix}:secret@${host}:${port}` }] });
  const use = (name: string) => locks.getLock(name).withLock(() => name);
  const [before, error, after] = await Promise.all([use('team:1'), failureOf(use('other')), use('team:2')]);
  expect([before, after]).toEqual(['team:1', 'team:2']);
  expect(error).toMatchObject({ code: 'LOCK_UNAVAILABLE', lockName: 'other' });
  expect(error.message).toContain('NOPERM');
});

scenario(
  'a user confined to the prefix, without dangerous commands, can lock, wait and list',
  async (scope) => {
    const [{ host, port }] = scope.servers;
    const rules = [`~${scope.prefix}:*`, 'resetchannels', `&${scope.prefix}:*`, '+@all', '-@dangerous'];
    await scope.command('ACL', 'SETUSER', scope.prefix, 'on', '>secret', ...rules);
    const { adapter } = await scope.connect(`redis://${scope.prefix}:secret@${host}:${port}`);
    await using locks = createLockClient({ redis: adapter, prefix: scope.prefix });
    const held = await (await scope.client()).getLock(scope.name).lock();
    const waiting = locks.getLock(scope.name).lock({ waitMs: 15_000 });
    await contention(locks);
    await held.unlock();
    const { owner } = await waiting;
    expect(await locks.list()).toMatchObject([{ holders: [{ owner }] }]);
  },
);

scenario('a hold and its waiter survive a restart with data', async (scope) => {
  const [server] = await scope.ownServers();
  const [locks, others] = await times(2, () => scope.client());
  const hold = await locks.getLock(scope.name).lock();
  const waiting = others.getLock(scope.name).lock();
  await contention(others);
  await server.restart({ keepData: true });
  await hold.extend(60_000);
  expect(await settlesWithin(waiting, 1200)).toBe(false);
  await hold.unlock();
  expectRising([hold.fencingToken, (await waiting).fencingToken]);
});

scenario('after a restart without data a waiter enters, with a higher token', async (scope) => {
  const [server] = await scope.ownServers();
  const [locks, others] = await times(2, () => scope.client());
  const hold = await locks.getLock(scope.name).lock();
  const waiting = others.getLock(scope.name).lock({ waitMs: 20_000 });
  await contention(others);
  await server.restart({ keepData: false });
  const next = await waiting;
  expectRising([hold.fencingToken, next.fencingToken]);
  await expect(hold.unlock()).rejects.toThrow(LockLostError);
  await next.unlock();
});

scenario('a password appears in no error, whether it is revoked or the server is gone', async (scope) => {
  const [server] = await scope.ownServers({ password: 'administrator' });
  const password = 'correct-horse-battery';
  await server.command('ACL', 'SETUSER', 'app', 'on', `>${password}`, '~*', '&*', '+@all');
  const url = `redis://app:${password}@${server.host}:${server.port}`;
  const { locks, connections } = await scope.open({ via: [{ url }], watchdogMs: 1000 });
  const lock = locks.getLock(scope.name);
  const hold = await lock.lock({ waitMs: 20_000 });

  await server.command('ACL', 'SETUSER', 'app', 'resetpass', '>changed');
  await server.command('CLIENT', 'KILL', 'USER', 'app');
  const revoked = await failureOf(locks.getLock('other').lock());
  await aborted(hold.signal);
  await server.kill();
  const gone = await failureOf(lock.tryLock());
  for (const error of [revoked, gone]) expect(error).toBeInstanceOf(LockUnavailableError);

  const misuses = [url, connections[0].raw].map((redis) =>
    failureOf(Promise.resolve().then(() => createLockClient({ redis: redis as never }))),
  );
  const errors = [revoked, gone, hold.signal.reason, ...(await Promise.all(misuses))];
  expect(inspect(errors, { depth: null, showHidden: true })).not.toContain(password);
});

scenario('the ACL rule of the manual is enough to lock, wait, renew and list', async (scope) => {
  const [server] = await scope.ownServers();
  const manual = readFileSync(join(__dirname, '../../../../docs/operations.md'), 'utf8');
  await server.command(.../^ACL SETUSER .*$/m.exec(manual)![0].split(' '));
  const { adapter } = await scope.connect(`redis://locks:PASSWORD@${server.host}:${server.port}`);
  await using locks = createLockClient({ redis: adapter });
  const lock = locks.getFairLock('order');
  const held = await lock.lock();
  const next = lock.withLock(() => 'served');
  await waitFor(async () => ((await server.command('PUBSUB', 'CHANNELS')) as string[]).length === 1);
  await held.extend(60_000);
  expect(await locks.list()).toMatchObject([{ name: 'order', waiterCount: 1 }]);
  await held.unlock();
  expect(await next).toBe('served');
  expect(await server.command('ACL', 'LOG')).toEqual([]);
});
