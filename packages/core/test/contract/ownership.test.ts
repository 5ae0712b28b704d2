import {
  AmbiguousOwnerError,
  LockDeadlockError,
  LockLostError,
  LockNotHeldError,
  LockTimeoutError,
} from 'redlatch';
import { aborted, failureOf, gate, section, sleep, timeoutSignal, times, waitFor } from '../support/index.js';
import { contract, simulatedContract } from './kinds.js';

const exclusive = { needs: ['exclusive' as const] };
const reentrant = { needs: ['reentrant' as const] };
const mutex = { needs: ['exclusive' as const, 'reentrant' as const] };

// 1. Every acquisition is its own owner.

contract(
  'requests that share a lock object exclude each other, on one client and across two',
  async (t) => {
    const shared = [await t.lock(), await t.lock()];
    const critical = section();
    await times(12, async (index) => {
      const lock = shared[index % 2];
      if (index % 3 > 0) return lock.withLock(critical.enter);
      await using _hold = await lock.lock();
      await critical.enter();
    });
    expect(critical).toMatchObject({ peak: 1, entries: 12 });
  },
  exclusive,
);

contract(
  'of many simultaneous attempts on one object, exactly one succeeds',
  async (t) => {
    const lock = await t.lock();
    expect((await times(8, () => lock.tryLock())).filter(Boolean)).toHaveLength(1);
  },
  exclusive,
);

contract(
  'of simultaneous attempts from several clients, exactly one succeeds',
  async (t) => {
    const locks = await times(3, () => t.lock());
    const holds = await Promise.all(locks.map((lock) => lock.tryLock({ leaseMs: 20_000 })));
    expect(holds.filter(Boolean)).toHaveLength(1);
  },
  exclusive,
);

contract(
  'shared holds taken through one object have their own owners and ends',
  async (t) => {
    const lock = await t.lock();
    const [first, second] = await times(2, () => lock.lock());
    expect(first.owner).not.toBe(second.owner);
    await first.unlock();
    expect(await t.isFree()).toBe(false);
    await second.unlock();
    expect(await t.isFree()).toBe(true);
  },
  { without: ['exclusive'] },
);

// 2. Nesting re-enters.

contract(
  'nested code re-enters through any object, with the same token and owner',
  async (t) => {
    const locks = await t.client();
    await t.lockOf(locks).withLock(async (outer) => {
      await t.lockOf(locks).withLock(async (inner) => {
        expect([inner.owner, inner.fencingToken]).toEqual([outer.owner, outer.fencingToken]);
        expect(await t.lockOf(locks).getHoldCount()).toBe(2);
        await (await t.lockOf(locks).tryLock())!.unlock();
      });
      await (await t.lockOf(locks).lock()).unlock();
      expect(await t.lockOf(locks).getHoldCount()).toBe(1);
      expect(await t.lockOf(locks).isHeldByCurrentOwner()).toBe(true);
      expect(await t.isFree()).toBe(false);
    });
    expect(await t.isFree()).toBe(true);
  },
  reentrant,
);

contract(
  'nested code takes no second permit for free',
  async (t) => {
    const lock = await t.lock();
    expect(await lock.withLock(() => lock.tryLock())).toBeNull();
  },
  { without: ['reentrant'] },
);

contract(
  'nesting re-enters across another lock, but not through another client',
  async (t) => {
    const [locks, stranger] = [await t.client(), await t.rival()];
    const [a, b] = [t.lockOf(locks), t.lockOf(locks, {}, `${t.name}b`)];
    expect(await a.withLock(() => b.withLock(() => a.withLock(() => 'in', { waitMs: 0 })))).toBe('in');
    expect(await a.withLock(() => stranger.tryLock())).toBeNull();
  },
  reentrant,
);

contract(
  'branches inside one lock still exclude each other on another',
  async (t) => {
    const locks = await t.client();
    const critical = section();
    await t
      .lockOf(locks)
      .withLock(() => times(4, () => t.lockOf(locks, {}, `${t.name}b`).withLock(critical.enter)));
    expect(critical).toMatchObject({ peak: 1, entries: 4 });
  },
  exclusive,
);

contract(
  'branches that re-enter take turns at every depth, unless the lock is shared',
  async (t) => {
    const lock = await t.lock();
    const critical = section();
    await lock.withLock(() =>
      times(3, () => lock.withLock(() => times(2, () => lock.withLock(critical.enter)))),
    );
    expect(critical).toMatchObject({ peak: t.is('exclusive') ? 1 : 6, entries: 6 });
  },
  reentrant,
);

