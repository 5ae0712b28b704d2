import { inspect } from 'node:util';
import type { Lock, LockInfo, LockKind, LockOptions, UnfencedHold } from '../api.js';
import { checkFunction, parse, schemas } from '../config.js';
import { now } from '../engine/clock.js';
import type { Engine } from '../engine/engine.js';
import { Refusal } from '../engine/failures.js';
import { type Terms, toTerms } from '../engine/terms.js';
import { LockNotHeldError } from '../errors.js';
import { BareHolds } from '../ownership/bare-holds.js';
import { currentOwner } from '../ownership/scope.js';
import type { Owner } from '../ownership/owner.js';
import type { BaseHold } from './base-hold.js';
import { runUnder } from './run-under.js';
import { timeoutError, warnOfSelfWait } from './timeouts.js';

/** The methods that every lock has, on top of one way to acquire and one way to look at Redis. */
export abstract class BaseLock<H extends BaseHold & UnfencedHold> implements Lock<H> {
  private ownBare: BareHolds | undefined = undefined;

  constructor(
    readonly engine: Engine,
    readonly name: string,
    protected readonly explicitOwner: Owner | undefined,
  ) {}

  abstract readonly kind: LockKind | 'multi';
  /** Acquires with no events and no record for `unlock()`. It rejects, and never throws. */
  abstract acquire(terms: Terms, scoped: boolean): Promise<H | Refusal>;
  /** The caller's holds as its owner or an enclosing `withLock` shows them, oldest first; undefined with neither. */
  protected abstract holdsInScope(): BaseHold[] | undefined;
  /** Releases a hold that the explicit owner took in another process. Returns whether there was one. */
  abstract unlockElsewhere(): Promise<boolean>;
  /** How many holds the explicit owner has in other processes. */
  abstract countElsewhere(): Promise<number>;
  abstract isLocked(): Promise<boolean>;
  abstract remainTimeToLive(): Promise<number>;
  abstract inspect(): Promise<LockInfo>;
  abstract forceUnlock(): Promise<boolean>;

  // Not async: on Node 20 every promise costs more once AsyncLocalStorage is in use, and each await makes one.
  withLock<T>(fn: (hold: H) => T | PromiseLike<T>, options?: LockOptions): Promise<T> {
    return new Promise((resolve, reject: (error: unknown) => void) => {
      checkFunction(fn, 'The first argument of withLock', this.name);
      const terms = this.checkedTerms(options, Infinity);
      const { callbacks } = this.engine;
      const fail = (error: unknown): void => {
        reject(error);
        callbacks.end();
      };
      const enter = (outcome: H | Refusal): void => {
        try {
          this.accept(outcome, terms);
        } catch (error) {
          return fail(this.fail(error, terms));
        }
        if (outcome instanceof Refusal) return fail(this.timeoutError(outcome, terms));
        runUnder(outcome, fn, fail, (value) => {
          resolve(value);
          callbacks.end();
        });
      };
      callbacks.begin();
      this.acquire(terms, true).then(enter, (error: unknown) => fail(this.fail(error, terms)));
    });
  }

  lock(options?: LockOptions): Promise<H> {
    return this.take(options, Infinity) as Promise<H>;
  }

  tryLock(options?: LockOptions): Promise<H | null> {
    return this.take(options, 0);
  }

  async unlock(): Promise<void> {
    const inScope = this.holdsInScope()?.filter((hold) => !hold.members[0]?.scoped);
    const { owner, bare } = this;
    if (owner) {
      const newest = inScope?.at(-1);
      if (newest) return newest.unlock();
      if (owner.portable && (await this.unlockElsewhere())) return;
    } else {
      const held = bare.attribute(inScope ?? this.bareHolds(), true);
      if (held.length > 0) return bare.unlockOneOf(held);
    }
    const advice =
      'Use hold.unlock(), or lock and unlock inside one asOwner(); withLock() releases by itself.';
    throw new LockNotHeldError(
      `unlock() found no hold of this caller: it was never taken, or has ended. ${advice}`,
      { lockName: this.name },
    );
  }

