import { AsyncResource } from 'node:async_hooks';
import { inspect } from 'node:util';
import PQueue from 'p-queue';
import pRetry from 'p-retry';
import { AmbiguousOwnerError, LockLostError, LockNotHeldError, type Hold, type Lock } from 'redlatch';
import { contract, simulatedContract, type Trial } from '../contract/kinds.js';
import {
  aborted,
  gate,
  isVirtual,
  nextTurn,
  scenario,
  settlesWithin,
  simulated,
  sleep,
  times,
  waitFor,
} from '../support/index.js';

const exclusive = { needs: ['exclusive' as const] };
const real = ['lock'];
/** On real time they must outlast a stall. */
const watchdogMs = () => (isVirtual() ? 1500 : 6000);
const shortWaitMs = () => (isVirtual() ? 30 : 2500);

/** Starts a flow of its own, as a server does for a request. */
function request<T>(handler: () => Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => void nextTurn().then(() => void handler().then(resolve, reject)));
}

/** A request that takes the lock and keeps it until `finish()`, which gives the outcome of its `lock.unlock()`. */
async function holder(lock: Lock, take: () => Promise<Hold | null> = () => lock.lock()) {
  const [taken, done] = [gate(), gate()];
  let hold!: Hold;
  const ended = request(async () => {
    hold = (await take())!;
    taken.open();
    await done.opened;
    await lock.unlock();
    return 'unlocked';
  });
  await Promise.race([taken.opened, ended]);
  return { hold, finish: () => (done.open(), ended.catch((error: Error) => error)) };
}

async function expectRenewed(trial: Trial, hold: Hold): Promise<void> {
  expect(await settlesWithin(aborted(hold.signal), watchdogMs() * 1.3)).toBe(false);
  expect(hold.remainingMs).toBeGreaterThan(0);
  expect(await trial.isFree()).toBe(false);
}

async function expectCycle(trial: Trial, lock: Lock, take?: () => Promise<Hold | null>): Promise<void> {
  expect(await (await holder(lock, take)).finish()).toBe('unlocked');
  await trial.untilFree();
}

contract(
  'of two overlapping tryLock() requests on one object one runs, one is busy, and the next works',
  async (trial) => {
    const lock = await trial.lock();
    for (let round = 0; round < 3; round++) {
      const refused = gate();
      const handle = async () => {
        if (!(await lock.tryLock())) return (refused.open(), 'busy');
        try {
          await refused.opened;
          return 'ran';
        } finally {
          await lock.unlock();
        }
      };
      // Once from one tick, where the two share a context.
      const outcomes = round === 0 ? [handle(), handle()] : [request(handle), request(handle)];
      expect((await Promise.all(outcomes)).sort()).toEqual(['busy', 'ran']);
      await trial.untilFree();
    }
  },
  exclusive,
);

simulatedContract(
  'a lock() that times out on a shared object spoils no unlock()',
  async (trial) => {
    const lock = await trial.lock();
    const first = await holder(lock);
    await expect(request(() => lock.lock({ waitMs: shortWaitMs() }))).rejects.toMatchObject({
      code: 'LOCK_TIMEOUT',
    });
    expect(await first.finish()).toBe('unlocked');
    await expectCycle(trial, lock);
  },
  { ...exclusive, real },
);

simulatedContract(
  'unlock() after a failed attempt throws, and the holder keeps its lock and renewal',
  async (trial) => {
    const lock = await trial.lock({ watchdogMs: watchdogMs() });
    const first = await holder(lock);
    for (const attempt of [() => lock.tryLock(), () => lock.lock({ waitMs: shortWaitMs() })]) {
      const careless = request(async () => {
        try {
          await attempt();
        } finally {
          await lock.unlock();
        }
      });
      await expect(careless).rejects.toBeInstanceOf(LockNotHeldError);
    }
    await expectRenewed(trial, first.hold);
    expect(await first.finish()).toBe('unlocked');
    await expectCycle(trial, lock);
  },
  { ...exclusive, real },
);

