import { sameLock, sameMode, type Target } from '../kinds.js';
import { Stack } from './async-stack.js';
import type { Held } from './held.js';

/** How many failed or lost attempts a flow remembers, and how far back a new attempt looks for one on its lock. */
const RECENT = 32;
const MAX_SEARCH = 256;

/** One lock of one client, through whichever object. */
export interface LockIdentity {
  readonly client: object;
  readonly targets: readonly Target[];
}

/** Which attempt an `unlock()` or a query is about. */
export interface Attribution<H extends Held> {
  readonly attempt: Attempt<H>;
  /** The attempt failed, but the same flow holds the lock by this earlier one. The caller could mean either. */
  readonly orElse?: H;
}

/**
 * One `lock()` or `tryLock()`. It is put into the caller's async context, so that a later `lock.unlock()` can tell whose
 * it is. Context also leaks to the code that started the caller, and is lost behind a wrapper that awaits first. So an
 * attempt never allows re-entry, and where several are in view, the functions that awaited each tell them apart.
 */
export class Attempt<H extends Held> {
  #state: 'pending' | 'failed' | 'refused' | 'granted' = 'pending';
  #hold: H | undefined = undefined;
  /** The stack when it settled and, if it may be a retry, when it began. */
  #settled: Stack | undefined = undefined;
  #begun: Stack | undefined = undefined;
  /** The attempt before this one in the context, on any lock. */
  #previous: Attempt<H> | undefined;
  #untilSweep: number;
  #index: Map<string, Attempt<H>[]> | undefined = undefined;
  /** An earlier attempt on this lock that may be the same flow's. */
  #earlier: Attempt<H> | undefined = undefined;
  #ownHold: H | undefined = undefined;
  /** Shared by attempts that followed each other's failure: the caller of a retry loop sees only the first. */
  #retries: { latest: Attempt<H> } | undefined = undefined;
  /** Its flow may have another hold than this attempt's. */
  #superseded = false;

