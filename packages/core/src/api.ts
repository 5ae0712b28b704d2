import type { RedisAdapter } from './adapter.js';

export interface CommonClientOptions {
  /** Starts every key and channel. No braces. Default `redlatch`. */
  prefix?: string;
  /** The lease that the watchdog keeps up, renewed at each third. Default 30,000; at least 50. */
  watchdogMs?: number;
}

export interface LockClientOptions extends CommonClientOptions {
  redis: RedisAdapter;
  /** Replicas that must confirm a grant or renewal. Default `auto`: one, where the primary has any. 0 opts out. */
  replicas?: number | 'auto';
  /** How long one confirmation may take before it is tried again. Default 500. */
  replicaTimeoutMs?: number;
}

export interface RedlockClientOptions extends CommonClientOptions {
  /** Independent primaries; use an odd number. */
  nodes: readonly RedisAdapter[];
}

export interface OwnerOptions {
  /** Calls with the same owner are one thread, in any process: they re-enter and may unlock each other. */
  owner?: string;
}

export interface WaitOptions {
  /** The longest wait. 0 means one attempt. */
  waitMs?: number;
  /** Cancels the wait, which then rejects with the signal's reason. It does not end a hold. */
  signal?: AbortSignal;
}

export interface LockOptions extends WaitOptions {
  /** A fixed lease, which the watchdog does not renew. At least 10. */
  leaseMs?: number;
  /** After this long the hold's signal aborts and the lock is released. */
  maxHoldMs?: number;
  /** The lock stays taken until this long after it was granted, even if unlocked sooner. */
  minHoldMs?: number;
  /** Shown by `inspect()` and in other callers' timeout errors. */
  label?: string;
}

export interface SemaphoreLockOptions extends LockOptions {
  /** How many permits to take, all or none. Default 1. */
  permits?: number;
}

export interface TransferOptions {
  /** How long the ticket is good for. If nobody adopts it by then, the lock comes free. At least 10. */
  leaseMs: number;
}

export interface CloseOptions {
  /** How long running callbacks may take before their holds are aborted and released. Default: no limit. */
  waitMs?: number;
}

/** One acquisition of a lock that has no fencing token. */
export interface UnfencedHold extends AsyncDisposable {
  readonly name: string;
  readonly owner: string;
  /** Aborts when the lock is lost, before anyone else can be granted it. `unlock()` does not abort it. */
  readonly signal: AbortSignal;
  /** How long the hold is certain to last without another renewal. 0 once it has ended. */
  readonly remainingMs: number;
  /** Makes the lease last at least `ms` from now. It never shortens one, nor lifts `maxHoldMs`. */
  extend(ms: number): Promise<void>;
  /**
   * Runs `fn` as a re-entry of this hold, from any code at all. Parallel re-entries take turns, unless they read.
   * Needed where the holder does not await the nested call through native promises, as behind p-limit or RxJS.
   */
  reenter<T>(fn: (hold: this) => T | PromiseLike<T>, options?: LockOptions): Promise<T>;
  /** Ends this process's part in the hold, and resolves to a ticket for `adopt`. The lock stays taken meanwhile. */
  transfer(options: TransferOptions): Promise<string>;
  /** Rejects with `LockLostError` if the lock was lost first. A second call does nothing. */
  unlock(): Promise<void>;
}

/** One acquisition of a lock. */
export interface Hold extends UnfencedHold {
  /** Higher than that of every earlier holder of the name. Re-entry keeps it. */
  readonly fencingToken: number;
}

export interface WriteHold extends Hold {
  /** Turns this hold into a read hold with no gap, lets waiting readers in, and resolves to it. */
  downgrade(): Promise<Hold>;
}

export interface MultiHold extends Hold {
  /** The token of each name. Fence each resource with its own; `fencingToken` is that of the first name given. */
  readonly fencingTokens: Readonly<Record<string, number>>;
}

