import { Stack } from './async-stack.js';
import { type Attempt, keyOf, type LockIdentity, nextSerial } from './attempt.js';
import type { Held } from './held.js';
import { earlyAttempts, isOwnRun, type Run, runsHere } from './outcomes.js';
import type { Owner } from './owner.js';
import type { Receipt } from './received.js';

/** The most failed or lost attempts that a client keeps. */
const MAX_ENDED = 1024;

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

/** The attempts on one key whose `unlock()` may still come. */
interface Open<H extends Held> {
  readonly active: Set<Attempt<H>>;
  /** Failed or lost, each with the serial of that moment. */
  readonly ended: Map<Attempt<H>, number>;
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

/** One client's attempts, and which of them an `unlock()` means. */
export class OpenAttempts<H extends Held> {
  readonly #byKey = new Map<string, Open<H>>();
  readonly #ended = new Set<Attempt<H>>();
  /** The lock objects through which an attempt has ever failed or been lost. */
  readonly #contended = new WeakSet<object>();

  add(attempt: Attempt<H>): void {
    const key = keyOf(attempt.lock);
    const open = this.#byKey.get(key) ?? { active: new Set(), ended: new Map() };
    this.#byKey.set(key, open);
    open.active.add(attempt);
  }

  settled(attempt: Attempt<H>): void {
    const open = this.#byKey.get(keyOf(attempt.lock)) as Open<H>;
    const { hold } = attempt;
    if (!hold) return this.#end(open, attempt, true);
    hold.onFinish(() => this.#end(open, attempt, !hold.unlocked && !attempt.owner));
  }

  /** `begun` are the attempts on the lock that the caller's async context has, newest first. They may be a sibling's. */
  attribute(lock: LockIdentity, begun: readonly Attempt<H>[]): Attribution<H> {
    let stack: Stack | undefined;
    const here = (): Stack => (stack ??= new Stack());
    const isAwaiter = ({ attempt, run }: Found<H>): boolean => isOwnRun(run) || attempt.leadsTo(here());
    const { last, open } = findReceived<H>(lock);
    const owner =
      last?.attempt.owner && !last.attempt.isHeld && isAwaiter(last) ? last.attempt.owner : undefined;
    // A run that has unlocked its hold has nothing more to unlock, unless a callback of its own has locked since.
    if (!open && last?.attempt.isUnlocked && !last.attempt.isRetried) {
      const isLeft = (each: Attempt<H>): boolean =>
        last.attempt.isInherited && each.isHeld && !each.isTraced && !each.leadsTo(here());
      return { ...this.#byObject(lock, begun, isLeft), isDoubtful: true, owner };
    }
    const inRun = open && withinRun(open, lock);
    // No task is started to unlock for a failure, so one that has inherited it may mean any hold of that run.
    const speaksForRun =
      open && (isAwaiter(open) || inRun?.held.some((each) => !open.attempt.hold || each.leadsTo(here())));
    const own = speaksForRun ? inRun : undefined;
    // After a failure, a queue or a callback may have kept the outcome of a retry from the caller.
    const mayHaveRetried = open?.attempt.isRetried && !open.attempt.hold && !own?.held.length;
    if (open && own && !mayHaveRetried) {
      // A holder that resolves some other caller's promise looks like a helper that returns. The stack tells them apart.
      const { attempt, run, isRetry } = open;
      const matters = attempt.lock.object !== lock.object || isRetry;
      const isDoubtful = matters && !run.received.isDirect && attempt.wasAwaited && !attempt.leadsTo(here());
      return { ...own, isDoubtful, owner };
    }

    // Had this very run awaited an attempt that is traced, it would have received it.
    const mayBeOwn = (each: Attempt<H>): boolean =>
      each.isOpen && each.serial > (open?.attempt.serial ?? 0) && !(each.isTraced && each.leadsTo(here()));
    // A task that a run has started takes over the attempt that the run had then. So does the next task of a queue.
    const inherited = open && !mayHaveRetried ? [open.attempt] : [];
    const guess =
      this.#byStack(lock, here) ??
      this.#byContext(lock, [...begun.filter(mayBeOwn), ...inherited], inherited[0]) ??
      this.#byObject(lock, begun, mayBeOwn);
    if (own && guess.held.length === 0 && !guess.ended) return { ...own, owner };
    // The caller's function took that hold, in this run or another.
    const [only, more] = guess.held;
    return { ...guess, isDoubtful: guess.isDoubtful === true || (!more && only?.leadsTo(here())), owner };
  }

  /** For a caller that did not await its attempt: a callback, or a task that the run which locked has started. */
  #byContext(
    { object }: LockIdentity,
    candidates: readonly Attempt<H>[],
    inherited: Attempt<H> | undefined,
  ): Attribution<H> | undefined {
    const own = candidates.find((each) => !each.isHeld || each.lock.object === object || !each.wasAwaited);
    if (!own) return undefined;
    const mayBeOvertaken = own !== inherited && own.isInherited;
    if (own.isHeld) return { held: [own], isDoubtful: mayBeOvertaken && this.#contended.has(object) };
    // If a later attempt followed its failure, that may be a loop which retries from a timer.
    return own.hold || !mayBeOvertaken ? { held: [], ended: own } : undefined;
  }

  /** For a caller that was awaiting a helper before the tracing began. Only the stack shows what it awaited. */
  #byStack(lock: LockIdentity, here: () => Stack): Attribution<H> | undefined {
    const all = earlyAttempts<H>().filter(
      (each) => !each.isUnlocked && each.isOn(lock) && each.leadsTo(here()),
    );
    const held = all.filter((each) => each.isHeld);
    // A refusal does not use a failure up, since the caller that was refused may have been the holder.
    const ended = all.find((each) => !each.isHeld && (each.isOpen || held.length > 0));
    return held.length > 0 || ended ? { held, ended } : undefined;
  }

  /** For a caller that has no attempt of its own: a callback, or a function other than the one that locked. */
  #byObject(
    lock: LockIdentity,
    begun: readonly Attempt<H>[],
    mayBeOwn: (attempt: Attempt<H>) => boolean,
  ): Attribution<H> {
    const open = this.#byKey.get(keyOf(lock));
    const mayBeMeant = (each: Attempt<H>): boolean =>
      each.lock.object === lock.object && each.isOn(lock) && !each.owner && mayBeOwn(each);
    const held = [...(open?.active ?? [])].filter((each) => each.isHeld && mayBeMeant(each));
    // A failure puts only the holds of its own time in doubt: most callers that fail never call `unlock()`.
    const [ended] =
      [...(open?.ended ?? [])].find(
        ([each, endedAt]) => (each.hold ?? endedAt > (held[0]?.serial ?? 0)) && mayBeMeant(each),
      ) ?? [];
    const isDoubtful = this.#contended.has(lock.object) || begun.some((each) => each.isPending);
    return { held, ended, isByObject: true, isDoubtful };
  }

  #end(open: Open<H>, attempt: Attempt<H>, mayUnlock: boolean): void {
    open.active.delete(attempt);
    if (mayUnlock) this.#contended.add(attempt.lock.object);
    // The end of a hold that a refusal left to run out must not cause the next refusal.
    if (mayUnlock && !attempt.wasRefused) {
      open.ended.set(attempt, nextSerial());
      this.#ended.add(attempt);
    }
    const [oldest] = this.#ended.size > MAX_ENDED ? this.#ended : [];
    if (oldest) this.#forget(this.#byKey.get(keyOf(oldest.lock)) as Open<H>, oldest);
    if (open.active.size > 0) return;
    for (const each of open.ended.keys()) if (!each.hold || !each.isOpen) this.#forget(open, each);
    if (open.ended.size === 0) this.#byKey.delete(keyOf(attempt.lock));
  }

  #forget(open: Open<H>, attempt: Attempt<H>): void {
    open.ended.delete(attempt);
    this.#ended.delete(attempt);
    if (open.active.size + open.ended.size === 0) this.#byKey.delete(keyOf(attempt.lock));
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
