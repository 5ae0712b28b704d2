import {
  type CountDownLatch,
  createLockClient,
  createRedlockClient,
  type Lock,
  type LockClient,
  type RedisAdapter,
  type StripedLock,
  type UnfencedHold,
} from 'redlatch';
import type { Job, Library, Locker } from './library.js';
import { type Kind, KINDS } from './scenario.js';

type GetLock = (name: string, shared: boolean) => Lock<UnfencedHold>;

/** Enough that 256 distinct keys seldom meet. */
const STRIPES = 16_384;

function lockGetters(locks: LockClient, permits: number): Record<Exclude<Kind, 'latch'>, GetLock> {
  let striped: StripedLock | undefined;
  return {
    lock: (name) => locks.getLock(name),
    fair: (name) => locks.getFairLock(name),
    'read-write': (name, shared) => locks.getReadWriteLock(name)[shared ? 'readLock' : 'writeLock'](),
    semaphore: (name) => locks.getSemaphore(name, { permits }),
    multi: (name) => locks.getMultiLock([name, `${name}:second`]),
    striped: (name) => (striped ??= locks.getStripedLock('striped', { stripes: STRIPES })).for(name),
    simple: (name) => locks.getSimpleLock(name),
    redisson: (name) => locks.getRedissonLock(name),
  };
}

/** A latch of 1 admits whoever set it, so it can be loaded and checked as the locks are. */
async function runUnderLatch(latch: CountDownLatch, body: () => unknown): Promise<void> {
  while (!(await latch.trySetCount(1))) await latch.wait();
  await body();
  await latch.countDown();
}

function locker({ workload }: Job, adapters: RedisAdapter[]): Locker {
  const options = workload.leaseMs ? { watchdogMs: workload.leaseMs } : {};
  const [redis] = adapters;
  // The Redlock scenarios use getLock alone.
  const locks =
    redis && workload.topology !== 'redlock'
      ? createLockClient({ redis, ...options })
      : (createRedlockClient({ nodes: adapters, ...options }) as LockClient);
  if (workload.kind === 'latch')
    return { run: (name, body) => runUnderLatch(locks.getCountDownLatch(name), body) };

  const getLock = lockGetters(locks, workload.permits)[workload.kind];
  if (workload.api === 'withLock') {
    return {
      run: (name, body, shared) => getLock(name, shared).withLock(body),
      hold: (name) => getLock(name, false).lock(),
    };
  }
  return {
    async run(name, body, shared) {
      const lock = getLock(name, shared);
      await lock.lock();
      await body();
      await lock.unlock();
    },
  };
}

/** Redlatch on its defaults, through one adapter. */
export function redlatchThrough(adapters: (job: Job) => Promise<RedisAdapter[]>): Library {
  return {
    role: 'redlatch',
    package: 'redlatch',
    topologies: ['standalone', 'cluster', 'redlock'],
    kinds: KINDS,
    accepts: () => true,
    settings: () => [{}],
    open: async (job) => locker(job, await adapters(job)),
  };
}