export type LockKind =
  'lock' | 'fair' | 'read' | 'write' | 'semaphore' | 'striped' | 'latch' | 'simple' | 'redisson';

export interface WaiterInfo {
  readonly kind: LockKind;
  readonly owner: string;
  /** Host, pid and since are unknown for holders from other libraries. */
  readonly host: string | undefined;
  readonly pid: number | undefined;
  readonly label: string | undefined;
  readonly permits: number;
  /** Milliseconds since the epoch, by the Redis clock. */
  readonly since: number | undefined;
}

export interface HolderInfo extends WaiterInfo {
  /** `Infinity` if another library set no expiry. */
  readonly remainingMs: number;
  readonly fencingToken: number | undefined;
  readonly holdCount: number;
}

export interface LockInfo {
  readonly name: string;
  /** Undefined when nobody holds or awaits the name. */
  readonly kind: LockKind | undefined;
  readonly holders: readonly HolderInfo[];
  /** The first 100, in order. Another process's `getLock` callers appear as one. */
  readonly waiters: readonly WaiterInfo[];
  readonly waiterCount: number;
  /** A latch's count. */
  readonly count?: number;
}

/** A name and its options. It is safe to share between requests. */
export interface Lock<H extends UnfencedHold = Hold, O extends LockOptions = LockOptions> {
  readonly name: string;
  /**
   * Acquires, runs `fn`, releases and returns its value. A call that `fn` awaits re-enters the lock.
   * Rejects with `LockLostError` if the lock was lost meanwhile; an error from `fn` is never masked.
   */
  withLock<T>(fn: (hold: H) => T | PromiseLike<T>, options?: O): Promise<T>;
  /** Waits without limit unless `waitMs` (`LockTimeoutError`) or `signal` says otherwise. */
  lock(options?: O): Promise<H>;
  /** `null` when busy. One attempt unless `waitMs` is given. An unreachable Redis is an error. */
  tryLock(options?: O): Promise<H | null>;
  /** Releases the caller's newest `lock()` hold. It throws if the caller's attempt failed or its hold was lost. */
  unlock(): Promise<void>;
  isHeldByCurrentOwner(): Promise<boolean>;
  getHoldCount(): Promise<number>;
  isLocked(): Promise<boolean>;
  /** Milliseconds until the last lease ends. As in Redisson: -2 when free, -1 without an expiry. */
  remainTimeToLive(): Promise<number>;
  inspect(): Promise<LockInfo>;
  /** Removes the present holders, whoever they are, and resolves to whether there were any. */
  forceUnlock(): Promise<boolean>;
}

export type Semaphore = Lock<Hold, SemaphoreLockOptions>;

export interface ReadWriteLock {
  readonly name: string;
  readLock(): Lock;
  writeLock(): Lock<WriteHold>;
}

export interface StripedLock {
  readonly name: string;
  readonly stripes: number;
  /** The lock of the stripe that `key` falls in. A number counts as its decimal text. */
  for(key: string | number): Lock;
}

export interface CountDownLatch {
  readonly name: string;
  /** Sets the count unless it is above zero. The latch expires after `ttlMs`, by default seven days. */
  trySetCount(count: number, options?: { ttlMs?: number }): Promise<boolean>;
  /** Resolves to the count that is left. */
  countDown(): Promise<number>;
  getCount(): Promise<number>;
  /**
   * Resolves once the count is zero, or at once if none is set. Rejects with `LockTimeoutError` after `waitMs`,
   * and with `LockLostError` if the latch expires or is deleted meanwhile.
   */
  wait(options?: WaitOptions): Promise<void>;
  /** Removes the latch, and resolves to whether it was counting. */
  delete(): Promise<boolean>;
}