contract('a service that gets a new lock object for its guarded unlock releases', async (trial) => {
  const locks = await trial.client();
  const service = {
    tryLock: async () => (await trial.lockOf(locks).tryLock()) !== null,
    async unlock() {
      const lock = trial.lockOf(locks);
      if (await lock.isHeldByCurrentOwner()) await lock.unlock();
    },
  };
  await request(async () => {
    expect(await service.tryLock()).toBe(true);
    expect(await trial.lockOf(locks).getHoldCount()).toBe(1);
    await service.unlock();
    expect(await trial.lockOf(locks).getHoldCount()).toBe(0);
  });
  await trial.untilFree();
});

simulatedContract(
  'a caller whose lease ended gets LockLostError, and the next holder keeps the lock',
  async (trial) => {
    const lock = await trial.lock({ watchdogMs: watchdogMs() });
    const late = await holder(lock, () => lock.lock({ leaseMs: 500 }));
    await aborted(late.hold.signal);
    expect(await request(() => lock.isHeldByCurrentOwner())).toBe(false);
    const next = await holder(lock);
    expect(await late.finish()).toBeInstanceOf(LockLostError);
    await expectRenewed(trial, next.hold);
    expect(await next.finish()).toBe('unlocked');
    await expectCycle(trial, lock);
  },
  { real },
);

simulatedContract(
  'a caller whose attempt failed is told that it holds nothing, and asking harms nobody',
  async (trial) => {
    const lock = await trial.lock({ watchdogMs: watchdogMs() });
    const first = await holder(lock);
    await request(async () => {
      expect(await lock.tryLock()).toBeNull();
      expect(await lock.isHeldByCurrentOwner()).toBe(false);
      expect(await lock.getHoldCount()).toBe(0);
    });
    JSON.stringify([lock, first.hold]);
    inspect([lock, first.hold], { getters: true, showHidden: true, depth: 5 });
    await expectRenewed(trial, first.hold);
    expect(await first.finish()).toBe('unlocked');
  },
  { ...exclusive, real },
);

contract('an attempt inside a wrapper that awaits first is unlocked through its object', async (trial) => {
  const lock = await trial.lock();
  const take = async () => (await sleep(1), await lock.lock());
  await expectCycle(trial, lock, take);
  await expectCycle(trial, lock, take);
});

type Take = () => Promise<Hold | null>;

/** Ways to reach `tryLock()` that async context alone does not lead back from. */
const HELPERS: Record<string, (take: Take) => Promise<Hold | null>> = {
  'awaits first': async (take) => (await sleep(1), await take()),
  'returns the promise': async (take) => (await sleep(1), take()),
  'awaits afterwards too': async (take) => {
    await sleep(1);
    const hold = await take();
    await sleep(1);
    return hold;
  },
  'is a promise chain': (take) =>
    sleep(1)
      .then(take)
      .finally(() => sleep(1)),
  'makes its own promise': (take) => new Promise((resolve) => void sleep(1).then(take).then(resolve)),
  'uses Promise.all': async (take) => (await Promise.all([sleep(1).then(take), 5, sleep(20)]))[0],
  'uses Promise.race': (take) => Promise.race([sleep(1).then(take), gate().opened as Promise<never>]),
  'uses p-queue': (take) =>
    new PQueue({ concurrency: 1 }).add(() => sleep(1).then(take)) as Promise<Hold | null>,
  'uses p-retry': (take) => pRetry(() => sleep(1).then(take)),
  'awaits a plain value': async (take) => (await sleep(1), (await [await take()])[0]),
  'returns a race': async (take) => {
    const hold = await take();
    return Promise.race([sleep(1, hold), gate().opened as Promise<never>]);
  },
  'returns an older promise': async (take) => {
    const outcome = gate();
    let hold: Hold | null = null;
    const older = outcome.opened.then(() => hold);
    hold = (await sleep(1), await take());
    void (async () => (await sleep(1), outcome.open()))();
    return older;
  },
  'uses an async generator': async (take) => {
    async function* attempts() {
      yield (await sleep(1), await take());
    }
    for await (const hold of attempts()) return hold;
    return null;
  },
};