  async isHeldByCurrentOwner(): Promise<boolean> {
    return (await this.getHoldCount()) > 0;
  }

  async getHoldCount(): Promise<number> {
    const holds = this.holdsInScope() ?? this.bare.attribute(this.bareHolds(), false).slice(0, 1);
    const members = holds.filter((hold) => hold.isHeld()).flatMap((hold) => hold.members);
    const byGrant = new Map(members.map((member) => [member.grant, member]));
    const [elsewhere] = await Promise.all([
      this.owner?.portable ? this.countElsewhere() : 0,
      ...[...byGrant.values()].map((member) => member.verify()),
    ]);
    return elsewhere + holds.filter((hold) => hold.isHeld()).length;
  }

  toJSON(): object {
    return { name: this.name, kind: this.kind };
  }

  [inspect.custom](): object {
    return this.toJSON();
  }

  protected get owner(): Owner | undefined {
    return this.explicitOwner ?? currentOwner(this.engine);
  }

  protected get bare(): BareHolds {
    return (this.ownBare ??= new BareHolds(this.name));
  }

  /** Makes this object and `other` one, as far as an ownerless `unlock()` is concerned. */
  shareBareHolds(other: BaseLock<H>): this {
    this.ownBare = other.bare;
    return this;
  }

  protected termsOf(options: LockOptions | undefined, waitMs: number): Terms {
    const checked =
      options === undefined ? undefined : parse(schemas.call, options, 'The options', this.name);
    return toTerms(checked, waitMs, this.engine.watchdogMs);
  }

  private bareHolds(): BaseHold[] {
    return this.bare.holds.filter((hold) => hold.kind === this.kind);
  }

  private async take(options: LockOptions | undefined, defaultWaitMs: number): Promise<H | null> {
    const terms = this.checkedTerms(options, defaultWaitMs);
    const ownerless = !this.owner;
    const suspect = ownerless && terms.waitMs > 0 ? this.ownBare?.holds[0] : undefined;
    const warning = suspect && warnOfSelfWait(suspect);
    let outcome: H | Refusal;
    try {
      outcome = this.accept(await this.acquire(terms, false), terms);
    } catch (error) {
      throw this.fail(error, terms);
    } finally {
      if (warning) this.engine.watchdog.clear(warning);
    }
    if (outcome instanceof Refusal) {
      if (defaultWaitMs > 0) throw this.timeoutError(outcome, terms);
      return null;
    }
    if (ownerless && !outcome.ended) this.bare.track(outcome);
    return outcome;
  }

  private checkedTerms(options: LockOptions | undefined, waitMs: number): Terms {
    try {
      return this.termsOf(options, waitMs);
    } catch (error) {
      this.noteFailure();
      throw error;
    }
  }

  private accept(outcome: H | Refusal, terms: Terms): H | Refusal {
    if (outcome instanceof Refusal) {
      this.noteFailure();
      this.engine.events.emit.timedOut?.(this.describe(terms));
    } else {
      // The process may have paused, or the client closed, between the grant and this continuation.
      outcome.assertHeld();
      outcome.announce(terms.startedAt);
    }
    return outcome;
  }

  private fail(error: unknown, terms: Terms): unknown {
    this.noteFailure();
    this.engine.events.emit.failed?.({ ...this.describe(terms), error });
    return error;
  }

  private noteFailure(): void {
    if (!this.owner) this.ownBare?.attemptFailed();
  }

  private describe({ label, startedAt }: Terms) {
    return { name: this.name, kind: this.kind, label, waitedMs: now() - startedAt };
  }

  private timeoutError(refusal: Refusal, terms: Terms): Error {
    return timeoutError(this.name, terms, refusal, (this.ownBare?.holds.length ?? 0) > 0);
  }
}
