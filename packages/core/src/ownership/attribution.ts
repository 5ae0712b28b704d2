// Which attempt an `unlock()` with no owner means: the one that its caller has received, or else the best guess.
import { Stack } from './async-stack.js';
import type { Attempt, LockIdentity } from './attempt.js';
import type { Held } from './held.js';
import type { OpenAttempts } from './open-attempts.js';
import { earlyAttempts, isOwnRun, type Run, runsHere } from './outcomes.js';
import type { Owner } from './owner.js';
import type { Receipt } from './received.js';

/** Which attempts an `unlock()` or a query may be about. */
export interface Attribution<H extends Held> {
  /** Attempts whose holds stand, and may be the caller's. */
  readonly held: readonly Attempt<H>[];
  /** A failed or lost attempt that may be the caller's. */
  readonly ended?: Attempt<H>;
  /** Nothing links the caller to `held` but the lock object that it uses. */
  readonly isByObject?: boolean;
  /** The caller may also be one that holds nothing, so the holder must be told before its hold is released. */
  readonly isDoubtful?: boolean;
  /** The `asOwner` for which the caller took a hold that has ended. */
  readonly owner?: Owner<H>;
}

interface Found<H extends Held> extends Receipt<H> {
  readonly run: Run<H>;
}

/** The newest attempt on `lock` whose outcome the running code has, and the newest that is open. */
export function findReceived<H extends Held>(lock: LockIdentity): { last?: Found<H>; open?: Found<H> } {
  let last: Found<H> | undefined;
  for (const run of runsHere<H>()) {
    // A function that was refused leaves its hold open. Its caller's unlock is for the caller's own.
    let refused: Found<H> | undefined;
    for (const receipt of run.received.on(lock, run.until)) {
      const found = { ...receipt, run };
      last ??= found;
      if (!found.attempt.isOpen) continue;
      if (!found.attempt.wasRefused) return { last, open: found };
      refused ??= found;
    }
    if (refused) return { last, open: refused };
  }
  return { last };
}

/** One `unlock()` or query, at the moment when it is called. */
export class Unlocker<H extends Held> {
  #stack: Stack | undefined = undefined;

  constructor(
    private readonly lock: LockIdentity,
    /** The attempts on the lock that its async context has, newest first. They may be a sibling's. */
    private readonly begun: readonly Attempt<H>[],
    private readonly attempts: OpenAttempts<H>,
  ) {}

  attribute(): Attribution<H> {
    const { last, open } = findReceived<H>(this.lock);
    const found = open ? this.#received(open) : this.#withNothingOpen(last?.attempt);
    const isOwners = last?.attempt.owner && !last.attempt.isHeld && this.isAwaiterOf(last);
    return isOwners ? { ...found, owner: last.attempt.owner } : found;
  }

  /** Whether the caller is the run that received it, or is awaited by that run. */
  isAwaiterOf({ attempt, run }: Found<H>): boolean {
    return isOwnRun(run) || this.#follows(attempt);
  }