for (const [how, helper] of Object.entries(HELPERS)) {
  scenario(`behind a helper that ${how}, each run unlocks its own attempt`, async (scope) => {
    const locks = await scope.client();
    const shared = locks.getLock(scope.name);
    for (const lockOf of [() => shared, () => locks.getLock(scope.name)]) {
      const take = () => helper(() => lockOf().tryLock());
      // The stack does not show who awaits these, and a new lock object is no evidence either.
      const isTold = how.startsWith('uses p-') && lockOf() !== shared;
      const lock = { unlock: () => lockOf().unlock() } as Lock;
      const [first, careless, careful] = [
        await holder(lock, take),
        await holder(lock, take),
        await holder(lock, take),
      ];
      expect([careless.hold, careful.hold]).toEqual([null, null]);
      expect(await careless.finish()).toBeInstanceOf(LockNotHeldError);
      expect([await first.finish(), first.hold.signal.aborted]).toEqual(['unlocked', isTold]);

      const next = await holder(lock, take);
      expect(await careful.finish()).toBeInstanceOf(LockNotHeldError);
      expect([await next.finish(), next.hold.signal.aborted]).toEqual(['unlocked', isTold]);
      expect(await shared.isLocked()).toBe(false);
    }
  });
}

simulatedContract(
  'behind a helper, the unlock() of a run that failed long ago leaves the present holder alone',
  async (trial) => {
    const lock = await trial.lock({ watchdogMs: watchdogMs() });
    const take = async () => (await sleep(1), await lock.tryLock());
    const elsewhere = await (await trial.rival()).lock();
    const failed = await holder(lock, take);
    await elsewhere.unlock();
    await sleep(600_000);

    const present = await holder(lock, take);
    expect(await failed.finish()).toBeInstanceOf(LockNotHeldError);
    await expectRenewed(trial, present.hold);
    expect(await present.finish()).toBe('unlocked');
  },
  exclusive,
);

/** A helper that hands its outcome over in a variable, so that no promise leads from the attempt to its caller. */
const untraceable = (take: Take) => () =>
  new Promise<Hold | null>((resolve) => {
    let outcome: Hold | null | undefined;
    void sleep(1).then(async () => void (outcome = await take()));
    void waitFor(() => outcome !== undefined).then(() => resolve(outcome!));
  });

simulatedContract(
  'where the caller cannot be told, a collision fails one unlock(), the hold runs out, and the next cycle works',
  async (trial) => {
    const lock = await trial.lock({ watchdogMs: watchdogMs() });
    const take = untraceable(() => lock.tryLock());
    const [first, second] = [await holder(lock, take), await holder(lock, take)];
    expect(second.hold).toBeNull();
    await sleep(20);
    expect(await first.finish()).toBeInstanceOf(AmbiguousOwnerError);
    await trial.untilFree();
    await expectCycle(trial, lock, take);
    await expectCycle(trial, lock);
  },
  { ...exclusive, real },
);

simulatedContract(
  'a holder that awaits a failed attempt of its own gets AmbiguousOwnerError, and the hold runs out',
  async (trial) => {
    const lock = await trial.lock({ watchdogMs: watchdogMs() });
    await request(async () => {
      await lock.lock();
      expect(await lock.tryLock()).toBeNull();
      expect(await lock.unlock().catch((error) => error)).toBeInstanceOf(AmbiguousOwnerError);
    });
    await trial.untilFree();
    await expectCycle(trial, lock);
  },
  { ...exclusive, real },
);

simulated(
  'an unlock() that may be that of a holder who outlasted its refusal tells the present holder',
  async (scope) => {
    const locks = await scope.client({ watchdogMs: watchdogMs() });
    const lock = locks.getLock(scope.name);
    const take = untraceable(() => lock.tryLock());
    const [first, failed] = [await holder(lock, take), await holder(lock, take)];
    await sleep(20);
    expect(await failed.finish()).toBeInstanceOf(AmbiguousOwnerError);
    await aborted(first.hold.signal);
    await sleep(watchdogMs());

    const next = await holder(lock, take);
    const { signal } = next.hold;
    const rival = (await scope.client()).getLock(scope.name).withLock(() => signal.reason);
    await first.finish();
    expect(await rival).toBeInstanceOf(LockLostError);
  },
);

