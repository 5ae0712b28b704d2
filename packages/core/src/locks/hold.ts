import { usable } from '../runtime/clock.js';
import { lost, toLockError } from '../leases/failures.js';
import type { Lease, LossCause, LeaseUser } from '../leases/lease.js';
import type { CallOptions } from '../leases/call-options.js';
import type { Scheduler, Timer } from '../runtime/scheduler.js';
import { type LockError, LockNotHeldError, LockUnavailableError } from '../errors.js';
import type { Target } from '../kinds.js';
import type { Held } from '../ownership/held.js';
import type { Done } from '../store/store.js';

export type Released = (error: LockError | undefined) => void;

/** Told once how a hold ended. */
export interface HoldObserver {
  /** `error` is set if Redis did not confirm. */
  released(error: LockError | undefined): void;
  /** `leftToJob` says that this is the expected end of a hold that was left to another process. */
  lost(error: LockError, leftToJob: boolean): void;
}

/** The like holds that stand in for one that was released in another's place. */
export interface Replacement {
  /** The hold that now serves its user. */
  current(): Hold | undefined;
  /** Its user has finished. Returns the hold to end for that. */
  toEnd(): Hold | undefined;
  readonly listeners: (() => void)[];
}

interface Limits {
  /** When a fixed lease ends for its holder, and when in Redis. The time between is for the holder to stop in. */
  readonly leaseEnd: number;
  readonly leaseExpiry: number;
  /** When `maxHoldMs` ends it. */
  readonly deadline: number;
}

const NO_LIMITS: Limits = { leaseEnd: Infinity, leaseExpiry: Infinity, deadline: Infinity };

/**
 * A hold on one name: held, then unlocked or lost, and never held again. It has its own limits, on a lease that its
 * re-entries share. The holds that one call took are tied, and end together. Users get a `Handle` on it.
 */
export class Hold implements Held, Timer, LeaseUser {
  position = -1;
  previous: LeaseUser | undefined = undefined;
  next: LeaseUser | undefined = undefined;
  readonly token: number;
  readonly reentered: boolean;
  readonly permits: number;
  readonly #scheduler: Scheduler;
  readonly #ownerId: string;
  #target: Target;
  #lease: Lease;
  #parent: this | undefined;
  #reentries = 0;
  #members: readonly this[] | undefined = undefined;
  #renews: boolean;
  #limits = NO_LIMITS;
  #unlocked = false;
  #loss: LockError | undefined = undefined;
  #leftToJob = false;
  #endListeners: (() => void)[] | undefined = undefined;
  #observer: HoldObserver | undefined = undefined;
  #replacement: Replacement | undefined = undefined;

