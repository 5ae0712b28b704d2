import { hostname } from 'node:os';
import { startProxy, waitFor } from '@redlatch/testing';
import { openSite, useSite } from './fixture';

const t = useSite();
const json = async (...args: string[]) => JSON.parse((await t.ask(...args, '--json')).stdout);
const names = (locks: { name: string }[]) => locks.map(({ name }) => name);

async function holdWithWaiter() {
  const lock = t.locks.getFairLock('order:1');
  const hold = await lock.lock({ label: 'checkout' });
  lock.lock({ label: 'refund' }).catch(() => undefined);
  await waitFor(async () => (await lock.inspect()).waiterCount === 1);
  return hold;
}

test('ls shows kind, holder, host, pid, label, age, time left and waiters', async () => {
  const { owner } = await holdWithWaiter();
  const [header, row] = (await t.ask('ls')).stdout.split('\n').map((line) => line.split(/ {2,}/));
  expect(Object.fromEntries(header.map((column, i) => [column, row[i]]))).toEqual({
    NAME: 'order:1',
    KIND: 'fair',
    OWNER: owner,
    HOST: hostname(),
    PID: String(process.pid),
    LABEL: 'checkout',
    AGE: expect.stringMatching(/^\d+m?s$/),
    LEFT: expect.stringMatching(/^[123]\ds$/),
    WAITERS: '1',
  });
});

test('ls lists every kind, by pattern and by prefix', async () => {
  await t.locks.getReadWriteLock('a:prices').readLock().lock();
  await t.locks.getSemaphore('a:pool', { permits: 3 }).lock();
  await t.locks.getCountDownLatch('b:start').trySetCount(2);
  expect(await json('ls')).toMatchObject([
    { kind: 'semaphore' },
    { kind: 'read' },
    { kind: 'latch', count: 2 },
  ]);
  expect(names(await json('ls', 'a:*'))).toEqual(['a:pool', 'a:prices']);
  expect((await t.ask('ls', 'b:*')).stdout).toContain('latch (2 to go)');
  expect((await t.ask('ls', '--prefix', 'other')).stdout).toBe('No locks are held.\n');
});

test('inspect shows holders and waiters', async () => {
  const { fencingToken } = await holdWithWaiter();
  expect((await t.ask('inspect', 'order:1')).stdout).toMatch(
    new RegExp(`1 holding, 1 waiting\n.*\nholds .*checkout.*${fencingToken}\nwaits .*refund`),
  );
  expect(await json('inspect', 'order:1')).toMatchObject({
    holders: [{ fencingToken, pid: process.pid }],
    waiters: [{ label: 'refund' }],
  });
  expect(await t.ask('inspect', 'other')).toMatchObject({ code: 0, stdout: 'other: free\n' });
  expect(await json('inspect', 'other')).toMatchObject({ kind: null, holders: [] });
});

test('force-unlock frees any kind and says whose it was', async () => {
  const pool = t.locks.getSemaphore('pool', { permits: 1 });
  await pool.lock({ label: 'stuck' });
  expect(await t.ask('force-unlock', 'pool')).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/stuck[^]*Unlocked pool/),
  });
  expect(await pool.isLocked()).toBe(false);
  const again = await t.ask('force-unlock', 'pool', '--json');
  expect([again.code, JSON.parse(again.stdout)]).toEqual([1, { name: 'pool', unlocked: false, holders: [] }]);
});

test('control characters never reach the terminal, and JSON keeps them', async () => {
  const text = 'é\x1b[2J\r\n\x07\x7f\x9b\u202e\u2028';
  await t.locks.getLock(text, { owner: text }).lock({ label: text });
  expect(await json('ls')).toMatchObject([{ name: text, holders: [{ owner: text, label: text }] }]);
  for (const args of [
    ['ls'],
    ['ls', '--json'],
    ['inspect', text],
    ['run', text, '--', 'true'],
    ['force-unlock', text],
  ]) {
    const { stdout, stderr } = await (args[0] === 'run' ? t.cli(...args).done : t.ask(...args));
    expect(stdout + stderr).toContain('é\\u001b[2J');
    expect(stdout + stderr).toMatch(/^[ -~é\n]+$/);
  }
});

test.concurrent.each(['ioredis', 'node-redis'])(
  'ls --watch follows changes through an outage (%s)',
  async (client) => {
    await using t = await openSite();
    const proxy = await startProxy(t.server);
    try {
      const cli = t.cli(
        'ls',
        '--watch',
        '--interval',
        '100ms',
        '--json',
        '--url',
        proxy.url,
        '--client',
        client,
      );
      await cli.prints(/^\[\]\n/);
      proxy.swallow();
      await cli.prints(/LOCK_UNAVAILABLE/, 'stderr');
      proxy.heal();
      await t.locks.getLock('late').lock();
      await cli.prints(/"name":"late"/);
      cli.child.stdout.destroy();
      expect((await cli.done).code).toBe(0);
    } finally {
      await proxy.stop();
    }
  },
);

// As a process, which must write all of a long output before it exits.
test.concurrent('ls finds locks among a million keys, in small steps', async () => {
  await using t = await openSite();
  const fill = "for i = ARGV[1], ARGV[1] + 99999 do redis.call('SET', 'data:' .. i, '') end";
  for (let from = 0; from < 1e6; from += 1e5) await t.server.command('EVAL', fill, '0', String(from));
  const held = Array.from({ length: 2000 }, (_, i) => `order:${i}`);
  await Promise.all(held.map((name) => t.locks.getLock(name).lock()));
  await t.server.command('CONFIG', 'RESETSTAT');

  expect(names(JSON.parse((await t.cli('ls', '--json').done).stdout)).sort()).toEqual(held.sort());
  const stats = String(await t.server.command('INFO', 'commandstats'));
  expect(stats).not.toContain('cmdstat_keys');
  expect(Number(/cmdstat_scan:calls=(\d+)/.exec(stats)![1])).toBeGreaterThan(100);
});