simulatedContract(
  'an unlock() that may be that of a run which failed long ago tells the present holder',
  async (trial) => {
    const lock = await trial.lock();
    const take = untraceable(() => lock.tryLock());
    const elsewhere = await (await trial.rival()).lock();
    const failed = await holder(lock, take);
    await elsewhere.unlock();
    await sleep(600_000);

    const { signal } = (await holder(lock, take)).hold;
    const rival = (await trial.rival()).withLock(() => signal.reason);
    await failed.finish();
    expect(await rival).toBeInstanceOf(LockLostError);
  },
);

simulated('such an unlock() leaves no more permit holders untold than there are permits', async (scope) => {
  const semaphoreOf = async () => (await scope.client()).getSemaphore(scope.name, { permits: 2 });
  const [semaphore, rival] = await times(2, semaphoreOf);
  const take = untraceable(() => semaphore.tryLock());
  const all = await rival.lock({ permits: 2 });
  const failed = await holder(semaphore, take);
  await all.unlock();
  await sleep(1000);

  const holders = await times(2, () => holder(semaphore, take));
  await failed.finish();
  await rival.lock();
  expect(holders.map(({ hold }) => hold.signal.aborted)).toEqual([true, false]);
});

simulated('failures that were retried abort no signal', async (scope) => {
  const lock = (await scope.client()).getLock(scope.name);
  const rival = (await scope.client()).getLock(scope.name);
  await rival.lock({ leaseMs: 500 });
  const retrying = await holder(lock, async () => {
    for (;;) {
      const hold = (await sleep(100), await lock.tryLock());
      if (hold) return hold;
    }
  });
  expect([await retrying.finish(), retrying.hold.signal.aborted]).toEqual(['unlocked', false]);
});

simulated('the late unlock() of a failed promise chain leaves the present holder alone', async (scope) => {
  const lock = (await scope.client()).getLock(scope.name);
  const take = async () => (await sleep(1), await lock.tryLock());
  const holds: Hold[] = [];
  const run = () =>
    take()
      .then((hold) => sleep(hold ? holds.push(hold) * 1000 : 500))
      .finally(() => lock.unlock());
  await (await scope.client()).getLock(scope.name).lock({ leaseMs: 100 });
  const failed = request(run);
  await sleep(200);
  const holding = request(run);
  await expect(failed).rejects.toBeInstanceOf(LockNotHeldError);
  expect([holds[0].signal.aborted, await lock.isLocked()]).toEqual([false, true]);
  await holding;
});

simulated('two retries of one failure do not hide a later failure', async (scope) => {
  const semaphoreOf = async () => (await scope.client()).getSemaphore(scope.name, { permits: 2 });
  const [semaphore, rival] = await times(2, semaphoreOf);
  const take = untraceable(() => semaphore.tryLock());
  let all = await rival.lock({ permits: 2 });
  await request(async () => {
    expect(await semaphore.tryLock()).toBeNull();
    await all.unlock();
    for (const hold of await Promise.all([take(), take()])) await hold!.unlock();
  });
  all = await rival.lock({ permits: 2 });
  const failed = await holder(semaphore, take);
  await all.unlock();
  await sleep(1000);
  const { hold } = await holder(semaphore, take);
  await failed.finish();
  expect(hold.signal.reason).toBeInstanceOf(LockLostError);
});

for (const watched of [false, true]) {
  simulated(
    `readers that cannot be told apart all unlock, and ${watched ? 'early' : 'late'} signals tell of a loss`,
    async (scope) => {
      const lock = (await scope.client()).getReadWriteLock(scope.name).readLock();
      const take = untraceable(() => lock.lock());
      const readers = await times(3, () => holder(lock, take));
      const early = watched ? readers.map(({ hold }) => hold.signal) : [];
      // The first hold goes, though the last reader asked.
      expect(await readers[2].finish()).toBe('unlocked');
      expect((await lock.inspect()).holders).toHaveLength(2);
      await readers[0].hold.extend(60_000);
      expect(await readers[0].hold.reenter(() => 'entered')).toBe('entered');
      expect([readers[0].hold.remainingMs > 50_000, ...early.map(({ aborted }) => aborted)]).toEqual([
        true,
        ...early.map(() => false),
      ]);

      await lock.forceUnlock();
      for (const index of [0, 1])
        expect((early[index] ?? readers[index].hold.signal).reason).toBeInstanceOf(LockLostError);
    },
  );
}

