import { sameLock, sameMode, type Target } from '../kinds.js';
import { Stack } from './async-stack.js';
import type { Held } from './held.js';

/** How many failed or lost attempts a flow remembers, and how far back a new attempt looks for one on its lock. */
const RECENT = 32;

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
  /** Taken when it settled. */
  #stack: Stack | undefined = undefined;
  /** The attempt before this one in the context, on any lock. */
  #previous: Attempt<H> | undefined;
  #untilSweep: number;
  /** An earlier attempt on this lock that may be the same flow's. */
  #earlier: Attempt<H> | undefined = undefined;
  #ownHold: H | undefined = undefined;
  /** Shared by the attempts of one retry loop, whose caller sees only the first. */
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
    const earlier = previous && previous.#newestOn(lock, RECENT);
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
    this.#stack = new Stack();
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
    const newest = this.#newestOn(lock, Infinity);
    if (!newest) return undefined;
    const latest = newest.#retries?.latest ?? newest;
    if (latest === newest && !newest.#earlier && newest.#isOpen()) return { attempt: newest };

    const { running, awaiting } = new Stack();
    const functions = [...running, ...awaiting];
    const first = latest.#wasAwaitedBy(functions) ? latest : newest;
    let nearest: Attempt<H> | undefined;
    for (let each: Attempt<H> | undefined = first; each; each = each.#earlier) {
      if (!each.#isOpen()) continue;
      if (each.#wasAwaitedBy(functions))
        return { attempt: each, orElse: each.hold ? undefined : each.ownHold };
      nearest ??= each;
    }
    // A flow that has unlocked its hold has nothing more to unlock.
    if (first.#hold?.unlocked && !first.#superseded && first.#wasAwaitedBy(functions))
      return { attempt: first };
    return nearest && { attempt: nearest, orElse: nearest.hold ? undefined : nearest.ownHold };
  }

  #follow(earlier: Attempt<H>): void {
    const latest = earlier.#retries?.latest ?? earlier;
    latest.#superseded ||= latest.#isSpent();
    if (latest.#isOpen() && !latest.#hold?.isHeld() && latest.#wasAwaitedBy(new Stack().awaiting)) {
      this.#retries = earlier.#retries ??= { latest };
      this.#retries.latest = this;
    }

    let live: Attempt<H> | undefined = earlier;
    while (live && live.#state !== 'pending' && !live.#hold?.isHeld()) live = live.#earlier;
    // The links to attempts that have ended would make an endless chain.
    if (live !== earlier) earlier.#earlier = live;
    if (!live) return;
    // One flow may ask for several shared holds at once. Any other pending attempt is a sibling's.
    const isSameFlow =
      live.#state === 'pending' ? this.lock.targets[0]?.kind.shared : live.#mayHaveResumed(new Stack());
    if (!isSameFlow) return;
    this.#earlier = live;
    this.#ownHold = live.#hold;
    while (live.#earlier && live.#earlier.#isSpent()) live.#earlier = live.#earlier.#earlier;
  }

  /** Whether the running code goes on from this attempt, as opposed to from whatever started its caller. */
  #mayHaveResumed({ running, awaiting }: Stack): boolean {
    return this.#stack?.awaiting.length === 0 || this.#wasAwaitedBy([...running.slice(-1), ...awaiting]);
  }

  #wasAwaitedBy(functions: readonly string[]): boolean {
    return this.#stack?.awaiting.some((each) => functions.includes(each)) ?? false;
  }

  /** It has settled, and its `unlock()` may still come. */
  #isOpen(): boolean {
    return this.#state !== 'pending' && !this.#isSpent();
  }

  #isSpent(): boolean {
    return this.#state === 'refused' || this.#hold?.unlocked === true;
  }

  #newestOn(lock: LockIdentity, limit: number): Attempt<H> | undefined {
    if (this.#isOn(lock)) return this;
    let each = this.#previous;
    for (let left = limit; each && left > 0; each = each.#previous, left--) if (each.#isOn(lock)) return each;
    return undefined;
  }

  #isOn({ client, targets }: LockIdentity): boolean {
    const own = this.lock.targets;
    if (client !== this.lock.client || targets.length !== own.length) return false;
    // A write hold may have been downgraded.
    const kind = this.#hold?.target.kind ?? (own[0] as Target).kind;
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
    for (const [index, each] of kept.entries()) each.#previous = kept[index + 1];
    this.#untilSweep = Math.max(kept.length, RECENT);
  }
}