  constructor(
    private readonly lock: LockIdentity,
    previous: Attempt<H> | undefined,
  ) {
    if (previous && previous.#untilSweep <= 0) previous.#sweep();
    this.#previous = previous;
    this.#untilSweep = previous ? previous.#untilSweep - 1 : RECENT;
    const earlier = previous && (previous.#isOn(lock) ? previous : previous.#recentOn(lock));
    if (earlier) this.#follow(earlier);
  }

  get hold(): H | undefined {
    return this.#hold;
  }

  /** The hold that the same flow had on this lock when it made the attempt, if that still stands. */
  get ownHold(): H | undefined {
    return this.#ownHold?.isHeld() ? this.#ownHold : undefined;
  }

  /** Must be called from the async function whose promise the user awaits. */
  settle(hold: H | undefined): void {
    this.#state = hold ? 'granted' : 'failed';
    this.#hold = hold;
    this.#settled = new Stack();
  }

  /** Its caller's `unlock()` has been turned down, and the next one is about something else. */
  refuse(): void {
    this.#state = 'refused';
  }

  supersede(): void {
    this.#superseded = true;
  }

  /** What the running code, in whose context this attempt is the newest, has attempted on `lock`. */
  attribute(lock: LockIdentity): Attribution<H> | undefined {
    const newest = this.#search(lock);
    if (!newest) return undefined;
    const latest = newest.#retries?.latest ?? newest;
    // A hold that was taken through another object needs proof, since its attempt may have leaked here.
    const needsProof = (each: Attempt<H>): boolean =>
      each.lock.targets !== lock.targets && !!each.#hold?.isHeld() && !!each.#settled?.isAwaited;
    const attribution = (attempt: Attempt<H>) => ({
      attempt,
      orElse: attempt.#hold ? undefined : attempt.ownHold,
    });
    if (latest === newest && !newest.#earlier && newest.#isOpen() && !needsProof(newest))
      return { attempt: newest };

    const here = new Stack();
    const isOwn = (each: Attempt<H>): boolean => each.#settled !== undefined && here.continues(each.#settled);
    const isOwnRetry = latest !== newest && latest.#begun && here.continues(latest.#begun) && isOwn(latest);
    const first = isOwnRetry ? latest : newest;
    let nearest: Attempt<H> | undefined;
    for (let each: Attempt<H> | undefined = first; each; each = each.#earlier) {
      if (!each.#isOpen()) continue;
      if (isOwn(each)) return attribution(each);
      if (!needsProof(each)) nearest ??= each;
    }
    // A flow that has unlocked its hold has nothing more to unlock.
    if (first.#hold?.unlocked && !first.#superseded && isOwn(first)) return { attempt: first };
    // A loop that retries from a timer has got the lock, and nothing shows for whom.
    if (nearest && !nearest.#hold && latest.#hold?.isHeld() && latest.lock.targets === lock.targets)
      return undefined;
    return nearest && attribution(nearest);
  }

  #follow(earlier: Attempt<H>): void {
    const latest = earlier.#retries?.latest ?? earlier;
    latest.#superseded ||= latest.#isSpent();
    if (latest.#isOpen() && !latest.#hold?.isHeld()) {
      this.#begun = new Stack();
      this.#retries = earlier.#retries ??= { latest };
      this.#retries.latest = this;
    }

    let live: Attempt<H> | undefined = earlier;
    while (live && live.#state !== 'pending' && !live.#hold?.isHeld()) live = live.#earlier;
    // The links to attempts that have ended would make an endless chain.
    if (live !== earlier) earlier.#earlier = live;
    if (!live) return;
    // One flow may ask for several shared holds at once. Any other pending attempt is a sibling's.
    const settled = live.#settled;
    if (!(settled ? !settled.isAwaited || new Stack().continues(settled) : this.#target.kind.shared)) return;
    this.#earlier = live;
    this.#ownHold = live.#hold;
    while (live.#earlier && live.#earlier.#isSpent()) live.#earlier = live.#earlier.#earlier;
  }

  get #target(): Target {
    return this.lock.targets[0] as Target;
  }

  /** It has settled, and its `unlock()` may still come. */
  #isOpen(): boolean {
    return this.#state !== 'pending' && !this.#isSpent();
  }

  #isSpent(): boolean {
    return this.#state === 'refused' || this.#hold?.unlocked === true;
  }

  #recentOn(lock: LockIdentity): Attempt<H> | undefined {
    return this.#chain(RECENT).find((each) => each.#isOn(lock));
  }

  /** A long search leaves an index behind, so that a flow which holds many names unlocks each in about constant time. */
  #search(lock: LockIdentity): Attempt<H> | undefined {
    const { key } = lock.targets[0] as Target;
    if (!this.#index && this.#isOn(lock)) return this;
    let each: Attempt<H> | undefined = this.#index ? this : this.#previous;
    for (let steps = 0; each && !each.#index && steps < MAX_SEARCH; each = each.#previous, steps++)
      if (each.#isOn(lock)) return each;
    if (!each) return undefined;
    const index = each.#index ?? (this.#index = this.#buildIndex());
    return index.get(key)?.find((candidate) => candidate.#isOn(lock));
  }

  #buildIndex(): Map<string, Attempt<H>[]> {
    const index = new Map<string, Attempt<H>[]>();
    for (const each of this.#chain(Infinity)) {
      each.#index = undefined;
      if (!index.get(each.#target.key)?.push(each)) index.set(each.#target.key, [each]);
    }
    return index;
  }

  /** This attempt and those before it, newest first. */
  #chain(limit: number): Attempt<H>[] {
    const chain: Attempt<H>[] = [this];
    for (let each = this.#previous; each && chain.length < limit; each = each.#previous) chain.push(each);
    return chain;
  }

  #isOn({ client, targets }: LockIdentity): boolean {
    const own = this.lock.targets;
    if (client !== this.lock.client || targets.length !== own.length) return false;
    // A write hold may have been downgraded.
    const kind = this.#hold?.target.kind ?? this.#target.kind;
    return targets.every(
      (target, index) => sameLock(target, own[index] as Target) && sameMode(target.kind, kind),
    );
  }

  /** Unlinks what has ended, apart from the most recent, so that a flow which never ends does not grow. */
  #sweep(): void {
    const kept: Attempt<H>[] = [this];
    for (let each = this.#previous; each; each = each.#previous) {
      const live = each.#state === 'pending' || each.#hold?.isHeld();
      if (live || (kept.length < RECENT && !each.#isSpent())) kept.push(each);
      else each.#earlier = each.ownHold && each.#earlier;
    }
    for (const [index, each] of kept.entries()) {
      each.#previous = kept[index + 1];
      each.#index = undefined;
    }
    this.#untilSweep = Math.max(kept.length, RECENT);
  }
}
