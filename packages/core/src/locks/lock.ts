import { inspect } from 'node:util';
import type * as api from '../api.js';
import { StillBusy } from '../leases/failures.js';
import type { CallOptions } from '../leases/call-options.js';
import { LockNotHeldError } from '../errors.js';
import type { Target } from '../kinds.js';
import type { Attempt } from '../ownership/attempt.js';
import type { Caller } from '../ownership/caller.js';
import type { Attribution } from '../ownership/attribution.js';
import type { Owner } from '../ownership/owner.js';
import type { Services, Subject } from './call.js';
import { leaveToJob } from './left-to-job.js';
import { present } from './handle.js';
import type { Hold } from './hold.js';
import type { Inspector } from './inspect.js';
import { acquire, assertUsable, reportBusy, reportFailure, runLocked, callOptionsOf } from './run.js';
import { SECOND_LOCK, timeoutError, warnOfSecondLock } from './self-wait.js';
import { UnlockGuard } from './unlock-guard.js';

/** A lock of any kind: its documented methods, and no way to anything else. */
export class Lock<H extends api.UnfencedHold = api.Hold> implements api.Lock<H> {
  readonly name: string;
  readonly #services: Services;
  readonly #inspector: Inspector;
  readonly #subject: Subject;
  readonly #owner: Owner<Hold> | undefined;
  #guard: UnlockGuard | undefined;

  constructor(
    services: Services,
    inspector: Inspector,
    subject: Subject,
    owner: Owner<Hold> | undefined,
    guard?: UnlockGuard,
  ) {
    this.name = subject.name;
    this.#services = services;
    this.#inspector = inspector;
    this.#subject = subject;
    this.#owner = owner;
    this.#guard = guard;
  }

