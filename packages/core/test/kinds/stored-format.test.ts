// Two versions of Redlatch meet in Redis during every deploy. A change that fails here breaks exclusion between them.
import { hostname } from 'node:os';
import { LockConflictError, LockDeadlockError } from 'redlatch';
import { failureOf, scenario, simulated, waitFor, wallNow, type Scope } from '../support/index.js';
import { enqueue, queued } from './queue.js';

const keyOfJobs = (scope: Scope) => `${scope.prefix}:{c0h}:jobs`;

async function write(scope: Scope, key: string, fields: Record<string, string | number>, ttlMs?: number) {
  await scope.command('HSET', key, ...Object.entries(fields).flat().map(String));
  if (ttlMs) await scope.command('PEXPIRE', key, String(ttlMs));
}

async function read(scope: Scope, key: string): Promise<Record<string, string>> {
  const [words] = (await scope.command('HGETALL', key)) as string[][];
  return Object.fromEntries(words.flatMap((word, index) => (index % 2 ? [] : [[word, words[index + 1]]])));
}

scenario('a name maps to its key', async (scope) => {
  const locks = await scope.client();
  // prettier-ignore
  const tags = {
    n6: '8yc', n18: 'mws', n19: 'pt6', n3: '4x6', n25: '8ha', n1: 'eoi', n0: '4mt', n7: '4i4',
    n21: '265', n5: '22u', n4: 'c0h', n16: '6zp', n2: 'gio', n9: '5f', n8: '6o2', n12: '6kr',
    'order:123': '4x6', '库存': '8yc', '🔒': '4x6', '{}x': '4mt', 'a{b': '265', 'user:{7}:{8}': '7',
  };
  await locks.getMultiLock(Object.keys(tags)).lock();
  const keys = Object.entries(tags).map(([name, tag]) => `${scope.prefix}:{${tag}}:${name}`);
  expect(await scope.keys()).toEqual([...keys, `${scope.prefix}:ledger`].sort());
});

scenario('a key maps to its stripe, and a stripe to its key', async (scope) => {
  const locks = await scope.client();
  const pinned: [string | number, number[]][] = [
    ['', [1, 257, 793817]],
    ['a', [0, 192, 838944]],
    ['sku-1', [5, 189, 101773]],
    ['sku-2', [4, 460, 99396]],
    [42, [0, 440, 197216]],
    ['库存', [0, 944, 971088]],
    ['🔒', [3, 611, 914723]],
  ];
  for (const [key, indexes] of pinned) {
    const names = [8, 1000, 2 ** 20].map(
      (stripes) => locks.getStripedLock('stock', { stripes }).for(key).name,
    );
    expect(names).toEqual(indexes.map((index) => `stock#${index}`));
  }
  await locks.getStripedLock('stock', { stripes: 8 }).for('sku-1').lock();
  expect(await scope.keys()).toEqual(
    ['ledger', '{22u}:stock', '{4mt}:stock#5'].map((key) => `${scope.prefix}:${key}`),
  );
});

scenario('a hold and its queue are written as these fields', async (scope) => {
  const locks = await scope.client();
  const hold = await locks.getFairLock('jobs').lock({ label: 'one' });
  const info = (label: string) => JSON.stringify(['fair', 1, 1, hostname(), process.pid, label]);
  const { since } = (await locks.inspect('jobs')).holders[0];
  const { owner: id, fencingToken } = hold;
  expect(await read(scope, keyOfJobs(scope))).toEqual({
    [`x:${id}`]: '1',
    [`l:${id}`]: `${fencingToken} ${since}`,
    i: info('one'),
    lease: '30000',
  });
  expect(await read(scope, `${scope.prefix}:ledger`)).toEqual({ token: String(fencingToken) });

  await enqueue(locks, 'jobs', () => locks.getFairLock('jobs').lock({ label: 'two' }));
  const [waiter] = (await locks.inspect('jobs')).waiters;
  const fields = await read(scope, keyOfJobs(scope));
  expect(fields).toEqual({
    family: 'lock',
    exclusive: '1',
    waiting: '1',
    clock: expect.stringMatching(/^\d{13}$/),
    sweep: expect.stringMatching(/^\d{13}$/),
    expires: expect.stringMatching(/^\d{13}$/),
    [`h:${id}`]: `${fencingToken} ${since} ${fields.sweep} ${info('one')}`,
    [`lease:${id}`]: '30000',
    [`x:${id}`]: '1',
    [`t:${id}`]: String(fencingToken),
    [`q:${waiter.owner}`]: `0 ${waiter.since} ${info('two')}`,
    [`c:${id.split(':')[0]}`]: expect.stringMatching(/^\d{13} 1$/),
    ...ring('held', [id]),
    ...ring('queue', [waiter.owner]),
  });
});

function ring(name: string, ids: string[]): Record<string, string> {
  const links = [name, ...ids, name];
  return Object.fromEntries(
    links.slice(1).flatMap((id, index) => [
      [`n:${links[index]}`, id],
      [`p:${id}`, links[index]],
    ]),
  );
}

