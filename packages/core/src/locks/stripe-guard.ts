import type { Engine } from '../engine/engine.js';
import type { Grant, Support } from '../engine/grant.js';
import { toTerms } from '../engine/terms.js';
import type { LockError } from '../errors.js';
import type { Target } from '../kinds.js';
import type { BaseHold, HoldTracker } from './base-hold.js';
import type { SingleHold } from './single-hold.js';
import { SingleLock } from './single-lock.js';

const guards = new WeakMap<Engine, Map<string, StripeGuard>>();

/**
 * A shared hold on the striped lock's own name, kept while this client uses any stripe. It makes a process with
 * another stripe count, whose keys fall elsewhere, or another kind of lock on that name meet a conflict.
 */
export class StripeGuard implements HoldTracker<BaseHold>, Support {
  private users = 0;
  private hold: SingleHold | undefined;
  private pending: Promise<void> | undefined;
  private readonly stripes = new Set<Grant>();

  private constructor(
    private readonly lock: SingleLock,
    private readonly onIdle: () => void,
  ) {}

  /** The caller must `leave`, or have a grant protected. */
  static enter(engine: Engine, target: Target): StripeGuard {
    let known = guards.get(engine);
    if (!known) guards.set(engine, (known = new Map<string, StripeGuard>()));
    const id = `${String(target.limit)} ${target.name}`;
    let guard = known.get(id);
    if (!guard)
      known.set(
        id,
        (guard = new StripeGuard(new SingleLock(engine, target, undefined), () => known.delete(id))),
      );
    guard.users++;
    return guard;
  }

  /** Takes the hold, for at least `leaseMs`, unless it stands. Returns what to wait for, if anything. */
  raise(leaseMs: number): Promise<void> | undefined {
    if (this.hold?.ended === false) return undefined;
    if (!this.pending) {
      this.users++;
      this.pending = this.take(leaseMs);
      // Its callers may all leave before it fails.
      this.pending.catch(() => undefined);
    }
    return this.pending;
  }

  protect(grant: Grant): void {
    this.stripes.add(grant);
    grant.support = this;
  }

  timeLeft(time: number): number {
    return this.hold?.timeLeft(time) ?? 0;
  }

  async extend(ms: number): Promise<void> {
    await this.hold?.extend(ms);
  }

  vacated(grant: Grant): void {
    this.stripes.delete(grant);
    this.leave();
  }

  leave(): void {
    if (--this.users > 0) return;
    this.onIdle();
    this.hold?.discard();
  }

  lost(_hold: BaseHold, error: LockError): void {
    for (const grant of this.stripes) grant.lose(error);
  }

  unlocked(): void {
    this.hold = undefined;
  }

  private async take(leaseMs: number): Promise<void> {
    try {
      const terms = toTerms(undefined, Infinity, Math.max(this.lock.engine.watchdogMs, leaseMs));
      this.hold = (await this.lock.acquireAnew(terms, {})) as SingleHold;
      this.hold.tracker = this;
    } finally {
      this.pending = undefined;
      this.leave();
    }
  }
}
