import type { Clock } from '../runtime/clock.js';
import type { Target } from '../kinds.js';
import { Stack } from './async-stack.js';
import type { Attempt, LockIdentity } from './attempt.js';
import type { Held } from './held.js';
import type { Owner } from './owner.js';

/** The most failed attempts that are kept for one lock, and lost ones for all. */
const MAX_ENDED = 1024;
/** A failure this shortly before a grant may have its `unlock()` after it. */
const LATE_UNLOCK_MS = 100;
/** An `unlock()` this soon after a failure comes from that caller's `finally`. */
const SAME_TURN_MS = 5;

/** Which attempts an `unlock()` or a query may be about. */
export interface Attribution<H extends Held> {
  /** What shows it: the caller's own context and stack, its stack alone, or only the lock object that it uses. */
  readonly by: 'context' | 'stack' | 'object';
  /** Attempts whose holds stand, and may be the caller's. */
  readonly held: readonly Attempt<H>[];
  /** A failed or lost attempt that may be the caller's. */
  readonly ended?: Attempt<H>;
  /** `held` were taken through other lock objects, and nothing proves that the caller made any attempt at all. */
  readonly unproven?: boolean;
  /** The caller may also be one that failed or lost its hold too long ago to refuse this call for it. */
  readonly mayBeLate?: boolean;
  /** The `asOwner` for which the caller took a hold that has ended. */
  readonly owner?: Owner<H>;
}

interface Times {
  readonly begunAt: number;
  settledAt: number;
}

/** The attempts on one key whose `unlock()` may still come. */
interface Open<H extends Held> {
  readonly active: Map<Attempt<H>, Times>;
  /** Failed or lost, with when. */
  readonly ended: Map<Attempt<H>, number>;
}

/** One client's attempts, for an `unlock()` whose own attempt is hidden from it. */
export class OpenAttempts<H extends Held> {
  readonly #byKey = new Map<string, Open<H>>();
  readonly #lost = new Set<Attempt<H>>();
  /** For each lock object, how many attempts ended with no unlock and no retry. It outlasts the attempts themselves. */
  readonly #endedCounts = new WeakMap<object, number>();

  constructor(private readonly clock: Clock) {}

  add(attempt: Attempt<H>): void {
    const key = keyOf(attempt.lock);
    const open = this.#byKey.get(key) ?? { active: new Map(), ended: new Map() };
    this.#byKey.set(key, open);
    open.active.set(attempt, { begunAt: this.clock.now(), settledAt: Infinity });
  }

