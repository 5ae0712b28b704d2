import type { LockKind } from './api.js';

/** All that the engine knows of a kind of lock, beside its keys. The rest is in its Lua module. */
export interface Kind {
  readonly name: LockKind;
  readonly module: 'lock' | 'simple' | 'redisson' | 'latch';
  /** Holds on one key re-enter each other within a family. Undefined where nothing re-enters. */
  readonly family?: 'mutex' | 'read-write' | 'simple' | 'redisson';
  /** Several owners hold it at once. */
  readonly shared?: true;
  /** One caller of a process contends in Redis, and the others queue in memory. */
  readonly gated?: true;
}

export const KINDS = {
  lock: { name: 'lock', module: 'lock', family: 'mutex', gated: true },
  fair: { name: 'fair', module: 'lock', family: 'mutex' },
  read: { name: 'read', module: 'lock', family: 'read-write', shared: true },
  write: { name: 'write', module: 'lock', family: 'read-write' },
  semaphore: { name: 'semaphore', module: 'lock', shared: true },
  striped: { name: 'striped', module: 'lock', shared: true },
  latch: { name: 'latch', module: 'latch', shared: true },
  simple: { name: 'simple', module: 'simple', family: 'simple', gated: true },
  redisson: { name: 'redisson', module: 'redisson', family: 'redisson', gated: true },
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