/** The locks that a majority of independent servers can provide. */
export interface RedlockClient extends AsyncDisposable {
  /** A reentrant mutex. The fastest: order is loose, but nobody starves. */
  getLock(name: string, options?: OwnerOptions): Lock;
  getReadWriteLock(name: string, options?: OwnerOptions): ReadWriteLock;
  /** All of the names or none. Excludes `getLock` on each of them. */
  getMultiLock(names: readonly string[], options?: OwnerOptions): Lock<MultiHold>;
  /** `SET key token NX PX` on exactly that key. It polls about every `retryMs`, by default 50. */
  getSimpleLock(key: string, options?: OwnerOptions & { retryMs?: number }): Lock<UnfencedHold>;
  /** Runs `fn` as one logical thread, in which `lock()` and `unlock()` count up and down. It ends with `fn`. */
  asOwner<T>(fn: () => T): T;
  /** Runs `fn` outside every hold and owner: for workers and servers that are started under a lock. */
  detached<T>(fn: () => T): T;
  /** Takes over the hold that `hold.transfer()` gave up, and renews it. Rejects with `LockLostError` if the ticket is spent. */
  adopt<H extends UnfencedHold = Hold>(ticket: string): Promise<H>;
  /** What is held or awaited under the prefix, by name. In `pattern`, `*` matches any text. */
  list(pattern?: string): Promise<LockInfo[]>;
  /** What holds `name` under the prefix, whatever its kind. */
  inspect(name: string): Promise<LockInfo>;
  /** Removes the present holders of `name` under the prefix, whatever its kind. */
  forceUnlock(name: string): Promise<boolean>;
  /** A listener that throws causes a process warning and harms no lock. */
  on<E extends keyof LockEvents>(event: E, listener: (event: LockEvents[E]) => void): this;
  off<E extends keyof LockEvents>(event: E, listener: (event: LockEvents[E]) => void): this;
  /** Rejects waiters, lets running `withLock` callbacks finish, then aborts and releases the other holds. */
  close(options?: CloseOptions): Promise<void>;
  /** Aborts when `close()` is first called. Work that runs until it is stopped should watch it. */
  readonly closing: AbortSignal;
}

export interface LockClient extends RedlockClient {
  /** A reentrant mutex, granted in strict arrival order across processes. */
  getFairLock(name: string, options?: OwnerOptions): Lock;
  /** Leased permits, granted in arrival order. Not reentrant. */
  getSemaphore(name: string, options: OwnerOptions & { permits: number }): Semaphore;
  getStripedLock(name: string, options: OwnerOptions & { stripes: number }): StripedLock;
  getCountDownLatch(name: string): CountDownLatch;
  /** The same lock as Redisson's `getLock(name)` or, with `fenced`, its `getFencedLock(name)`. */
  getRedissonLock(name: string, options?: OwnerOptions & { fenced?: boolean }): Lock;
}

export interface LockEvent {
  readonly name: string;
  readonly kind: LockKind | 'multi';
  readonly label: string | undefined;
}

/** Each `acquired` is followed by one `released` or one `lost` with the same `hold`. */
export interface LockEvents {
  /** Emitted in the caller's async context, as are `timedOut` and `failed`. */
  acquired: LockEvent & { hold: UnfencedHold; waitedMs: number; reentered: boolean };
  /** A call found the name busy. A multi-lock reports each name that it waits for. */
  contended: LockEvent;
  /** `error` is set if Redis did not confirm the release, which is then retried in the background. */
  released: LockEvent & { hold: UnfencedHold; heldMs: number; error: Error | undefined };
  lost: LockEvent & { hold: UnfencedHold; heldMs: number; error: Error };
  /** The hold goes on, and the renewal is tried again while its lease lasts. */
  renewalFailed: LockEvent & { error: Error };
  /** The name stayed busy: `lock()` rejected, or `tryLock()` gave `null`. */
  timedOut: LockEvent & { waitedMs: number };
  /** A call ended without the lock for any other reason, cancellation included. */
  failed: LockEvent & { waitedMs: number; error: unknown };
}
