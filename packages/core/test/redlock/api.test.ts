import { AmbiguousOwnerError, LockDeadlockError, LockLostError, LockTimeoutError } from 'redlatch';
import { aborted, failureOf, sleep, timeoutSignal, times } from '../support/index.js';
import {
  EXCLUSIVE_KINDS,
  FENCED_KINDS,
  forKinds,
  forSimulatedKinds,
  freeOn,
  onNodes,
  takenOn,
} from './quorum.js';

forKinds(
  EXCLUSIVE_KINDS,
  'is taken on every node, excludes others and leaves nothing',
  async (scope, get) => {
    const [mine, theirs] = await times(2, async () => get(await scope.client()));
    const hold = await mine.lock();
    await takenOn(scope);
    expect(await mine.tryLock()).toBeNull();
    expect(await theirs.tryLock()).toBeNull();
    await expect(theirs.lock({ waitMs: 0 })).rejects.toThrow(LockTimeoutError);
    expect(await theirs.isLocked()).toBe(true);
    expect(await theirs.remainTimeToLive()).toBeGreaterThan(0);

    await hold.unlock();
    expect(await theirs.withLock(() => 'value')).toBe('value');
    await freeOn(scope);
    expect(await mine.remainTimeToLive()).toBe(-2);
  },
);

forSimulatedKinds(EXCLUSIVE_KINDS, 'a wait that times out leaves nothing', async (scope, get) => {
  const [mine, theirs] = await times(2, async () => get(await scope.client()));
  const hold = await mine.lock();
  await expect(theirs.lock({ waitMs: 500 })).rejects.toThrow(LockTimeoutError);
  await hold.unlock();
  expect(await theirs.withLock(() => 'value', { waitMs: 0 })).toBe('value');
  await freeOn(scope);
});

forKinds(EXCLUSIVE_KINDS, 'nesting re-enters with the same token', async (scope, get) => {
  const [locks, rival] = await times(2, () => scope.client());
  await get(locks).withLock(async (outer) => {
    expect(await get(locks).withLock((inner) => inner.fencingToken, { waitMs: 0 })).toBe(outer.fencingToken);
    expect(await get(rival).tryLock()).toBeNull();
  });
  await freeOn(scope);
});

forKinds(EXCLUSIVE_KINDS, 'asOwner counts up and down', async (scope, get) => {
  const [locks, rival] = await times(2, () => scope.client());
  await locks.asOwner(async () => {
    await get(locks).lock();
    await get(locks).lock();
    expect(await get(locks).getHoldCount()).toBe(2);
    await get(locks).unlock();
    expect(await get(locks).isHeldByCurrentOwner()).toBe(true);
    expect(await get(rival).tryLock()).toBeNull();
    await get(locks).unlock();
    expect(await get(locks).isHeldByCurrentOwner()).toBe(false);
  });
  await freeOn(scope);
});

forKinds(FENCED_KINDS, 'a named owner re-enters and unlocks from another client', async (scope, get) => {
  const [first, second] = await times(2, async () => get(await scope.client(), { owner: 'job-7' }));
  const outer = await first.lock();
  await takenOn(scope);
  const inner = await second.lock({ waitMs: 0 });
  expect(inner.fencingToken).toBe(outer.fencingToken);
  await inner.unlock();
  expect(await second.isLocked()).toBe(true);
  await second.unlock();
  await freeOn(scope);
});

forKinds(EXCLUSIVE_KINDS, 'a caller that failed cannot unlock for the holder', async (scope, get) => {
  const lock = get(await scope.client());
  await lock.lock();
  expect(await lock.tryLock()).toBeNull();
  await expect(lock.unlock()).rejects.toThrow(AmbiguousOwnerError);
  expect(await get(await scope.client()).tryLock()).toBeNull();
});

forSimulatedKinds(
  EXCLUSIVE_KINDS,
  'a fixed lease is signalled before the next holder enters',
  async (scope, get) => {
    const [mine, theirs] = await times(2, async () => get(await scope.client()));
    const hold = await mine.lock({ leaseMs: 1000 });
    expect(hold.remainingMs).toBeLessThan(1000);
    await theirs.withLock(() => expect(hold.remainingMs).toBe(0));
    expect(hold.signal.aborted).toBe(true);
    await expect(hold.unlock()).rejects.toThrow(LockLostError);
  },
);

forSimulatedKinds(EXCLUSIVE_KINDS, 'a cancelled wait leaves nothing', async (scope, get) => {
  const [mine, theirs] = await times(2, async () => get(await scope.client()));
  const hold = await mine.lock();
  const signal = timeoutSignal(200);
  expect(await failureOf(theirs.lock({ signal }))).toBe(signal.reason);
  await hold.unlock();
  await freeOn(scope);
});

forSimulatedKinds(
  EXCLUSIVE_KINDS,
  'forceUnlock frees every node, and the holder is told',
  async (scope, get) => {
    const hold = await get(await scope.client({ watchdogMs: 3000 })).lock();
    await takenOn(scope);
    expect(await get(await scope.client()).forceUnlock()).toBe(true);
    await freeOn(scope);
    await aborted(hold.signal);
  },
);

onNodes(3, 'readers share, a writer waits for them, and an upgrade is refused', async (scope) => {
  const [a, b] = await times(2, async () => (await scope.client()).getReadWriteLock(scope.name));
  await a.readLock().withLock(async () => {
    await b.readLock().withLock(() => {}, { waitMs: 0 });
    expect(await b.writeLock().tryLock()).toBeNull();
    await expect(a.writeLock().lock()).rejects.toThrow(LockDeadlockError);
  });

  const write = await b.writeLock().lock();
  expect(await a.readLock().tryLock()).toBeNull();
  const read = await write.downgrade();
  await a.readLock().withLock(() => {});
  expect(await a.writeLock().tryLock()).toBeNull();
  await read.unlock();
  await freeOn(scope);
});

onNodes(3, 'multi-locks in opposite orders both finish', async (scope) => {
  const names = [`${scope.name}-a`, `${scope.name}-b`];
  let inside = 0;
  await times(2, async (index) => {
    const lock = (await scope.client()).getMultiLock(index ? names.toReversed() : names);
    for (let round = 0; round < 20; round++) {
      await lock.withLock(async () => {
        expect(++inside).toBe(1);
        await sleep(1);
        inside--;
      });
    }
  });
  await freeOn(scope);
});

onNodes(3, "a multi-lock that fails on one name frees the others, and not the holder's", async (scope) => {
  const [locks, rival] = await times(2, () => scope.client());
  await rival.getLock('z').lock();
  expect(await locks.getMultiLock([scope.name, 'z']).tryLock()).toBeNull();
  await freeOn(scope);
  expect(await locks.getLock('z').tryLock()).toBeNull();
});

onNodes(5, 'inspect and list show a holder once, however many nodes know it', async (scope) => {
  const locks = await scope.client();
  const { fencingToken } = await locks.getLock(scope.name).lock({ label: 'export' });
  await takenOn(scope);
  const info = { name: scope.name, holders: [{ label: 'export', pid: process.pid, fencingToken }] };
  expect(await locks.inspect(scope.name)).toMatchObject(info);
  expect(await locks.list()).toMatchObject([info]);
});

onNodes(3, 'close() releases on every node', async (scope) => {
  const locks = await scope.client();
  const hold = await locks.getLock(scope.name).lock();
  await takenOn(scope);
  await locks.close();
  expect(hold.signal.aborted).toBe(true);
  await freeOn(scope);
});
