import type { Lock, StripedLock as PublicStripedLock } from '../api.js';
import { parse, schemas } from '../config.js';
import type { Applicant, Engine } from '../engine/engine.js';
import { Refusal, unavailable } from '../engine/failures.js';
import { waitLocally } from '../engine/local-wait.js';
import { type Terms, toTerms } from '../engine/terms.js';
import { KINDS, type Target } from '../kinds.js';
import type { Owner } from '../ownership/owner.js';
import { hashOf } from '../store/keys.js';
import { targetOf } from './queries.js';
import type { SingleHold } from './single-hold.js';
import { SingleLock } from './single-lock.js';

/**
 * A shared hold on the striped lock's own name, kept while this client uses any stripe. It makes a process with
 * another stripe count, whose keys fall elsewhere, or another kind of lock on that name meet a conflict.
 */
class Guard {
  private users = 0;
  private hold: SingleHold | undefined;
  private pending: Promise<unknown> | undefined;

  constructor(
    private readonly lock: SingleLock,
    private readonly onIdle: () => void,
  ) {}

  get stands(): boolean {
    return this.hold?.ended === false;
  }

  /** Returns what to wait for, unless the guard stands already. */
  enter(): Promise<unknown> | undefined {
    this.users++;
    if (this.stands) return undefined;
    const terms = toTerms(undefined, Infinity, this.lock.engine.watchdogMs);
    this.pending ??= this.lock.acquireAnew(terms, {}).then(
      (hold) => this.arrive(hold as SingleHold),
      (error: unknown) => {
        this.arrive(undefined);
        throw error;
      },
    );
    // Its callers may all leave before it fails.
    this.pending.catch(() => undefined);
    return this.pending;
  }

  leave(): void {
    if (--this.users > 0 || this.pending) return;
    this.onIdle();
    this.hold?.discard();
  }

  private arrive(hold: SingleHold | undefined): void {
    this.pending = undefined;
    this.hold = hold;
    this.users++;
    this.leave();
  }
}

const guards = new WeakMap<Engine, Map<string, Guard>>();

function guardOf(engine: Engine, target: Target): Guard {
  const known = guards.get(engine) ?? new Map<string, Guard>();
  const id = `${String(target.limit)} ${target.name}`;
  const guard = known.get(id) ?? new Guard(new SingleLock(engine, target, undefined), () => known.delete(id));
  guards.set(engine, known.set(id, guard));
  return guard;
}

class Stripe extends SingleLock {
  constructor(
    engine: Engine,
    name: string,
    owner: Owner | undefined,
    private readonly guardTarget: Target,
  ) {
    super(engine, targetOf(engine, name), owner);
  }

  override async acquireAnew(
    terms: Terms,
    applicant: Applicant,
    parent?: SingleHold,
    scoped?: boolean,
  ): Promise<SingleHold | Refusal> {
    const { engine, name } = this;
    const guard = guardOf(engine, this.guardTarget);
    const promise = guard.enter();
    let outcome: SingleHold | Refusal | undefined;
    try {
      outcome = await super.acquireAnew(terms, applicant, parent, scoped);
      if (!(outcome instanceof Refusal) && promise && !guard.stands) {
        const waited = await waitLocally(engine, { name, terms, promise });
        if (waited instanceof Refusal) throw unavailable(name, engine.store.silence(this.guardTarget));
      }
      if (outcome instanceof Refusal || outcome.ended) guard.leave();
      else outcome.grant.onVacated = () => guard.leave();
      return outcome;
    } catch (error) {
      if (!(outcome instanceof Refusal)) outcome?.discard();
      guard.leave();
      throw error;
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