simulatedContract(
  'a branch that waits for its turn keeps its deadline and can be cancelled',
  async (t) => {
    const lock = await t.lock();
    await lock.withLock(async (hold) => {
      const [entered, finish] = [gate(), gate()];
      const first = hold.reenter(() => (entered.open(), finish.opened));
      await entered.opened;
      expect(await lock.tryLock()).toBeNull();
      await expect(lock.withLock(() => {}, { waitMs: 30 })).rejects.toThrow(LockTimeoutError);
      const signal = timeoutSignal(30);
      expect(await failureOf(lock.withLock(() => {}, { signal }))).toBe(signal.reason);
      finish.open();
      await first;
      expect(await lock.withLock(() => 'in', { waitMs: 10_000 })).toBe('in');
    });
    expect(await t.isFree()).toBe(true);
  },
  mutex,
);

contract('a detached promise that outlives the hold is a stranger', async (t) => {
  const locks = await t.client();
  const later = gate();
  const { detached } = await t.lockOf(locks).withLock(() => ({
    detached: later.opened.then(async () => [
      await t.lockOf(locks).tryLock(),
      await t.lockOf(locks).isHeldByCurrentOwner(),
    ]),
  }));
  await t.rivalOf(locks).lock();
  later.open();
  expect(await detached).toEqual([null, false]);
});

contract(
  'a detached promise that re-entered in time keeps the lock until it ends',
  async (t) => {
    const lock = await t.lock();
    const [entered, finish] = [gate(), gate()];
    const { detached } = await lock.withLock(async (hold) => {
      const detached = hold.reenter(() => (entered.open(), finish.opened));
      await entered.opened;
      return { detached };
    });
    expect(await t.isFree()).toBe(false);
    finish.open();
    await detached;
    expect(await t.isFree()).toBe(true);
  },
  reentrant,
);

simulatedContract(
  'a loss reaches every level, and nested code cannot re-enter the lost hold',
  async (t) => {
    const [lock, rival] = [await t.lock({ watchdogMs: 1500 }), await t.rival()];
    const late = jest.fn();
    let innerError: unknown;
    const run = lock.withLock(async (outer) => {
      innerError = await failureOf(
        lock.withLock(async (inner) => {
          await t.erase();
          await rival.lock();
          await Promise.all([aborted(inner.signal), aborted(outer.signal)]);
        }),
      );
      await failureOf(lock.withLock(late, { waitMs: 0 }));
    });
    await expect(run).rejects.toThrow(LockLostError);
    expect(innerError).toBeInstanceOf(LockLostError);
    expect(late).not.toHaveBeenCalled();
  },
  reentrant,
);

// 3. A named owner is a thread.

contract(
  'asOwner and a named owner count up and down through any objects',
  async (t) => {
    const locks = await t.client();
    const count = async (options?: { owner: string }) => {
      const lock = () => t.lockOf(locks, options);
      const state = async () => [
        await lock().getHoldCount(),
        await lock().isHeldByCurrentOwner(),
        await t.isFree(),
      ];
      const [first, second] = [await lock().lock(), await lock().lock()];
      expect(second.fencingToken).toBe(first.fencingToken);
      expect(await state()).toEqual([2, true, false]);
      await lock().unlock();
      expect(await state()).toEqual([1, true, false]);
      await lock().unlock();
      expect(await state()).toEqual([0, false, true]);
      await expect(lock().unlock()).rejects.toThrow(LockNotHeldError);
    };
    await locks.asOwner(count);
    await count({ owner: 'job:1' });
  },
  reentrant,
);

contract('another owner neither holds, enters nor unlocks', async (t) => {
  const locks = await t.client();
  const lock = t.lockOf(locks);
  await locks.asOwner(() => lock.lock());
  const intrude = async (options?: { owner: string }) => {
    const other = options ? t.lockOf(locks, options) : lock;
    expect([await other.isHeldByCurrentOwner(), await other.getHoldCount()]).toEqual([false, 0]);
    await expect(other.unlock()).rejects.toMatchObject({ name: 'LockNotHeldError', code: 'LOCK_NOT_HELD' });
    expect(await t.rivalOf(locks, options).tryLock()).toBeNull();
  };
  await locks.asOwner(intrude);
  await intrude({ owner: 'someone else' });
  expect(await t.isFree()).toBe(false);
});