  constructor(
    scheduler: Scheduler,
    target: Target,
    lease: Lease,
    options: CallOptions,
    parent?: Hold,
    ownerId?: string,
  ) {
    this.#scheduler = scheduler;
    this.#target = target;
    this.#lease = lease;
    this.#parent = parent as this | undefined;
    this.#ownerId = ownerId ?? parent?.ownerId ?? lease.owner;
    this.#renews = options.renews;
    this.token = parent?.token ?? lease.token;
    this.reentered = parent !== undefined;
    this.permits = options.permits;
    if (parent) parent.#reentries++;
    // A hung re-entry would otherwise keep the lock that maxHoldMs is there to free.
    if (parent && parent.#limits.deadline < Infinity) this.#limit({ deadline: parent.#limits.deadline });
    lease.attach(this, options.renews ? options.leaseMs : 0);
  }

  /** Makes `holds` end together. If one has been lost already, they all are. */
  static tie(holds: readonly Hold[]): void {
    for (const hold of holds) hold.#members = holds;
    const loss = holds.find((hold) => hold.#loss)?.loss;
    if (loss) holds.find((hold) => !hold.ended)?.lose(loss);
  }

  get target(): Target {
    return this.#target;
  }

  get lease(): Lease {
    return this.#lease;
  }

  get parent(): this | undefined {
    return this.#parent;
  }

  get members(): readonly this[] {
    return this.#members ?? [this];
  }

  get ownerId(): string {
    return this.#ownerId;
  }

  get renews(): boolean {
    return this.#renews;
  }

  get unlocked(): boolean {
    return this.#unlocked;
  }

  get loss(): LockError | undefined {
    return this.#loss;
  }

  /** As last seen, without a look at the clock. */
  get ended(): boolean {
    return this.#unlocked || this.#loss !== undefined;
  }

  /** Whether it re-entered a hold that still stands, or is being re-entered. */
  get isNested(): boolean {
    return this.#reentries > 0 || this.#parent?.ended === false || this.#lease.holdCount > 1;
  }

  /** Whether it has no limit of its own: it is renewed until it is unlocked, and then the lock is free. */
  get isPlain(): boolean {
    return this.#limits === NO_LIMITS && this.#lease.keepMs === 0;
  }

  /** It is a share in the lock that fixes a striped lock's number of stripes, and not one of the names that the user asked for. */
  get isGuard(): boolean {
    return this.#target.kind.name === 'striped';
  }

  get isReplaced(): boolean {
    return this.#replacement !== undefined;
  }

  /** The hold that serves its user: itself, unless it has been replaced. */
  get current(): Hold {
    return this.#replacement?.current() ?? this;
  }

  /** The hold that its user's `unlock()` ends. */
  toEnd(): Hold {
    return this.#replacement?.toEnd() ?? this;
  }

  replaceBy(replacement: Replacement | undefined): void {
    this.#replacement = replacement;
  }

  onFinish(listener: () => void): void {
    this.onEnd(() => (this.#replacement ? this.#replacement.listeners.push(listener) : listener()));
  }

  onEnd(listener: () => void): void {
    if (this.ended) listener();
    else if (this.#endListeners) this.#endListeners.push(listener);
    else this.#endListeners = [listener];
  }

  observe(observer: HoldObserver): void {
    this.#observer = observer;
  }

  isHeld(): boolean {
    return !this.ended && this.#timeLeft(this.#scheduler.clock.now()) > 0;
  }

  /** The least that any member has left. Finding none declares the loss. */
  remainingMs(): number {
    if (this.ended) return 0;
    const time = this.#scheduler.clock.now();
    if (!this.#members) return this.#timeLeft(time);
    return this.#members.reduce(
      (least, hold) => (this.ended ? 0 : Math.min(least, hold.#timeLeft(time))),
      Infinity,
    );
  }

  assertHeld(): void {
    if (this.isHeld()) return;
    const lockName = this.#target.name;
    throw (
      this.#loss ?? new LockNotHeldError('this hold has been unlocked. Acquire the lock again.', { lockName })
    );
  }

  /** Starts the clocks of the call's options. A fixed lease counts from `leasedAt`. */
  start(options: CallOptions, leasedAt: number): this {
    const { renews, leaseMs, maxHoldMs, minHoldMs } = options;
    if (!renews) {
      this.#stopRenewing();
      this.#limit({ leaseEnd: leasedAt + usable(leaseMs), leaseExpiry: leasedAt + leaseMs });
    }
    if (minHoldMs > 0) this.#lease.keepFor(minHoldMs);
    if (maxHoldMs < Infinity)
      this.#limit({ deadline: Math.min(this.#limits.deadline, this.#scheduler.clock.now() + maxHoldMs) });
    return this;
  }

  /** Lets all members run out with the leases that they have. */
  letExpire(): void {
    for (const hold of this.members) {
      if (!hold.#renews) continue;
      hold.#stopRenewing();
      hold.#limit({ leaseEnd: hold.#lease.validUntil, leaseExpiry: hold.#lease.expiresAt });
    }
  }

  /** Leaves it to a job in another process, which knows its `owner` and will unlock it. It outlasts this client. */
  leaveToJob(): void {
    this.#leftToJob = true;
  }

  async extend(ms: number): Promise<void> {
    const time = this.#scheduler.clock.now();
    const reply = await this.#lease.extend(ms);
    if (reply.type !== 'ok') throw this.#loss ?? toLockError(this.#target.name, reply);
    const leaseEnd = time + usable(ms);
    if (this.isHeld() && leaseEnd > this.#limits.leaseEnd) this.#limit({ leaseEnd, leaseExpiry: time + ms });
  }

  /** Asks Redis whether the hold still stands, and ends it if not. */
  async verify(): Promise<void> {
    const reply = await this.#lease.extend(0);
    if (reply.type === 'failed') throw toLockError(this.#target.name, reply);
  }

  /** Rests on `lease` from now on. `done` follows the release of the old one. */
  moveTo(lease: Lease, watchdogMs: number, done: Done): void {
    const old = this.#lease;
    this.#target = lease.request.target;
    this.#lease = lease;
    if (this.#renews) old.stopRenewing();
    old.detach(this, this.#scheduler.clock.recently(), done);
    lease.attach(this, this.#renews ? watchdogMs : 0);
  }

  /** Unlocks all members. `done` gets the loss, or why Redis did not confirm. */
  release(done: Released): void {
    if (this.#unlocked) return done(undefined);
    this.remainingMs();
    if (!this.#members && !this.#loss) {
      this.#unlocked = true;
      return this.#end((reply) =>
        done(this.conclude(reply.type === 'ok' ? undefined : toLockError(this.#target.name, reply))),
      );
    }
    const { members } = this;
    for (const hold of members) hold.#unlocked = true;
    if (this.#loss) return done(this.#loss);
    let pending = members.length;
    let worst: LockError | undefined;
    for (const hold of members) {
      hold.#end((reply) => {
        if (reply.type !== 'ok' && (!worst || worst instanceof LockUnavailableError))
          worst = toLockError(hold.#target.name, reply);
        if (--pending > 0) return;
        done(this.conclude(worst));
      });
    }
  }

  unlock(): Promise<void> {
    return new Promise((resolve, reject) => this.release((error) => (error ? reject(error) : resolve())));
  }

  /** Releases a hold that no user will see. */
  discard(): void {
    this.release(() => undefined);
  }

  /** For a transfer: ends all members here, and leaves the telling to a later `conclude`. */
  surrender(): void {
    for (const hold of this.members) hold.#unlocked = true;
    for (const hold of this.members) hold.#end();
  }

  /** Tells how the unlock went. Any error but an outage means that the lock had been lost before it. */
  conclude(error: LockError | undefined): LockError | undefined {
    if (!error && !this.#members && !this.#observer) return undefined;
    const loss = error && !(error instanceof LockUnavailableError) ? error : undefined;
    for (const hold of this.members) {
      hold.#loss = loss;
      if (loss) hold.#observer?.lost(loss, false);
      else hold.#observer?.released(error);
      hold.#observer = undefined;
    }
    return error;
  }

  lose(error: LockError, cause?: LossCause): void {
    if (this.ended) return;
    const holds = this.members.filter((hold) => !hold.ended);
    const leftToJob = this.#leftToJob && (cause === 'closed' || (cause === 'gone' && !this.isGuard));
    // If this name stays taken while the holder stops, so must the others.
    const { keepMs } = this.#lease;
    if (!cause && keepMs > 0)
      for (const hold of holds) if (hold !== this && !hold.isGuard) hold.#lease.keepFor(keepMs);
    // The user is told before any name is released.
    for (const hold of holds) hold.#loss = error;
    for (const hold of holds) {
      hold.#observer?.lost(error, leftToJob);
      hold.#observer = undefined;
    }
    for (const hold of holds) {
      // The job that is unlocking a multi-lock's names needs to find them all.
      if (leftToJob && (cause === 'closed' || !hold.isGuard)) hold.#lease.abandon();
      hold.#end();
    }
  }

  fire(time: number): void {
    this.#timeLeft(time);
  }

  #timeLeft(time: number): number {
    const lease = this.#lease;
    if (!lease.isValid(time)) {
      // The lease may still be telling its other holds.
      if (lease.loss) this.lose(lease.loss);
      return 0;
    }
    const { leaseEnd, leaseExpiry, deadline } = this.#limits;
    const end = Math.min(leaseEnd, deadline);
    if (time < end) return Math.min(end, lease.validUntil) - time;
    if (time < deadline) lease.keepFor(leaseExpiry - time);
    this.lose(
      lost(
        this.#target.name,
        time >= deadline ? 'it was held for longer than maxHoldMs' : 'its lease ran out',
      ),
    );
    return 0;
  }

  #end(done?: Done): void {
    const listeners = this.#endListeners;
    if (this.#parent) this.#parent.#reentries--;
    this.#parent = this.#endListeners = undefined;
    this.#scheduler.clear(this);
    this.#stopRenewing();
    this.#lease.detach(this, this.#scheduler.clock.recently(), done);
    if (listeners) for (const listener of listeners) listener();
  }

  #stopRenewing(): void {
    if (this.#renews) this.#lease.stopRenewing();
    this.#renews = false;
  }

  #limit(change: Partial<Limits>): void {
    const { leaseEnd, deadline } = (this.#limits = { ...this.#limits, ...change });
    if (!this.ended) this.#scheduler.set(this, Math.min(leaseEnd, deadline));
  }
}