  settled(attempt: Attempt<H>): void {
    const open = this.#byKey.get(keyOf(attempt.lock)) as Open<H>;
    (open.active.get(attempt) as Times).settledAt = this.clock.now();
    const { hold } = attempt;
    if (attempt.isRetry) this.#countEnded(attempt, -1);
    if (!hold) return this.#end(open, attempt, true);
    hold.onFinish(() => this.#end(open, attempt, !hold.unlocked && !attempt.owner));
  }

  /**
   * Notes that an `unlock()` was turned down. Each caller unlocks once, so when every failure has had its refusal,
   * the next call is the holder's. But most callers that fail never call, so the refused one was more likely a holder:
   * that hold's end must not put the next in doubt, or each refusal would cause another.
   */
  refused({ held, ended }: Attribution<H>): void {
    const open = ended && this.#byKey.get(keyOf(ended.lock));
    const justFailed =
      ended && !ended.hold && this.clock.now() - (open?.ended.get(ended) ?? -Infinity) < SAME_TURN_MS;
    // A short lease ends whatever is refused, and the lost holder that calls late is the very case to guard against.
    const mayBeLate = ended?.hold && !ended.wasInDoubt && !held[0]?.hold?.renews;
    ended?.close();
    if (!justFailed && !mayBeLate) held.find((each) => !each.isWrittenOff)?.writeOff();
    for (const each of held) each.doubt();
  }

  /** `newest` is the newest attempt on the lock that the caller's context has. */
  attribute(lock: LockIdentity, newest: Attempt<H> | undefined): Attribution<H> {
    const isPlain =
      newest?.isHeld && !newest.isFollowed && !newest.earlier && newest.lock.object === lock.object;
    // Even then the caller may be a run that never locked, and has only inherited the attempt.
    const here = new Stack();
    if (isPlain && !newest.isOfAnotherRun(here, true)) return { by: 'context', held: [newest] };
    const first = newest?.outcomeFor(here);
    const visible: Attempt<H>[] = [];
    for (let each = first; each; each = each.earlier)
      if (each.isOpen && !each.isOfAnotherRun(here, true)) visible.push(each);
    const own = nearest(visible, (each) => each.distance(here));
    const [last] = own.attempts;

    // A later attempt of the same flow has inherited its context. An earlier one matters only if the last has ended.
    const open = this.#byKey.get(keyOf(lock));
    const mayBeOwn = (each: Attempt<H>): boolean =>
      !last ||
      each.cameAfter(last) ||
      (!!first && each.cameAfter(first)) ||
      (!last.isHeld && each.serial < last.serial);
    const others = candidatesIn(open).filter(
      (each) =>
        mayBeOwn(each) &&
        each.isOpen &&
        !each.wasRetried &&
        each.isOn(lock) &&
        !visible.includes(each) &&
        !each.isOfAnotherRun(here, true),
    );
    const hidden = nearest(others, (each) => each.hiddenDistance(here));

    const rivals = hidden.distance <= own.distance ? hidden.attempts : [];
    const isSuperseded =
      hidden.distance < own.distance ||
      rivals.some((each) => each.serial > (last?.serial ?? 0) && last?.isFollowed);
    if (last && !isSuperseded) {
      // A hold from deeper down may be that of a branch which lost a race, while the caller means the one that it lost.
      const isLostHere = (each: Attempt<H>): boolean => each.isLost && each.depth(here) < last.depth(here);
      if (last.isHeld) return { by: 'context', held: [last], ended: own.attempts.find(isLostHere) };
      const outer: Attempt<H>[] = [];
      for (let each = last.outer; each; each = each.outer) if (own.attempts.includes(each)) outer.push(each);
      return { by: 'context', held: stillHeld([...outer, ...rivals]), ended: last };
    }
    if (rivals.length > 0) {
      const tied = hidden.distance === own.distance ? own.attempts : [];
      const unproven = rivals.some((each) => each.isHeld && each.lock.object !== lock.object);
      return { by: 'stack', ...this.#weigh(open, rivals, tied), unproven, mayBeLate: this.#anyEnded(lock) };
    }
    return this.#guess(lock, open, here, first, visible);
  }

  /** For a caller that the stack does not show: a callback, or a flow other than the one that locked. */
  #guess(
    lock: LockIdentity,
    open: Open<H> | undefined,
    here: Stack,
    first: Attempt<H> | undefined,
    visible: Attempt<H>[],
  ): Attribution<H> {
    // A flow that has unlocked its hold has nothing more to unlock.
    if (first?.isUnlocked && !first.isFollowed && first.distance(here) < Infinity)
      return { by: 'context', held: [] };
    const isThroughObject = (each: Attempt<H>): boolean => each.lock.object === lock.object;
    const [seen] = visible.filter((each) => !each.isHeld || isThroughObject(each) || !each.wasAwaited);
    if (seen?.isHeld)
      return { by: 'context', held: [seen], mayBeLate: seen.isFollowed && this.#anyEnded(lock) };
    // If a later attempt followed its failure, that may be a loop which retries from a timer.
    if (seen && (seen.hold || !seen.isFollowed))
      return { by: 'context', held: stillHeld([seen.outer]), ended: seen };
    const candidates = candidatesIn(open).filter(
      (each) =>
        each.isOpen &&
        isThroughObject(each) &&
        each.isOn(lock) &&
        !each.owner &&
        !each.isOfAnotherRun(here, visible.includes(each)),
    );
    return { by: 'object', ...this.#weigh(open, candidates, []), mayBeLate: this.#anyEnded(lock) };
  }

  /** A failure puts only the holds of its own time in doubt: most callers that fail never call `unlock()`. */
  #weigh(
    open: Open<H> | undefined,
    candidates: Attempt<H>[],
    own: Attempt<H>[],
  ): Pick<Attribution<H>, 'held' | 'ended'> {
    let since = Infinity;
    for (const each of candidates) {
      const times = each.isHeld ? open?.active.get(each) : undefined;
      if (times) since = Math.min(since, Math.max(times.begunAt, times.settledAt - LATE_UNLOCK_MS));
    }
    const held = stillHeld([...candidates, ...own]);
    const counts = (each: Attempt<H>): boolean =>
      !each.isHeld &&
      (since === Infinity || each.hold !== undefined || (open?.ended.get(each) ?? 0) >= since);
    return { held, ended: candidates.find(counts) ?? own.find((each) => !each.isHeld) };
  }

  #anyEnded({ object }: LockIdentity): boolean {
    return (this.#endedCounts.get(object) ?? 0) > 0;
  }

  #countEnded({ lock: { object } }: Attempt<H>, change: number): void {
    this.#endedCounts.set(object, (this.#endedCounts.get(object) ?? 0) + change);
  }

  #end(open: Open<H>, attempt: Attempt<H>, mayUnlock: boolean): void {
    open.active.delete(attempt);
    if (mayUnlock) this.#countEnded(attempt, 1);
    if (mayUnlock) open.ended.set(attempt, this.clock.now());
    if (mayUnlock && attempt.hold) this.#lost.add(attempt);
    const [oldest] =
      open.ended.size > MAX_ENDED ? open.ended.keys() : this.#lost.size > MAX_ENDED ? this.#lost : [];
    if (oldest) this.#forget(this.#byKey.get(keyOf(oldest.lock)) as Open<H>, oldest);
    if (open.active.size > 0) return;
    for (const each of open.ended.keys()) if (!each.hold || !each.isOpen) this.#forget(open, each);
    if (open.ended.size === 0) this.#byKey.delete(keyOf(attempt.lock));
  }

  #forget(open: Open<H>, attempt: Attempt<H>): void {
    open.ended.delete(attempt);
    this.#lost.delete(attempt);
    if (open.active.size + open.ended.size === 0) this.#byKey.delete(keyOf(attempt.lock));
  }
}

function candidatesIn<H extends Held>(open: Open<H> | undefined): Attempt<H>[] {
  return open ? [...open.active.keys(), ...[...open.ended.keys()].filter((each) => !each.isWrittenOff)] : [];
}

function keyOf({ targets }: LockIdentity): string {
  return (targets[0] as Target).key;
}

function stillHeld<H extends Held>(attempts: (Attempt<H> | undefined)[]): Attempt<H>[] {
  return attempts.flatMap((each) => (each?.isHeld ? [each] : []));
}

/** Those at the least distance, unless that is infinite. */
function nearest<T>(all: T[], distanceOf: (each: T) => number): { distance: number; attempts: T[] } {
  const distances = all.map(distanceOf);
  const distance = distances.reduce((least, each) => Math.min(least, each), Infinity);
  return {
    distance,
    attempts: distance < Infinity ? all.filter((_, index) => distances[index] === distance) : [],
  };
}