  withLock<T>(fn: (hold: H) => T | PromiseLike<T>, given?: api.LockOptions): Promise<T> {
    return runLocked(this.#services, this.#subject, this.#owner, present, fn as (hold: unknown) => T, given);
  }

  lock(given?: api.LockOptions): Promise<H> {
    return this.#attempt(given, Infinity) as Promise<H>;
  }

  tryLock(given?: api.LockOptions): Promise<H | null> {
    return this.#attempt(given, 0);
  }

  async unlock(): Promise<void> {
    const { ownership } = this.#services;
    const { targets } = this.#subject;
    const own = this.#attribute();
    const identified = ownership.identify(targets, this.#owner);
    const caller = withOwnerOf(own, identified instanceof Promise ? await identified : identified);
    const { manual, scoped } = this.#holdsOf(caller);
    const meant = own && isMeant(own, caller, scoped) ? own : undefined;
    // An owner's holds count down, whoever took them. One that the caller may have taken goes first.
    const owned =
      caller.owner &&
      (meant?.held.length
        ? meant.held.find(({ hold }) => hold && manual.includes(hold))?.hold
        : manual.at(-1));
    const isCertain = meant?.held.length === 1 && !meant.ended;
    const chosen =
      meant && (isCertain || !owned) ? this.#unlockGuard.choose(this.name, meant) : (owned ?? manual.at(-1));
    const hold = chosen instanceof Promise ? await chosen : chosen;
    if (hold && !hold.unlocked) return hold.unlock();
    if (this.#owner && (await this.#inspector.unlockElsewhere(targets, this.#owner.id))) return;
    throw new LockNotHeldError(
      "unlock() found no hold of this caller: it made no attempt or a failed one, or the hold has ended or is somebody else's. " +
        'Use hold.unlock(), or lock and unlock inside one asOwner(); withLock() releases by itself.',
      { lockName: this.name },
    );
  }

  async isHeldByCurrentOwner(): Promise<boolean> {
    return (await this.getHoldCount()) > 0;
  }

  async getHoldCount(): Promise<number> {
    const { ownership } = this.#services;
    const { targets } = this.#subject;
    const own = this.#attribute();
    const caller = withOwnerOf(own, await ownership.identify(targets, this.#owner));
    const { manual, scoped } = this.#holdsOf(caller);
    // Where it may be somebody else's, it counts all the same: the unlock() that a guard leads to is what refuses.
    const attempts = own && isMeant(own, caller, scoped) ? own.held : [];
    // Of several that may be the caller's, any may be unlocked while Redis is asked. One that is left then counts.
    const holds = (): Hold[] => {
      const attempted = attempts.find(({ isHeld }) => isHeld)?.hold?.current ?? [];
      return [...new Set([...manual, ...scoped].concat(attempted))].filter((hold) => hold.isHeld());
    };
    const byLease = new Map(
      holds()
        .flatMap((hold) => hold.members)
        .map((hold) => [hold.lease, hold]),
    );
    const [elsewhere] = await Promise.all([
      this.#owner ? this.#inspector.countElsewhere(targets, this.#owner.id) : 0,
      ...[...byLease.values()].map((hold) => hold.verify()),
    ]);
    return elsewhere + holds().length;
  }

  async isLocked(): Promise<boolean> {
    return (await this.remainTimeToLive()) !== -2;
  }

  remainTimeToLive(): Promise<number> {
    return this.#inspector.remainingMs(this.#subject.targets);
  }

  inspect(): Promise<api.LockInfo> {
    return this.#inspector.inspectAll(this.name, this.#subject.targets);
  }

  async forceUnlock(): Promise<boolean> {
    const forced = this.#subject.targets.map((target) => this.#inspector.forceUnlock(target));
    return (await Promise.all(forced)).includes(true);
  }

  toJSON(): object {
    return { name: this.name, kind: this.#subject.kind };
  }

  [inspect.custom](): object {
    return this.toJSON();
  }

  get #kind(): Target['kind'] {
    return (this.#subject.targets[0] as Target).kind;
  }

  #attempt(given: api.LockOptions | undefined, defaultWaitMs: number): Promise<H | null> {
    const take = (attempt?: Attempt<Hold>): Promise<H | null> => this.#take(given, defaultWaitMs, attempt);
    return this.#owner
      ? take()
      : this.#services.ownership.attempt(this.#subject.targets, this.#unlockGuard, take);
  }

  /** The attempt is settled here, where the functions that await this one are on the async stack. */
  async #take(
    given: api.LockOptions | undefined,
    defaultWaitMs: number,
    attempt: Attempt<Hold> | undefined,
  ): Promise<H | null> {
    const services = this.#services;
    const subject = this.#subject;
    let options: CallOptions | undefined;
    let hold: Hold | undefined;
    let busy: StillBusy;
    try {
      options = callOptionsOf(services, subject, given, defaultWaitMs);
      const caller = services.ownership.identify(subject.targets, this.#owner);
      const ownHold = this.#kind.shared ? undefined : attempt && services.ownership.holdBefore(attempt);
      const warning = !options.once && ownHold && warnOfSecondLock(services, this.name, ownHold);
      const acquiring = acquire(services, subject, options, true, caller);
      const outcome = await (warning
        ? acquiring.finally(() => services.scheduler.clear(warning))
        : acquiring);
      if (!(outcome instanceof StillBusy)) {
        assertUsable(services, subject, outcome, options);
        hold = outcome;
        if (!attempt && !options.renews) leaveToJob(services.scheduler, hold);
        return present(services, subject, hold, options, this.#guard) as api.UnfencedHold as H;
      }
      busy = ownHold?.isHeld() ? outcome.withAdvice(SECOND_LOCK) : outcome;
    } catch (error) {
      throw options ? reportFailure(services, subject, options, error) : error;
    } finally {
      if (attempt) services.ownership.settleAttempt(attempt, hold);
    }
    reportBusy(services, subject, options);
    if (defaultWaitMs > 0) throw timeoutError(this.name, options, busy);
    return null;
  }

  #attribute(): Attribution<Hold> | undefined {
    return this.#owner
      ? undefined
      : this.#services.ownership.attribute(this.#subject.targets, this.#unlockGuard);
  }

  get #unlockGuard(): UnlockGuard {
    return (this.#guard ??= new UnlockGuard(this.#services.ownership));
  }

  /** A multi-lock's hold is not a hold of the locks on its names, except to the code inside its callback. */
  #holdsOf(caller: Caller<Hold>): { manual: Hold[]; scoped: Hold[] } {
    const { targets, kind } = this.#subject;
    const { manual, scoped } = this.#services.ownership.holdsOf(caller, targets[0] as Target);
    const isOfThisLock = (hold: Hold): boolean => {
      const names = hold.members.filter((member) => !member.isGuard);
      return (
        names.length === targets.length &&
        names.every(({ target }, index) => target.key === targets[index]?.key)
      );
    };
    return {
      manual: manual.filter(isOfThisLock),
      scoped: kind === 'multi' ? scoped.filter(isOfThisLock) : scoped,
    };
  }
}

/** Inside an `asOwner` or a `withLock` on the lock, a hold that merely shares the lock object is not the caller's. */
function isMeant({ isByObject }: Attribution<Hold>, caller: Caller<Hold>, scoped: readonly Hold[]): boolean {
  return !isByObject || (!caller.owner && scoped.length === 0);
}

/** A branch that locked as an owner unlocks as that owner, even if the `asOwner` has stopped awaiting it. */
function withOwnerOf(own: Attribution<Hold> | undefined, caller: Caller<Hold>): Caller<Hold> {
  return own?.owner && !caller.owner ? { ...caller, owner: own.owner } : caller;
}
