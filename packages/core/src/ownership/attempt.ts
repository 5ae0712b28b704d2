import { sameLock, sameMode, type Target } from '../kinds.js';
import { Stack } from './async-stack.js';
import type { Held } from './held.js';
import type { Owner } from './owner.js';

/** How many failed or lost attempts a flow remembers, and how far back a new attempt looks for one on its lock. */
const RECENT = 32;
const MAX_SEARCH = 256;
const NONE: readonly number[] = [];
let serials = 0;

/** One lock of one client. */
export interface LockIdentity {
  readonly client: object;
  readonly targets: readonly Target[];
  /** Stands for the lock object that was used. */
  readonly object: object;
}

/**
 * One `lock()` or `tryLock()` with no `owner`. It is put into the caller's async context, for a later `lock.unlock()`
 * to find. But context also leaks to the code that started the caller, and does not reach a function that was already
 * awaiting the caller: the attempt is hidden from that one. So it also notes which functions awaited it.
 */
export class Attempt<H extends Held> {
  readonly serial = ++serials;
  #state: 'pending' | 'failed' | 'closed' | 'granted' = 'pending';
  #hold: H | undefined = undefined;
  /** The stack when it began, when the first attempt of its retry loop did, and when it settled. */
  readonly #begun = new Stack();
  #loopBegun = this.#begun;
  #settled: Stack | undefined = undefined;
  /** The serials of the newest attempt on this lock that its context had, and of that one's last retry. */
  #inherited: readonly number[] = NONE;
  #owner: Owner<H> | undefined = undefined;
  #isFollowed = false;
  #isRetry = false;
  #wasInDoubt = false;
  #isWrittenOff = false;
  /** An earlier attempt on this lock that may be the same flow's. */
  #earlier: Attempt<H> | undefined = undefined;
  #outer: Attempt<H> | undefined = undefined;
  /** While it is pending: the failed attempt that it may be a retry of. */
  #retried: Attempt<H> | undefined = undefined;
  /** Shared by the attempts of a retry loop, whose caller sees only the first. */
  #loop: { latest: Attempt<H> } | undefined = undefined;
  /** The attempt before this one in the context, on any lock. */
  #previous: Attempt<H> | undefined;
  #untilSweep: number;
  #index: Map<string, Attempt<H>[]> | undefined = undefined;

