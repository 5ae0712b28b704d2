import type { Lock, StripedLock as PublicStripedLock } from '../api.js';
import { parse, schemas } from '../config.js';
import type { Applicant, Engine } from '../engine/engine.js';
import { Refusal } from '../engine/failures.js';
import { awaitRedis } from '../engine/local-wait.js';
import type { Terms } from '../engine/terms.js';
import { LockConflictError } from '../errors.js';
import { KINDS, type Target } from '../kinds.js';
import type { Owner } from '../ownership/owner.js';
import { hashOf } from '../store/keys.js';
import { targetOf } from './queries.js';
import { SingleHold } from './single-hold.js';
import { SingleLock } from './single-lock.js';
import { StripeGuard } from './stripe-guard.js';

class Stripe extends SingleLock {
  constructor(
    engine: Engine,
    name: string,
    owner: Owner | undefined,
    private readonly guardTarget: Target,
  ) {
    super(engine, targetOf(engine, name), owner);
  }

  /** The guard and the stripe are asked for together, so that they share a round trip. */
  override async acquireAnew(
    terms: Terms,
    applicant: Applicant,
    parent?: SingleHold,
    scoped?: boolean,
  ): Promise<SingleHold | Refusal> {
    const { engine } = this;
    const guard = StripeGuard.enter(engine, this.guardTarget);
    let outcome: SingleHold | Refusal | undefined;
    try {
      const raising = guard.raise(terms.leaseMs);
      outcome = await super.acquireAnew(terms, applicant, parent, scoped, (waiter) => {
        raising?.catch((error: unknown) => error instanceof LockConflictError && waiter.cancel(error));
      });
      if (outcome instanceof Refusal && !terms.once) return outcome;
      // The guard may not be there yet, or may have been lost during the wait.
      for (let promise; (promise = guard.raise(terms.leaseMs));) {
        // An attempt from before the stripe's grant may give up on an outage that this call has outlasted.
        await awaitRedis(
          engine,
          this.guardTarget,
          terms,
          promise === raising ? promise.catch(() => undefined) : promise,
        );
      }
      if (terms.leaseMs > engine.watchdogMs)
        await awaitRedis(engine, this.guardTarget, terms, guard.extend(terms.leaseMs));
      return outcome;
    } catch (error) {
      if (!(outcome instanceof Refusal)) outcome?.discard();
      throw error;
    } finally {
      if (outcome instanceof SingleHold && !outcome.ended) guard.protect(outcome.grant);
      else guard.leave();
    }
  }
}

export class StripedLock implements PublicStripedLock {
  readonly #engine: Engine;
  readonly #owner: Owner | undefined;
  readonly #guardTarget: Target;
  /** The same object for a stripe each time, so that `for(key).unlock()` finds what `for(key).lock()` took. */
  readonly #locks = new Map<number, Stripe>();

  constructor(
    engine: Engine,
    readonly name: string,
    readonly stripes: number,
    owner: Owner | undefined,
  ) {
    this.#engine = engine;
    this.#owner = owner;
    this.#guardTarget = { ...targetOf(engine, name), kind: KINDS.striped, limit: stripes };
  }

  /** Stored format: stripe `i` is the lock named `<name>#<i>`. */
  for(key: string | number): Lock {
    const text =
      typeof key === 'string' ? key : String(parse(schemas.stripeKey, key, 'A stripe key', this.name));
    const index = hashOf(text) % this.stripes;
    let lock = this.#locks.get(index);
    if (!lock)
      this.#locks.set(
        index,
        (lock = new Stripe(this.#engine, `${this.name}#${index}`, this.#owner, this.#guardTarget)),
      );
    return lock;
  }
}
