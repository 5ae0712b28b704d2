import type { LockKind } from './api.js';

/** All that differs between the kinds of lock, apart from their keys and their Lua. */
export interface Kind {
  readonly name: LockKind;
  readonly module: 'lock' | 'simple' | 'redisson' | 'latch';
  /** Holds on one key re-enter each other within a family. Undefined where nothing re-enters. */
  readonly family?: 'mutex' | 'read-write' | 'simple' | 'redisson';
  /** Several owners hold it at once. */
  readonly shared?: true;
  /** With `per-process`, one caller of a process asks Redis, and the others wait in memory. */
  readonly tickets: 'per-process' | 'per-caller';
  /** With `queue`, Redis keeps the waiters in order and wakes each by its id. A channel wakes them all. */
  readonly wake: 'queue' | 'channel' | 'sharded-channel' | 'poll';
  /** What Redis keeps of a caller. */
  readonly stores: 'info' | 'id' | 'nothing';
  /** A poll that wins shows that wake-ups were missed. The next then asks for this many times as many waiters. */
  readonly pollGrowth: number;
  /** The info for a waiter's next attempts, given what Redis said was in its way. */
  readonly infoAfterBusy?: (info: string, holder: string) => string;
  /** Why a wait ends when Redis says that what it waits for is gone. */
  readonly goneProblem?: string;
}

const NATIVE = { module: 'lock', tickets: 'per-caller', wake: 'queue', stores: 'info' } as const;
const ONE_TICKET = { tickets: 'per-process', pollGrowth: 0 } as const;

export const KINDS = {
  lock: { name: 'lock', ...NATIVE, ...ONE_TICKET, family: 'mutex' },
  fair: { name: 'fair', ...NATIVE, family: 'mutex', pollGrowth: 1 },
  read: { name: 'read', ...NATIVE, family: 'read-write', shared: true, pollGrowth: Infinity },
  write: { name: 'write', ...NATIVE, family: 'read-write', pollGrowth: 1 },
  semaphore: { name: 'semaphore', ...NATIVE, shared: true, pollGrowth: 2 },
  striped: { name: 'striped', ...NATIVE, shared: true, pollGrowth: 2 },
  simple: { name: 'simple', module: 'simple', ...ONE_TICKET, family: 'simple', wake: 'poll', stores: 'id' },
  redisson: {
    name: 'redisson',
    module: 'redisson',
    ...ONE_TICKET,
    family: 'redisson',
    wake: 'sharded-channel',
    stores: 'info',
  },
  latch: {
    name: 'latch',
    module: 'latch',
    shared: true,
    tickets: 'per-caller',
    wake: 'channel',
    stores: 'nothing',
    pollGrowth: 0,
    // A waiter keeps to the round that it first saw, since the count may be set again before it looks.
    infoAfterBusy: (round, counting) => round || counting,
    goneProblem: 'the latch expired or was deleted before it reached zero.',
  },
} as const satisfies Record<LockKind, Kind>;

/** Whether a hold of kind `held` is a hold of kind `wanted` too, given that their keys are the same. */
export function sameMode(held: Kind, wanted: Kind): boolean {
  return held === wanted || (held.family === 'mutex' && wanted.family === 'mutex');
}

/** One lock in Redis. */
export interface Target {
  readonly name: string;
  readonly kind: Kind;
  readonly key: string;
  /** A semaphore's permits, or a striped lock's stripes. */
  readonly limit?: number;
  /** Where its releases are announced to all, if waiters are not woken one by one. */
  readonly channel?: string;
  /** Redisson's token counter. */
  readonly counterKey?: string;
  /** How often to poll, if releases are not announced at all. */
  readonly retryMs?: number;
}

/** Whether holds on the two can re-enter each other, in one mode or another. */
export function sameLock(a: Target, b: Target): boolean {
  return a.key === b.key && a.kind.family === b.kind.family;
}

/** Equal for targets that are the same lock. */
export function lockId({ key, kind }: Target): string {
  return `${kind.family ?? kind.name} ${key}`;
}

export function redissonTarget(name: string, fenced: boolean): Target {
  // Redisson looks for the opening brace alone.
  const tagged = name.includes('{') ? name : `{${name}}`;
  return {
    name,
    kind: KINDS.redisson,
    key: name,
    channel: `redisson_lock__channel:${tagged}`,
    counterKey: fenced ? `redisson_lock_token:${tagged}` : undefined,
  };
}
