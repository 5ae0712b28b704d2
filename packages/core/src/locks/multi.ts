import type { Requester } from '../leases/leases.js';
import { StillBusy } from '../leases/failures.js';
import { hasLimits, type CallOptions } from '../leases/call-options.js';
import { LockUnavailableError } from '../errors.js';
import type { Target } from '../kinds.js';
import { acquireName, begin } from './acquire.js';
import type { Call, Outcome, Services, Subject } from './call.js';
import { Hold } from './hold.js';

const FIRST_PATIENCE_MS = 100;
const MAX_LEAP_MS = 5000;
/** A deadline that falls this soon after Redis last answered says that the names were busy, not that Redis is gone. */
const RECENT_MS = 1000;

/** All of several names or none. */
export class SeveralNames implements Subject {
  readonly name: string;
  readonly kind = 'multi';
  readonly targets: readonly Target[];
  /** Where the name that was given first stands among `targets`. */
  readonly #lead: number;

  constructor(names: readonly string[], targetOf: (name: string) => Target) {
    const distinct = [...new Set(names)];
    const sorted = distinct.toSorted();
    this.name = distinct.join(', ');
    this.targets = sorted.map(targetOf);
    this.#lead = sorted.indexOf(distinct[0] as string);
  }

  async acquire(services: Services, call: Call): Promise<Outcome> {
    const holds = await new AcquireAll(services, this.targets, call).run();
    if (holds instanceof StillBusy) return holds;
    Hold.tie(holds);
    if (hasLimits(call.options))
      await Promise.all(holds.map((hold) => begin(services.leases, hold, call.options)));
    return holds[this.#lead] as Hold;
  }
}

interface BusyName {
  readonly index: number;
  readonly outcome: StillBusy;
}

/**
 * One call's way to all names of a multi-lock. It first tries them all at once. If one is busy it waits for that one
 * with nothing held, and then queues for all in sorted order, which cannot deadlock with other multi-locks. It lets go
 * of all when one keeps it waiting, since that one's holder may be waiting for a name held here; and it is twice as
 * patient the next time, so that it cannot starve.
 */
class AcquireAll {
  private readonly holds: (Hold | undefined)[] = [];
  private options: CallOptions;
  private readonly requester: Requester;
  private busy: BusyName | undefined;

  constructor(
    private readonly services: Services,
    private readonly targets: readonly Target[],
    private readonly call: Call,
  ) {
    const { options } = call;
    // The call's own lease and limits start once all names are held.
    this.options = hasLimits(options)
      ? { ...options, renews: true, maxHoldMs: Infinity, minHoldMs: 0 }
      : options;
    this.requester = { owner: services.leases.identity.nextId() };
  }

  async run(): Promise<Hold[] | StillBusy> {
    try {
      await this.tryAll();
      for (let patienceMs = FIRST_PATIENCE_MS; !this.isComplete(); patienceMs *= 2) {
        // With the first name busy, the sorted queue starts by waiting with nothing held anyway.
        const index = this.holds[0] ? (this.busy?.index ?? 0) : 0;
        if (this.holds.some((hold) => hold?.loss)) this.lengthenLease();
        this.releaseAll();
        if (this.options.once || this.isOverdue()) return this.busy?.outcome ?? new StillBusy();
        if (index > 0) {
          if (!(await this.take(index, this.options))) return (this.busy as BusyName).outcome;
          await this.tryAll();
          if (this.isComplete()) break;
          this.releaseAll();
        }
        // Where one trip through a queue takes seconds, doubling alone would take many rounds to get there.
        patienceMs = Math.max(
          patienceMs,
          Math.min(this.services.scheduler.clock.now() - this.options.startedAt, MAX_LEAP_MS),
        );
        await this.takeInOrder(patienceMs * (1 + this.services.scheduler.runtime.random()));
      }
      return this.holds as Hold[];
    } catch (error) {
      this.releaseAll();
      const heard = this.targets.every((target) => this.services.leases.silentMs(target) < RECENT_MS);
      if (error instanceof LockUnavailableError && this.busy && this.isOverdue() && heard)
        return this.busy.outcome;
      throw error;
    }
  }

  private isComplete(): boolean {
    return this.targets.every((_, index) => this.holds[index]?.isHeld());
  }

  /** A short fixed lease may be too short to keep up while waiting for the other names. */
  private lengthenLease(): void {
    const { leaseMs } = this.options;
    this.options = {
      ...this.options,
      leaseMs: Math.max(leaseMs, Math.min(8 * leaseMs, this.services.leases.watchdogMs)),
    };
  }

  private isOverdue(): boolean {
    return this.services.scheduler.clock.now() >= this.options.startedAt + this.options.waitMs;
  }

  private releaseAll(): void {
    for (const hold of this.holds.splice(0)) hold?.discard();
  }

  private take(index: number, options: CallOptions, failed?: (error: unknown) => false): Promise<boolean> {
    return acquireName(
      this.services,
      this.targets[index] as Target,
      { ...this.call, options },
      this.requester,
    ).then((outcome) => {
      if (outcome instanceof StillBusy) this.busy = { index, outcome };
      else this.holds[index] = outcome;
      return !(outcome instanceof StillBusy);
    }, failed);
  }

  private async tryAll(): Promise<void> {
    const once = { ...this.options, once: true };
    const errors: unknown[] = [];
    const failed = (error: unknown): false => {
      errors.push(error);
      return false;
    };
    // Every attempt is seen to its end, so that no hold is left behind.
    const attempts = this.targets.map((_, index) =>
      this.holds[index] ? undefined : this.take(index, once, failed),
    );
    for (const attempt of attempts) await attempt;
    if (errors.length > 0) throw errors[0];
  }

  /** Stops at the first name that stays busy. */
  private async takeInOrder(patienceMs: number): Promise<void> {
    const { options } = this;
    for (const index of this.targets.keys()) {
      const startedAt = this.services.scheduler.clock.now();
      const limited = index > 0 && startedAt + patienceMs < options.startedAt + options.waitMs;
      try {
        if (!(await this.take(index, limited ? { ...options, startedAt, waitMs: patienceMs } : options)))
          return;
      } catch (error) {
        if (!limited || !(error instanceof LockUnavailableError)) throw error;
        // The wait that follows rides the outage out on the call's own options.
        this.busy = { index, outcome: new StillBusy() };
        return;
      }
    }
  }
}
