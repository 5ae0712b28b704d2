import type * as api from '../api.js';
import { parse, schemas } from '../config.js';
import { type Cancellable, unwatchSignal, watchSignal } from '../runtime/cancellation.js';
import type { Engine } from '../engine/engine.js';
import { Refusal } from '../engine/failures.js';
import { awaitRedis } from '../engine/local-wait.js';
import { toTerms } from '../engine/terms.js';
import { LockConflictError } from '../errors.js';
import { KINDS, type Target } from '../kinds.js';
import type { Owner } from '../ownership/owner.js';
import { hashOf } from '../store/keys.js';
import { acquireLease, acquireName } from './acquire.js';
import type { Call, Outcome, Services, Subject } from './call.js';
import { Hold } from './hold.js';
import { targetOf } from './inspect.js';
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
    private readonly engine: Engine,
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
    const { engine, target } = this;
    const hold = new Hold(
      engine,
      target,
      (this.#hold as Hold).lease,
      toTerms(engine, undefined, 0, engine.watchdogMs),
    );
    this.join();
    hold.onEnd(() => this.leave());
    return hold;
  }

  async #acquire(leaseMs: number): Promise<void> {
    const { engine, target } = this;
    try {
      const terms = toTerms(engine, undefined, Infinity, Math.max(engine.watchdogMs, leaseMs), () => true);
      this.#hold = (await acquireLease(engine, target, terms, {})) as Hold;
    } finally {
      this.#pending = undefined;
      this.leave();
    }
  }
}

/** The guards that one client is using. */
export class StripeGuards {
  readonly #guards = new Map<string, Guard>();

  join(engine: Engine, target: Target): Guard {
    const id = `${String(target.limit)} ${target.name}`;
    let guard = this.#guards.get(id);
    if (!guard) this.#guards.set(id, (guard = new Guard(engine, target, () => this.#guards.delete(id))));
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
    const { engine } = services;
    const { terms } = call;
    const guard = this.guards.join(engine, this.guardTarget);
    let outcome: Outcome | undefined;
    try {
      const first = guard.ensure(terms.leaseMs);
      outcome = await (first && !terms.once
        ? this.#acquireUnlessConflict(services, call, first)
        : acquireName(services, this.targets[0], call));
      if (outcome instanceof Refusal && !terms.once) return outcome;
      // The guard may not be there yet, or may have been lost during the wait.
      for (let promise; (promise = guard.ensure(terms.leaseMs));) {
        // An attempt from before the stripe's grant may give up on an outage that this call has outlasted.
        await awaitRedis(
          engine,
          guard.target,
          terms,
          promise === first ? promise.catch(() => undefined) : promise,
        );
      }
      if (outcome instanceof Refusal) return outcome;
      const share = guard.share();
      Hold.tie([outcome, share]);
      if (terms.leaseMs > engine.watchdogMs)
        await awaitRedis(engine, guard.target, terms, share.extend(terms.leaseMs));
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
    const { signal } = call.terms;
    signal?.throwIfAborted();
    const controller = new AbortController();
    const relay: Cancellable = { cancel: (reason) => controller.abort(reason) };
    guarding.catch((error: unknown) => error instanceof LockConflictError && relay.cancel(error));
    if (signal) watchSignal(signal, relay);
    try {
      return await acquireName(services, this.targets[0], {
        ...call,
        terms: { ...call.terms, signal: controller.signal },
      });
    } finally {
      if (signal) unwatchSignal(signal, relay);
    }
  }
}

export class StripedLock implements api.StripedLock {
  readonly #services: Services;
  readonly #guards: StripeGuards;
  readonly #owner: Owner<Hold> | undefined;
  readonly #guardTarget: Target;
  /** The same object for a stripe each time, so that `for(key).unlock()` finds what `for(key).lock()` took. */
  readonly #locks = new Map<number, Lock>();

  constructor(
    services: Services,
    guards: StripeGuards,
    readonly name: string,
    readonly stripes: number,
    owner: Owner<Hold> | undefined,
  ) {
    this.#services = services;
    this.#guards = guards;
    this.#owner = owner;
    this.#guardTarget = { ...targetOf(services.engine, name), kind: KINDS.striped, limit: stripes };
  }

  /** Stored format: stripe `i` is the lock named `<name>#<i>`. */
  for(key: string | number): api.Lock {
    const text =
      typeof key === 'string' ? key : String(parse(schemas.stripeKey, key, 'A stripe key', this.name));
    const index = hashOf(text) % this.stripes;
    let lock = this.#locks.get(index);
    if (!lock) {
      const stripe = new Stripe(
        targetOf(this.#services.engine, `${this.name}#${index}`),
        this.#guardTarget,
        this.#guards,
      );
      this.#locks.set(index, (lock = new Lock(this.#services, stripe, this.#owner)));
    }
    return lock;
  }
}