type Handle = (isValid: boolean) => Promise<string>;

/** Ways to start a valid run and then an invalid one. */
const STARTS: Record<string, (handle: Handle) => Promise<string[]>> = {
  'as two requests': (handle) => Promise.all([true, false].map((valid) => request(() => handle(valid)))),
  'under Promise.all': (handle) => Promise.all([true, false].map(handle)),
  'awaited by nobody, in one tick': async (handle) => {
    const outcomes: string[] = [];
    [true, false].forEach(
      (valid, index) => void handle(valid).then((outcome) => (outcomes[index] = outcome)),
    );
    await waitFor(() => outcomes.filter(Boolean).length === 2);
    return outcomes;
  },
  'from one async resource, as on a keep-alive socket': async (handle) => {
    const socket = new AsyncResource('socket');
    const start = (valid: boolean) => request(() => socket.runInAsyncScope(handle, null, valid));
    return Promise.all([start(true), start(false)]);
  },
};

for (const [how, guarded] of Object.keys(STARTS).flatMap((how) =>
  [true, false].map((each) => [how, each] as const),
)) {
  simulatedContract(
    `a run that fails before it locks leaves another run's hold alone: ${how}, ${guarded ? '' : 'un'}guarded`,
    async (trial) => {
      const lock = await trial.lock();
      const [taken, rejected] = [gate(), gate()];
      async function handle(isValid: boolean) {
        try {
          if (!isValid) throw await taken.opened;
          const hold = await lock.lock();
          taken.open();
          await rejected.opened;
          return hold.remainingMs > 0 ? 'held' : 'robbed';
        } catch {
          return 'invalid';
        } finally {
          if (!guarded || (await lock.isHeldByCurrentOwner()))
            await lock
              .unlock()
              .catch((error) => expect([isValid, error]).toEqual([false, expect.any(LockNotHeldError)]));
          rejected.open();
        }
      }
      expect(await STARTS[how](handle)).toEqual(['held', 'invalid']);
      await trial.untilFree();
    },
    { real },
  );
}

scenario(
  'another function may unlock through the object, and so may one that locked in a bound callback',
  async (scope) => {
    const lock = (await scope.client()).getLock(scope.name);
    await request(async () => void (await lock.lock()));
    await request(async () => await lock.unlock());
    const bound = AsyncResource.bind(() => lock.lock());
    await request(async () => {
      await bound();
      expect(await lock.isHeldByCurrentOwner()).toBe(true);
      await lock.unlock();
    });
    expect(await lock.isLocked()).toBe(false);
  },
);

simulated(
  'permit holders that cannot be told apart all unlock in one tick, with one event each',
  async (scope) => {
    const locks = await scope.client();
    const semaphore = locks.getSemaphore(scope.name, { permits: 3 });
    const released: unknown[] = [];
    locks.on('released', ({ hold }) => released.push(hold));
    const holders = await times(3, () =>
      holder(
        semaphore,
        untraceable(() => semaphore.lock()),
      ),
    );
    expect(await Promise.all(holders.map(({ finish }) => finish()))).toEqual(Array(3).fill('unlocked'));
    expect(await semaphore.isLocked()).toBe(false);
    expect(released).toHaveLength(3);
  },
);

simulated('a permit that a re-entry still uses stands in for no other', async (scope) => {
  const semaphore = (await scope.client()).getSemaphore(scope.name, { permits: 2 });
  const [, second] = await times(2, () =>
    holder(
      semaphore,
      untraceable(() => semaphore.lock()),
    ),
  );
  const reentry = second.hold.reenter(() => sleep(100));
  await sleep(1);
  expect(await second.finish()).toBeInstanceOf(AmbiguousOwnerError);
  expect(await semaphore.tryLock()).toBeNull();
  await reentry;
});

