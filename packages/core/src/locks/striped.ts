import type * as api from '../api.js';
import { parse, schemas } from '../config.js';
import { LinkedController } from '../runtime/cancellation.js';
import type { Leases } from '../leases/leases.js';
import { StillBusy } from '../leases/failures.js';
import { LockConflictError } from '../errors.js';
import { KINDS, type Target } from '../kinds.js';
import type { Owner } from '../ownership/owner.js';
import { hashOf } from '../store/keys.js';
import { acquireLease, acquireName, shareOf } from './acquire.js';
import type { Call, Outcome, Services, Subject } from './call.js';
import { Hold } from './hold.js';
import type { Inspector } from './inspect.js';
import { Lock } from './lock.js';

/**
 * A shared hold on the striped lock's own name, kept while this client uses any stripe. It makes a process with
 * another stripe count, whose keys fall elsewhere, or another kind of lock on that name meet a conflict.
 */
class Guard {
  #users = 0;
  #hold: Hold | undefined;
  #pending: Promise<void> | undefined;

  constructor(
    private readonly leases: Leases,
    readonly target: Target,
    private readonly onIdle: () => void,
  ) {}

  /** The caller must `leave`. */
  join(): this {
    this.#users++;
    return this;
  }

  leave(): void {
    if (--this.#users > 0) return;
    this.onIdle();
    this.#hold?.discard();
  }

  /** Acquires the shared hold, for at least `leaseMs`, if this client lacks it. Returns what to wait for, if anything. */
  ensure(leaseMs: number): Promise<void> | undefined {
    if (this.#hold?.ended === false) return undefined;
    if (!this.#pending) {
      this.#pending = this.join().#acquire(leaseMs);
      // Its callers may all leave before it fails.
      this.#pending.catch(() => undefined);
    }
    return this.#pending;
  }

  /** One stripe's own hold on the guard's lease, after `ensure`. */
  share(): Hold {
    const hold = shareOf(this.leases, this.#hold as Hold);
    this.join();
    hold.onEnd(() => this.leave());
    return hold;
  }

  async #acquire(leaseMs: number): Promise<void> {
    const { leases, target } = this;
    try {
      const options = {
        ...leases.options(undefined, Infinity, () => true),
        leaseMs: Math.max(leases.watchdogMs, leaseMs),
      };
      this.#hold = (await acquireLease(leases, target, options, {})) as Hold;
    } finally {
      this.#pending = undefined;
      this.leave();
    }
  }
}

/** The guards that one client is using. */
export class StripeGuards {
  readonly #guards = new Map<string, Guard>();

  join(leases: Leases, target: Target): Guard {
    const id = `${String(target.limit)} ${target.name}`;
    let guard = this.#guards.get(id);
    if (!guard) this.#guards.set(id, (guard = new Guard(leases, target, () => this.#guards.delete(id))));
    return guard.join();
  }
}

/** A plain lock whose holds are tied to one on the guard. */
class Stripe implements Subject {
  readonly name: string;
  readonly kind = 'lock';
  readonly targets: readonly [Target];

  constructor(
    target: Target,
    private readonly guardTarget: Target,
    private readonly guards: StripeGuards,
  ) {
    this.name = target.name;
    this.targets = [target];
  }

  /** The guard and the stripe are asked for together, so that they share a round trip. */
  async acquire(services: Services, call: Call): Promise<Outcome> {
    const { leases } = services;
    const { options } = call;
    const guard = this.guards.join(leases, this.guardTarget);
    let outcome: Outcome | undefined;
    try {
      const first = guard.ensure(options.leaseMs);
      outcome = await (first && !options.once
        ? this.#acquireUnlessConflict(services, call, first)
        : acquireName(services, this.targets[0], call));
      if (outcome instanceof StillBusy && !options.once) return outcome;
      // The guard may not be there yet, or may have been lost during the wait.
      for (let promise; (promise = guard.ensure(options.leaseMs));) {
        // An attempt from before the stripe's grant may give up on an outage that this call has outlasted.
        await leases.awaitRedis(
          guard.target,
          options,
          promise === first ? promise.catch(() => undefined) : promise,
        );
      }
      if (outcome instanceof StillBusy) return outcome;
      const share = guard.share();
      Hold.tie([outcome, share]);
      if (options.leaseMs > leases.watchdogMs)
        await leases.awaitRedis(guard.target, options, share.extend(options.leaseMs));
      return outcome;
    } catch (error) {
      if (outcome instanceof Hold) outcome.discard();
      throw error;
    } finally {
      guard.leave();
    }
  }

  /** A conflict on the guard ends the wait for a busy stripe. */
  async #acquireUnlessConflict(services: Services, call: Call, guarding: Promise<void>): Promise<Outcome> {
    const controller = new LinkedController(call.options.signal);
    guarding.catch((error: unknown) => error instanceof LockConflictError && controller.abort(error));
    try {
      return await acquireName(services, this.targets[0], {
        ...call,
        options: { ...call.options, signal: controller.signal },
      });
    } finally {
      controller.unlink();
    }
  }
}

export class StripedLock implements api.StripedLock {
  readonly #services: Services;
  readonly #inspector: Inspector;
  readonly #guards: StripeGuards;
  readonly #owner: Owner<Hold> | undefined;
  readonly #guardTarget: Target;
  /** The same object for a stripe each time, so that `for(key).unlock()` finds what `for(key).lock()` took. */
  readonly #locks = new Map<number, Lock>();

  constructor(
    services: Services,
    inspector: Inspector,
    guards: StripeGuards,
    readonly name: string,
    readonly stripes: number,
    owner: Owner<Hold> | undefined,
  ) {
    this.#services = services;
    this.#inspector = inspector;
    this.#guards = guards;
    this.#owner = owner;
    this.#guardTarget = { ...inspector.targetOf(name), kind: KINDS.striped, limit: stripes };
  }

  /** Stored format: stripe `i` is the lock named `<name>#<i>`. */
  for(key: string | number): api.Lock {
    const text =
      typeof key === 'string' ? key : String(parse(schemas.stripeKey, key, 'A stripe key', this.name));
    const index = hashOf(text) % this.stripes;
    let lock = this.#locks.get(index);
    if (!lock) {
      const stripe = new Stripe(
        this.#inspector.targetOf(`${this.name}#${index}`),
        this.#guardTarget,
        this.#guards,
      );
      this.#locks.set(index, (lock = new Lock(this.#services, this.#inspector, stripe, this.#owner)));
    }
    return lock;
  }
}