  constructor(
    readonly lock: LockIdentity,
    previous: Attempt<H> | undefined,
  ) {
    if (previous && previous.#untilSweep <= 0) previous.#sweep();
    // A loop that locks and unlocks keeps a chain of two.
    if (previous && previous.#previous?.isUnlocked) previous.#previous = previous.#previous.#previous;
    this.#previous = previous;
    this.#untilSweep = previous ? previous.#untilSweep - 1 : RECENT;
    const earlier = previous && (previous.isOn(lock) ? previous : previous.#recentOn(lock));
    if (earlier) this.#follow(earlier);
  }

  get hold(): H | undefined {
    return this.#hold;
  }

  /** The `asOwner` that its hold belongs to. */
  get owner(): Owner<H> | undefined {
    return this.#owner;
  }

  /** It has settled, and its `unlock()` may still come. */
  get isOpen(): boolean {
    return this.#state === 'failed' || (this.#state === 'granted' && !this.isUnlocked);
  }

  get isUnlocked(): boolean {
    return !!this.#hold && this.#hold.unlocked && !this.#hold.isReplaced;
  }

  get isHeld(): boolean {
    return !!this.#hold && (this.#hold.isReplaced || this.#hold.isHeld());
  }

  /** Its hold was lost, and its `unlock()` may still come. */
  get isLost(): boolean {
    return this.#state === 'granted' && this.isOpen && !this.isHeld;
  }

  /** Another attempt on this lock was made in a context that had this one. */
  get isFollowed(): boolean {
    return this.#isFollowed;
  }

  get earlier(): Attempt<H> | undefined {
    return this.#earlier;
  }

  /** The attempt whose hold the same flow had when it made this one. */
  get outer(): Attempt<H> | undefined {
    return this.#outer;
  }

  /** It is the first to repeat a failed attempt of the same flow through the same object. */
  get isRetry(): boolean {
    return this.#isRetry;
  }

  get wasRetried(): boolean {
    return this.#latest !== this;
  }

  /** The last attempt of its retry loop, if the code at `here` ran that loop. A sibling that came later is no retry. */
  outcomeFor(here: Stack): Attempt<H> {
    const latest = this.#latest;
    const distance =
      latest.#settled && latest !== this ? here.distanceFrom(latest.#settled, latest.#begun) : Infinity;
    return distance < Infinity && distance <= this.distance(here) ? latest : this;
  }

  /** False for a promise chain with no async function in it, of which the stack says nothing. */
  get wasAwaited(): boolean {
    return this.#settled?.isAwaited ?? false;
  }

  /** Whether it was made in a context that had `other`. */
  cameAfter(other: Attempt<H>): boolean {
    return this.#inherited.includes(other.serial) || this.#nearest((each) => each === other) !== undefined;
  }

  /** How far from `here` the nearest function is that awaited it. `Infinity` if none did. */
  distance(here: Stack): number {
    return this.#settled ? here.distanceFrom(this.#settled) : Infinity;
  }

  /** How many functions stood between it and the nearest one that awaited it and has moved on to `here`. */
  depth(here: Stack): number {
    return this.#settled ? here.depthIn(this.#settled) : Infinity;
  }

  /** The distance among the functions that it is hidden from. */
  hiddenDistance(here: Stack): number {
    return this.#settled ? here.distanceFrom(this.#settled, this.#loopBegun) : Infinity;
  }

  /** Whether the code at `here` is another run of the function that made it. `inContext` is whether that code has it. */
  isOfAnotherRun(here: Stack, inContext: boolean): boolean {
    return !!this.#settled && here.isAnotherRun(this.#settled, inContext ? undefined : this.#loopBegun);
  }

  /** Must be called from the async function whose promise the user awaits. */
  settle(hold: H | undefined, owner: Owner<H> | undefined): void {
    this.#owner = owner;
    const retried = this.#retried;
    this.#state = hold ? 'granted' : 'failed';
    this.#hold = hold;
    this.#settled = new Stack();
    this.#retried = undefined;
    if (!retried?.isOpen || !this.#settled.sharesAwaiter(retried.#settled as Stack)) return;
    this.#isRetry = !retried.wasRetried && retried.lock.object === this.lock.object;
    this.#loopBegun = retried.#loopBegun;
    this.#inherited = retried.#inherited;
    this.#earlier ??= retried.#earlier;
    this.#outer ??= retried.#outer;
    this.#loop = retried.#loop ??= { latest: this };
    this.#loop.latest = this;
  }

  /** An `unlock()` that may have been its own was turned down. */
  doubt(): void {
    this.#wasInDoubt = true;
  }

  get wasInDoubt(): boolean {
    return this.#wasInDoubt;
  }

  /** That `unlock()` is taken to have been its own. Another one still ends the hold, but none is expected once it is lost. */
  writeOff(): void {
    this.#isWrittenOff = true;
  }

  get isWrittenOff(): boolean {
    return this.#isWrittenOff;
  }

  /** No `unlock()` is expected for it any more. */
  close(): void {
    this.#state = 'closed';
  }

  #follow(newest: Attempt<H>): void {
    const earlier = newest.#latest;
    newest.#isFollowed = earlier.#isFollowed = true;
    this.#inherited = [newest.serial, earlier.serial];
    if (earlier.#state === 'failed' && earlier.distance(this.#begun) < Infinity) this.#retried = earlier;

    // The links to attempts that have ended would make an endless chain. But this flow may yet unlock what it has lost.
    const isOwnLoss = (each: Attempt<H>): boolean =>
      each.isLost &&
      each.distance(this.#begun) < Infinity &&
      !this.#begun.repeats(each.#begun, each.#settled as Stack);
    const live = earlier.#nearest((each) => each.#state === 'pending' || each.isHeld || isOwnLoss(each));
    if (live !== earlier) earlier.#earlier = live;
    if (live) live.#earlier &&= live.#earlier.#nearest((each) => !each.isUnlocked);

    const held = earlier.#state === 'pending' ? earlier.#outer : earlier.#nearest((each) => each.isHeld);
    const isOwn = held?.isHeld && (!held.wasAwaited || held.distance(this.#begun) < Infinity);
    if (isOwn && !this.#begun.repeats(held.#begun, held.#settled as Stack)) this.#outer = held;
    // One flow may ask for several shared holds, at once or in a loop. On any other lock that would be a sibling.
    const mayBeOwn =
      live && (live.isLost || (this.#target.kind.shared && (isOwn || live.#state === 'pending')));
    this.#earlier = mayBeOwn ? live : this.#outer;
    while (held && held.#outer?.isUnlocked) held.#outer = held.#outer.#outer;
  }

  #nearest(test: (attempt: Attempt<H>) => boolean): Attempt<H> | undefined {
    if (test(this)) return this;
    let each = this.#earlier;
    while (each && !test(each)) each = each.#earlier;
    return each;
  }

  get #latest(): Attempt<H> {
    return this.#loop?.latest ?? this;
  }

  get #target(): Target {
    return this.lock.targets[0] as Target;
  }

  #recentOn(lock: LockIdentity): Attempt<H> | undefined {
    let each = this.#previous;
    for (let left = RECENT; each && left > 0; each = each.#previous, left--) if (each.isOn(lock)) return each;
    return undefined;
  }

  /** The newest attempt on `lock` in a context whose newest of all is this one.
   * A long search leaves an index behind, so that a flow which holds many names unlocks each in about constant time. */
  search(lock: LockIdentity): Attempt<H> | undefined {
    const { key } = lock.targets[0] as Target;
    if (!this.#index && this.isOn(lock)) return this;
    let each: Attempt<H> | undefined = this.#index ? this : this.#previous;
    for (let steps = 0; each && !each.#index && steps < MAX_SEARCH; each = each.#previous, steps++)
      if (each.isOn(lock)) return each;
    if (!each) return undefined;
    const index = each.#index ?? (this.#index = this.#buildIndex());
    return index.get(key)?.find((candidate) => candidate.isOn(lock));
  }

  #buildIndex(): Map<string, Attempt<H>[]> {
    const index = new Map<string, Attempt<H>[]>();
    for (const each of this.#chain()) {
      each.#index = undefined;
      if (!index.get(each.#target.key)?.push(each)) index.set(each.#target.key, [each]);
    }
    return index;
  }

  /** This attempt and those before it, newest first. */
  #chain(): Attempt<H>[] {
    const chain: Attempt<H>[] = [this];
    for (let each = this.#previous; each; each = each.#previous) chain.push(each);
    return chain;
  }

  isOn({ client, targets }: LockIdentity): boolean {
    const own = this.lock.targets;
    if (client !== this.lock.client || targets.length !== own.length) return false;
    if (targets[0]?.key !== this.#target.key) return false;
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
      const live = each.#state === 'pending' || each.isHeld;
      if (live || (kept.length < RECENT && each.isOpen)) kept.push(each);
      else if (!each.#earlier?.isHeld) each.#earlier = each.#outer = undefined;
    }
    for (const [index, each] of kept.entries()) {
      each.#previous = kept[index + 1];
      each.#index = undefined;
    }
    this.#untilSweep = Math.max(kept.length, RECENT);
  }
}