simulated(
  "the unlock() of a lost permit does not free the same flow's outer one, whatever came between",
  async (scope) => {
    const semaphore = (await scope.client()).getSemaphore(scope.name, { permits: 3 });
    const outer = await semaphore.lock();
    await aborted((await semaphore.lock({ leaseMs: 20 })).signal);
    await semaphore.lock();
    await semaphore.unlock();
    expect(await semaphore.unlock().catch((error) => error)).toBeInstanceOf(AmbiguousOwnerError);
    expect(outer.remainingMs).toBeGreaterThan(0);
  },
);

simulatedContract(
  'the unlock() of a lost hold does not free that of a branch which lost a race',
  async (trial) => {
    const lock = await trial.lock();
    await aborted((await lock.lock({ leaseMs: 20 })).signal);
    let hold!: Hold;
    async function branch() {
      hold = await lock.lock();
      await sleep(1000);
    }
    await Promise.race([branch(), sleep(100)]);
    expect(await lock.unlock().catch((error) => error)).toBeInstanceOf(LockLostError);
    expect(hold.remainingMs).toBeGreaterThan(0);
  },
);

simulated('a loop whose guard skips the unlock of a lost hold unlocks the next', async (scope) => {
  const lock = (await scope.client()).getLock(scope.name);
  const take = async (leaseMs: number) => await lock.lock({ leaseMs });
  const unlocked: number[] = [];
  for (const leaseMs of [20, 1000, 20, 20, 1000]) {
    await take(leaseMs);
    await sleep(50);
    if (await lock.isHeldByCurrentOwner()) await lock.unlock().then(() => unlocked.push(leaseMs));
  }
  expect(unlocked).toEqual([1000, 1000]);
});

simulated(
  'readers that cannot be told apart all pass their guards, and leave the lock free',
  async (scope) => {
    const lock = (await scope.client()).getReadWriteLock(scope.name).readLock();
    const take = untraceable(() => lock.lock());
    async function read(workMs: number) {
      await take();
      await sleep(workMs);
      if (await lock.isHeldByCurrentOwner()) await lock.unlock();
    }
    for (let index = 0; index < 8; index++) void request(() => read(5 + index / 10));
    await sleep(1000);
    expect(await lock.isLocked()).toBe(false);
  },
);

simulated('a task that a polling loop starts unlocks the hold that the loop had then', async (scope) => {
  const lock = (await scope.client()).getLock(scope.name);
  const outcomes: Promise<unknown>[] = [];
  const work = async () => (await sleep(50), await lock.unlock());
  for (let round = 0; round < 12; round++) {
    if (await lock.tryLock()) outcomes.push(work());
    await sleep(20);
  }
  expect(await Promise.all(outcomes)).toHaveLength(4);
  expect(await lock.isLocked()).toBe(false);
});

simulated("a task that has lost its hold does not unlock its starter's next one", async (scope) => {
  const lock = (await scope.client()).getLock(scope.name);
  const work = async () => (await sleep(200), await lock.unlock());
  await lock.lock({ leaseMs: 100 });
  const late = work();
  const next = await lock.lock();
  await expect(late).rejects.toBeInstanceOf(LockLostError);
  expect(next.remainingMs).toBeGreaterThan(0);
});

simulated('a queue made of promises passes no attempt to its next caller', async (scope) => {
  const locks = await scope.client();
  let tail: Promise<unknown> = Promise.resolve();
  function inTurn<T>(task: () => Promise<T>): Promise<T> {
    const result = tail.then(task);
    tail = result.catch(() => {});
    return result;
  }
  const hold = await request(() => inTurn(() => locks.getLock(scope.name).lock()));
  const stranger = request(() => inTurn(() => locks.getLock(scope.name).unlock()));
  await expect(stranger).rejects.toBeInstanceOf(LockNotHeldError);
  expect(hold.remainingMs).toBeGreaterThan(0);
});

