import type { Lock, LockClient, SemaphoreLockOptions, UnfencedHold } from 'redlatch';
import type { Claim } from '../history.js';
import type { Topology } from '../plan.js';
import type { Random } from '../random.js';

export type AnyLock = Lock<UnfencedHold, SemaphoreLockOptions>;

export interface Target {
  /** Makes a new lock object each time. */
  getLock: () => AnyLock;
  claim: Omit<Claim, 'kind'>;
  /** Set where the kind promises no rising token. */
  unfenced?: boolean;
}

/** `pick` gives one of the task's names within a family; kinds in one family exclude each other. */
type Maker = (locks: LockClient, pick: (family: string) => string, random: Random) => Target;

const PERMITS = 3;

function on(getLock: Target['getLock'], name: string, claim?: Partial<Claim>): Target {
  return { getLock, claim: { names: [name], ...claim } };
}

const MAJORITY_KINDS = {
  lock: (locks, pick) => {
    const name = pick('mutex');
    return on(() => locks.getLock(name), name);
  },
  multi: (locks, pick) => {
    const names = [...new Set([pick('mutex'), pick('mutex'), pick('mutex')])];
    return { getLock: () => locks.getMultiLock(names), claim: { names } };
  },
  read: (locks, pick) => {
    const name = pick('rw');
    return on(() => locks.getReadWriteLock(name).readLock(), name, { shared: true });
  },
  write: (locks, pick) => {
    const name = pick('rw');
    return on(() => locks.getReadWriteLock(name).writeLock(), name);
  },
  simple: (locks, pick) => {
    const name = pick('simple');
    return { ...on(() => locks.getSimpleLock(name), name), unfenced: true };
  },
} satisfies Record<string, Maker>;

const ALL_KINDS = {
  ...MAJORITY_KINDS,
  fair: (locks, pick) => {
    const name = pick('mutex');
    return on(() => locks.getFairLock(name), name);
  },
  semaphore: (locks, pick, random) => {
    const name = pick('semaphore');
    const permits = { taken: random.between(1, 2), limit: PERMITS };
    return on(() => locks.getSemaphore(name, { permits: PERMITS }), name, { permits });
  },
  striped: (locks, pick) => {
    const key = pick('striped');
    return on(() => locks.getStripedLock('stripes', { stripes: 64 }).for(key), key);
  },
  redisson: (locks, pick) => {
    const name = pick('redisson');
    return on(() => locks.getRedissonLock(name), name);
  },
} satisfies Record<string, Maker>;

/** Its token is Redisson's plain counter, which starts again when Redis loses its data. */
const fencedRedisson: Maker = (locks, pick) => {
  const name = pick('fenced');
  return on(() => locks.getRedissonLock(name, { fenced: true }), name);
};

export function kindsOn(topology: Topology): Record<string, Maker> {
  if (topology === 'redlock') return MAJORITY_KINDS;
  return topology === 'standalone' ? ALL_KINDS : { ...ALL_KINDS, 'fenced-redisson': fencedRedisson };
}