contract(
  'the same owner re-enters from another client',
  async (t) => {
    const [here, there] = await times(2, async () => t.lockOf(await t.client(), { owner: 'job:1' }));
    const outer = await here.lock();
    const inner = await there.tryLock();
    expect(inner).toMatchObject({ owner: 'job:1', fencingToken: outer.fencingToken });
    expect([await here.getHoldCount(), await there.getHoldCount()]).toEqual([2, 2]);
    await outer.unlock();
    expect(await t.isFree()).toBe(false);
    await inner!.unlock();
    expect(await t.isFree()).toBe(true);
  },
  { needs: ['reentrant', 'transferable'] },
);

contract(
  'a lock handed to a job is unlocked by that job',
  async (t) => {
    const [sender, job] = await times(2, async () => t.lockOf(await t.client(), { owner: 'job:1' }));
    await sender.lock({ leaseMs: 60_000 });
    expect(await job.isHeldByCurrentOwner()).toBe(true);
    await job.unlock();
    expect(await t.isFree()).toBe(true);
    expect(await sender.isHeldByCurrentOwner()).toBe(false);
    await expect(job.unlock()).rejects.toThrow(LockNotHeldError);
  },
  { needs: ['transferable'] },
);

contract(
  'an owner whose lock was unlocked elsewhere does not re-enter beside the next holder',
  async (t) => {
    const [sender, job] = await times(2, async () => t.lockOf(await t.client(), { owner: 'job:1' }));
    await sender.lock({ leaseMs: 60_000 });
    await job.unlock();
    await (await t.rival()).lock();
    const again = await sender.tryLock().catch((error: unknown) => {
      expect(error).toBeInstanceOf(LockLostError);
      return null;
    });
    expect(again === null).toBe(true);
  },
  { needs: ['transferable'] },
);

contract(
  'parallel withLock branches take turns even under one owner',
  async (t) => {
    const locks = await t.client();
    const critical = section();
    await locks.asOwner(() => times(4, () => t.lockOf(locks).withLock(critical.enter)));
    await times(4, () => t.lockOf(locks, { owner: 'job:1' }).withLock(critical.enter));
    expect(critical).toMatchObject({ peak: 1, entries: 8 });
    expect(await t.isFree()).toBe(true);
  },
  exclusive,
);

// 4. lock.unlock() knows its caller.

contract('another flow may unlock through the object that locked, and through no other', async (t) => {
  const locks = await t.client();
  const [lock, twin] = [t.lockOf(locks), t.lockOf(locks)];
  await expect(lock.unlock()).rejects.toThrow(LockNotHeldError);
  await locks.detached(() => lock.lock());
  expect([await lock.isHeldByCurrentOwner(), await lock.getHoldCount()]).toEqual([true, 1]);
  expect([await twin.isHeldByCurrentOwner(), await twin.getHoldCount()]).toEqual([false, 0]);
  await expect(twin.unlock()).rejects.toThrow(LockNotHeldError);
  expect(await t.isFree()).toBe(false);
  await lock.unlock();
  expect(await t.isFree()).toBe(true);
});

contract('requests may queue on one object with lock() and lock.unlock()', async (t) => {
  const lock = t.rivalOf(await t.client());
  const critical = section();
  await times(6, async () => {
    await lock.lock();
    await critical.enter();
    await lock.unlock();
  });
  expect(critical).toMatchObject({ peak: 1, entries: 6 });
  expect(await t.isFree()).toBe(true);
});

contract("lock.unlock() from outside does not end a callback's hold", async (t) => {
  const lock = await t.lock();
  const [entered, finish] = [gate(), gate()];
  const running = lock.withLock(() => (entered.open(), finish.opened));
  await entered.opened;
  const error = await failureOf(lock.unlock());
  expect(['LockNotHeldError', 'AmbiguousOwnerError']).toContain(error.name);
  expect(await t.isFree()).toBe(false);
  finish.open();
  await running;
});