simulated(
  'a run may unlock, through the object, what an earlier run locked before it ended',
  async (scope) => {
    const lock = (await scope.client()).getLock(scope.name);
    async function onCommand(command: string) {
      if (command === 'pause') await lock.lock();
      else await lock.unlock();
    }
    for (const command of ['pause', 'resume']) {
      void nextTurn().then(() => void onCommand(command));
      await sleep(10);
      expect(await lock.isLocked()).toBe(command === 'pause');
    }
  },
);

simulated('failures in branches that have ended spoil no later cycle', async (scope) => {
  const lock = (await scope.client()).getLock(scope.name);
  async function job(workMs: number) {
    const hold = await lock.tryLock();
    await sleep(workMs);
    if (hold) await lock.unlock();
  }
  await Promise.all([30, 20, 10].map(job));
  await lock.lock();
  await lock.unlock();
  expect(await lock.isLocked()).toBe(false);
});

simulated(
  'of helpers that were running before the tracing began, a failed one frees nothing',
  async (scope) => {
    const locks = await scope.client({ watchdogMs: watchdogMs() });
    const lock = locks.getLock(scope.name);
    // So far the client has used only withLock.
    await lock.withLock(() => {});
    const take = async () => (await sleep(5), await lock.tryLock());
    const [first, failed] = await times(2, () => holder(lock, take));
    expect(await failed.finish()).toBeInstanceOf(AmbiguousOwnerError);
    expect(first.hold.remainingMs).toBeGreaterThan(0);
    await aborted(first.hold.signal);
    await sleep(watchdogMs());
    expect(await (await holder(lock, take)).finish()).toBe('unlocked');
  },
);

simulated("a caller that a holder wakes does not free that holder's lock untold", async (scope) => {
  const locks = await scope.client();
  const ready = gate();
  let hold!: Hold;
  async function elect() {
    hold = await locks.getLock(scope.name).lock();
    ready.open();
  }
  void elect();
  await ready.opened;
  await locks
    .getLock(scope.name)
    .unlock()
    .catch(() => {});
  expect(hold.remainingMs > 0 || hold.signal.aborted).toBe(true);
});

simulated('a function that has locked and unlocked may release what its timer took since', async (scope) => {
  const lock = (await scope.client()).getLock(scope.name);
  await lock.lock();
  await lock.unlock();
  const tick = async () => void (await lock.lock());
  void sleep(1).then(() => void tick());
  await sleep(100);
  await lock.unlock();
  expect(await lock.isLocked()).toBe(false);
});

simulated(
  "a failure that comes back through a queue does not leave its awaiter's hold renewed for ever",
  async (scope) => {
    const lock = (await scope.client()).getLock(scope.name);
    const release = async () => (await lock.isHeldByCurrentOwner()) && (await lock.unlock());
    const { signal } = await lock.lock();
    await new PQueue().add(async () => (await sleep(1), await lock.tryLock()));
    await expect(release()).rejects.toBeInstanceOf(AmbiguousOwnerError);
    await aborted(signal);
  },
);

simulated("a permit whose unlock() was refused does not take the place of its caller's", async (scope) => {
  const semaphore = (await scope.client()).getSemaphore(scope.name, { permits: 2 });
  async function inner() {
    await semaphore.lock();
    await semaphore.tryLock();
    await expect(semaphore.unlock()).rejects.toBeInstanceOf(AmbiguousOwnerError);
  }
  const outer = await semaphore.lock();
  await inner();
  await semaphore.unlock();
  expect(outer.remainingMs).toBe(0);
});

simulated(
  "under an owner, an unlock() after a failure ends the caller's hold and not a branch's",
  async (scope) => {
    const locks = await scope.client();
    const lock = locks.getLock(scope.name);
    async function branch() {
      const hold = await lock.lock();
      await sleep(100);
      await hold.unlock();
    }
    await locks.asOwner(async () => {
      await lock.lock();
      await Promise.race([branch(), sleep(10)]);
      expect(await lock.lock({ signal: AbortSignal.abort() }).catch(() => 'failed')).toBe('failed');
      await lock.unlock();
    });
    await sleep(200);
    expect(await lock.isLocked()).toBe(false);
  },
);