  #follows(attempt: Attempt<H>): boolean {
    return attempt.leadsTo((this.#stack ??= new Stack()));
  }

  #received(open: Found<H>): Attribution<H> {
    const { attempt, run, isRetry } = open;
    const own = withinRun(open, this.lock);
    // No task is started to unlock for a failure, so one that has inherited it may mean any hold of that run.
    const speaksForRun =
      this.isAwaiterOf(open) || own.held.some((each) => !attempt.hold || this.#follows(each));
    // After a failure, a queue or a callback may have kept the outcome of a retry from the caller.
    if (attempt.isRetried && !attempt.hold && own.held.length === 0) {
      const guess = this.#guess(attempt.serial);
      return guess.held.length > 0 || guess.ended ? guess : own;
    }
    // A task that a run has started takes over the attempt that the run had then. So does the next task of a queue.
    if (!speaksForRun) return this.#guess(attempt.serial, attempt);
    // A holder that resolves some other caller's promise looks like a helper that returns. The stack tells them apart.
    const mayBeStranger = !run.received.isDirect && (isRetry || attempt.lock.object !== this.lock.object);
    return { ...own, isDoubtful: mayBeStranger && attempt.wasAwaited && !this.#follows(attempt) };
  }

  /** A run that has unlocked its hold has nothing more to unlock, unless a callback of its own has locked since. */
  #withNothingOpen(last: Attempt<H> | undefined): Attribution<H> {
    if (!last?.isUnlocked || last.isRetried) return this.#guess(0);
    const isLeft = (each: Attempt<H>): boolean =>
      last.isInherited && each.isHeld && !each.isTraced && !this.#follows(each);
    return { ...this.#byObject(isLeft), isDoubtful: true };
  }

  /** Looks among the attempts that began after the serial `since`. */
  #guess(since: number, inherited?: Attempt<H>): Attribution<H> {
    // Had this very run awaited an attempt that is traced, it would have received it.
    const mayBeOwn = (each: Attempt<H>): boolean =>
      each.isOpen && each.serial > since && !(each.isTraced && this.#follows(each));
    const guess =
      this.#byStack() ?? this.#byContext(this.begun.filter(mayBeOwn), inherited) ?? this.#byObject(mayBeOwn);
    // If the caller's function took that hold, it may have been in another run.
    const [only, more] = guess.held;
    return only && !more && this.#follows(only) ? { ...guess, isDoubtful: true } : guess;
  }

  /** For a caller that was awaiting a helper before the tracing began. Only the stack shows what it awaited. */
  #byStack(): Attribution<H> | undefined {
    const all = earlyAttempts<H>().filter(
      (each) => !each.isUnlocked && each.isOn(this.lock) && this.#follows(each),
    );
    const held = all.filter((each) => each.isHeld);
    // A refusal does not use a failure up, since the caller that was refused may have been the holder.
    const ended = all.find((each) => !each.isHeld && (each.isOpen || held.length > 0));
    return held.length > 0 || ended ? { held, ended } : undefined;
  }

  /** For a caller that did not await its attempt: a callback, or a task that the run which locked has started. */
  #byContext(begun: readonly Attempt<H>[], inherited: Attempt<H> | undefined): Attribution<H> | undefined {
    const { object } = this.lock;
    const own = begun
      .concat(inherited ?? [])
      .find((each) => !each.isHeld || each.lock.object === object || !each.wasAwaited);
    if (!own) return undefined;
    const mayBeOvertaken = own !== inherited && own.isInherited;
    if (own.isHeld) return { held: [own], isDoubtful: mayBeOvertaken && this.attempts.wasContended(object) };
    // If a later attempt followed its failure, that may be a loop which retries from a timer.
    return own.hold || !mayBeOvertaken ? { held: [], ended: own } : undefined;
  }

  /** For a caller that has no attempt of its own: a callback, or a function other than the one that locked. */
  #byObject(mayBeOwn: (attempt: Attempt<H>) => boolean): Attribution<H> {
    const { lock, attempts } = this;
    const mayBeMeant = (each: Attempt<H>): boolean =>
      each.lock.object === lock.object && each.isOn(lock) && !each.owner && mayBeOwn(each);
    const held = attempts.held(lock).filter(mayBeMeant);
    // A failure puts only the holds of its own time in doubt: most callers that fail never call `unlock()`.
    const ended = attempts.ended(lock, held[0]?.serial ?? 0).find(mayBeMeant);
    const isDoubtful = attempts.wasContended(lock.object) || this.begun.some((each) => each.isPending);
    return { held, ended, isByObject: true, isDoubtful };
  }
}

/** A run unlocks its newest attempt. If it has both a hold and an attempt that ended since, it may mean either. */
function withinRun<H extends Held>({ attempt, run }: Found<H>, lock: LockIdentity): Attribution<H> {
  const receipts = run.received.on(lock, run.until);
  if (!attempt.isHeld)
    return {
      held: [...receipts].flatMap((each) => (each.attempt.isHeld ? each.attempt : [])),
      ended: attempt,
    };
  for (const { attempt: before, at } of receipts) {
    if (before === attempt || !before.isOpen || before.wasRefused) continue;
    return { held: [attempt], ended: !before.isHeld && at > attempt.serial ? before : undefined };
  }
  return { held: [attempt] };
}