simulatedContract(
  'a caller that failed to acquire cannot unlock the holder in its finally block',
  async (t) => {
    const locks = await t.client();
    const lock = t.lockOf(locks);
    const attempts = [
      () => lock.tryLock(),
      () => failureOf(lock.lock({ waitMs: 20 })),
      () => failureOf(lock.lock({ signal: AbortSignal.abort() })),
      () => failureOf(lock.lock({ waitMs: -1 })),
    ];
    for (const fail of attempts) {
      await lock.lock();
      await locks.detached(async () => {
        await fail();
        expect(await lock.isHeldByCurrentOwner()).toBe(false);
        await expect(lock.unlock()).rejects.toThrow(LockNotHeldError);
      });
      expect(await t.isFree()).toBe(false);
      await lock.unlock();
      expect(await t.isFree()).toBe(true);
    }
  },
  exclusive,
);

contract(
  'where the caller cannot be told, one unlock() fails and the next ones work',
  async (t) => {
    const lock = await t.lock();
    const tryLockLater = async () => {
      await sleep(0);
      return lock.tryLock();
    };
    for (let round = 0; round < 2; round++) {
      expect([await tryLockLater(), await tryLockLater()].map(Boolean)).toEqual([true, false]);
      const error = await failureOf(lock.unlock());
      expect(error).toMatchObject({ name: 'AmbiguousOwnerError', code: 'LOCK_AMBIGUOUS_OWNER' });
      expect(error.message).toContain('hold.unlock()');
      expect(await t.isFree()).toBe(false);
      await lock.unlock();
      await tryLockLater();
      await lock.unlock();
      expect(await t.isFree()).toBe(true);
    }
  },
  exclusive,
);

contract('the caller of a retry loop unlocks the hold that a later attempt got', async (t) => {
  const locks = await t.client();
  const held = await (await t.rival()).lock();
  const retry = async () => {
    while (!(await t.lockOf(locks).tryLock())) await held.unlock();
  };
  await retry();
  expect(await t.lockOf(locks).isHeldByCurrentOwner()).toBe(true);
  await t.lockOf(locks).unlock();
  expect(await t.isFree()).toBe(true);
});

contract('a guarded unlock after an early one leaves the next holder on that object alone', async (t) => {
  const locks = await t.client();
  const lock = t.lockOf(locks);
  await lock.lock();
  await lock.unlock();
  const next = await locks.detached(() => lock.lock());
  expect(await lock.isHeldByCurrentOwner()).toBe(false);
  await expect(lock.unlock()).rejects.toThrow(LockNotHeldError);
  expect(next.remainingMs).toBeGreaterThan(0);
});

simulatedContract(
  'after an ambiguous unlock the hold runs out instead of being renewed for ever',
  async (t) => {
    const lock = await t.lock({ watchdogMs: 1500 });
    const { signal } = await lock.lock();
    await lock.tryLock();
    await expect(lock.unlock()).rejects.toThrow(AmbiguousOwnerError);
    await waitFor(() => signal.aborted);
    await t.untilFree();
  },
  exclusive,
);

simulatedContract(
  "a lost holder's late lock.unlock() does not free its successor on the same object",
  async (t) => {
    const locks = await t.client();
    const lock = t.lockOf(locks);
    await aborted((await lock.lock({ leaseMs: 1500 })).signal);
    const successor = await locks.detached(() => lock.lock());
    await expect(lock.unlock()).rejects.toThrow(LockLostError);
    expect(await t.isFree()).toBe(false);
    await successor.unlock();
  },
);

// 5. Waiting for yourself is reported.

contract(
  'upgrading a shared hold is refused at once and keeps the hold',
  async (t) => {
    const locks = await t.client();
    const upgrade = async (options?: { owner: string }) => {
      await expect(t.rivalOf(locks, options).lock()).rejects.toThrow(LockDeadlockError);
      expect(await t.isFree()).toBe(false);
    };
    await t.lockOf(locks).withLock(() => upgrade());
    await locks.asOwner(async () => {
      await using _hold = await t.lockOf(locks).lock();
      await upgrade();
    });
    await t.lockOf(locks, { owner: 'job:1' }).lock();
    await upgrade({ owner: 'job:1' });
  },
  { without: ['exclusive'] },
);

simulatedContract(
  'a second ownerless lock() on one object times out with advice',
  async (t) => {
    const lock = await t.lock();
    await lock.lock();
    const error = await failureOf(lock.lock({ waitMs: 500 }));
    expect(error).toBeInstanceOf(LockTimeoutError);
    expect(error.message).toContain('asOwner');
    expect(error.message).toContain('withLock');
  },
  mutex,
);