scenario('a stored lone hold is honoured', async (scope) => {
  const locks = await scope.client();
  const fields = {
    'x:nightly': 1,
    'l:oldoldoldold:1': '1700000000000001 1700000000000',
    i: '["lock",1,1,"web-1",42,"report","nightly"]',
  };
  await write(scope, keyOfJobs(scope), fields, 60_000);
  expect((await locks.list())[0].holders).toEqual([
    {
      kind: 'lock',
      owner: 'nightly',
      host: 'web-1',
      pid: 42,
      label: 'report',
      permits: 1,
      since: 1700000000000,
      fencingToken: 1700000000000001,
      holdCount: 1,
      remainingMs: expect.closeTo(55_000, -4.1),
    },
  ]);
  expect(await locks.getFairLock('jobs').tryLock()).toBeNull();
  expect(await failureOf(locks.getSemaphore('jobs', { permits: 2 }).lock())).toBeInstanceOf(
    LockConflictError,
  );
  const owned = locks.getLock('jobs', { owner: 'nightly' });
  expect((await owned.lock()).fencingToken).toBe(1700000000000001);
  await owned.unlock();
  await owned.unlock();
  expect(await locks.getLock('jobs').tryLock()).not.toBeNull();
});

simulated('a stored contended lock is honoured, and its waiter is served and woken first', async (scope) => {
  const [locks, { adapter }] = await Promise.all([scope.client(), scope.connect()]);
  const [aliveUntil, later] = [wallNow() + 4000, wallNow() + 60_000];
  const fields = {
    family: 'read-write',
    shared: 2,
    waiting: 1,
    sweep: 1700000001000,
    expires: later,
    'h:old:1': `1700000000000001 1700000000000 ${later} ["read",1,1,"web-1",42,"live","nightly"]`,
    'r:nightly': 1,
    't:nightly': '1700000000000001',
    'h:old:2': '1700000000000002 1700000000000 1700000001000 ["read",1,1,"web-1",42]',
    'r:old:2': 1,
    't:old:2': '1700000000000002',
    'q:older:7': '0 1700000000500 ["write",1,1,"web-2",43,"next"]',
    'c:older': `${aliveUntil} 1`,
    ...ring('held', ['old:1', 'old:2']),
    ...ring('queue', ['older:7']),
  };
  await write(scope, keyOfJobs(scope), fields, 60_000);
  const woken: string[] = [];
  const subscriber = adapter.openSubscriber({ onMessage: (_, ids) => woken.push(ids), onResubscribed() {} });
  scope.defer(() => subscriber.close());
  await subscriber.subscribe(`${scope.prefix}:wake:older`, false);

  expect(await locks.inspect('jobs')).toMatchObject({
    holders: [{ kind: 'read', owner: 'nightly', label: 'live' }],
    waiters: [{ kind: 'write', owner: 'older:7', host: 'web-2', since: 1700000000500 }],
  });
  const owned = locks.getReadWriteLock('jobs', { owner: 'nightly' });
  expect(await failureOf(owned.writeLock().lock())).toBeInstanceOf(LockDeadlockError);
  const { granted } = await enqueue(locks, 'jobs', () => locks.getReadWriteLock('jobs').readLock().lock());
  await owned.readLock().unlock();
  await waitFor(() => woken.length > 0);
  expect(woken).toEqual(['older:7']);
  await queued(locks, 'jobs', 2);
  expect((await read(scope, keyOfJobs(scope)))['h:older:7']).toBe(
    `0 1700000000500 ${aliveUntil} ["write",1,1,"web-2",43,"next"]`,
  );
  await locks.close();
  await failureOf(granted);
});

scenario('stored permits and a stored stripe count are honoured', async (scope) => {
  const locks = await scope.client();
  const lone = (mode: string, info: string) => ({
    [`${mode}:old:1`]: 1,
    'l:old:1': '1 1700000000000',
    i: info,
  });
  await write(scope, keyOfJobs(scope), lone('s', '["semaphore",3,5,"web-1",42,""]'), 60_000);
  const semaphore = locks.getSemaphore('jobs', { permits: 5 });
  expect(await semaphore.tryLock({ permits: 3 })).toBeNull();
  expect(await semaphore.tryLock({ permits: 2 })).not.toBeNull();

  await write(scope, `${scope.prefix}:{22u}:stock`, lone('g', '["striped",1,8,"web-1",42,""]'), 60_000);
  const take = (stripes: number) => locks.getStripedLock('stock', { stripes }).for('sku-1').lock();
  expect(await failureOf(take(4))).toBeInstanceOf(LockConflictError);
  await take(8);
});

scenario('a stored ledger that is ahead of the clock is honoured', async (scope) => {
  await write(scope, `${scope.prefix}:ledger`, { token: '9000000000000000' });
  expect((await (await scope.client()).getFairLock('jobs').lock()).fencingToken).toBe(9000000000000001);
  expect(await read(scope, `${scope.prefix}:ledger`)).toEqual({ token: '9000000000000001' });
});

scenario('a stored latch is honoured', async (scope) => {
  const latch = (await scope.client()).getCountDownLatch('jobs');
  const fields = { latch: '2', epoch: 'old:1', round: '3', set: 'old:8', 'd:old:9': '3' };
  await write(scope, keyOfJobs(scope), fields, 60_000);
  const opened = latch.wait();
  expect([await latch.trySetCount(9), await latch.getCount(), await latch.countDown()]).toEqual([
    false,
    2,
    1,
  ]);
  await waitFor(async () => {
    const [channels] = await scope.command('PUBSUB', 'CHANNELS', `${scope.prefix}:latch:jobs`);
    return (channels as string[]).length === 1;
  });
  await Promise.all([opened, latch.countDown()]);
  expect(await read(scope, keyOfJobs(scope))).toMatchObject({ ...fields, latch: '0' });
});
