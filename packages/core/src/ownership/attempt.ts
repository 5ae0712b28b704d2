import { sameLock, sameMode, type Target } from '../kinds.js';
import { Stack } from './async-stack.js';
import type { Held } from './held.js';
import type { Owner } from './owner.js';

let serials = 0;

/** Rises with each call, and so orders the beginnings and ends of attempts. */
export function nextSerial(): number {
  return ++serials;
}

/** One lock of one client. */
export interface LockIdentity {
  readonly client: object;
  readonly targets: readonly Target[];
  /** Stands for the lock object that was used. */
  readonly object: object;
}

export function keyOf({ targets }: LockIdentity): string {
  return (targets[0] as Target).key;
}

/** One `lock()` or `tryLock()` with no `owner`, for a later `lock.unlock()` to find. */
export class Attempt<H extends Held = Held> {
  readonly serial = nextSerial();
  #state: 'pending' | 'failed' | 'closed' | 'granted' = 'pending';
  #hold: H | undefined = undefined;
  #owner: Owner<H> | undefined = undefined;
  #settled: Stack | undefined = undefined;
  #isRetried = false;
  #isInherited = false;
  #wasRefused = false;
  #isTraced = true;

  /** `received` and `begun` are the newest attempts on this lock that its caller has awaited, and has in its context. */
  constructor(
    readonly lock: LockIdentity,
    received: Attempt<H> | undefined,
    begun: Attempt<H> | undefined,
  ) {
    if (received) received.#isRetried = true;
    if (begun) begun.#isInherited = true;
  }

  get hold(): H | undefined {
    return this.#hold;
  }

  /** The `asOwner` that its hold belongs to. */
  get owner(): Owner<H> | undefined {
    return this.#owner;
  }

  get isPending(): boolean {
    return this.#state === 'pending';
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

  /** Code that had its outcome has made another attempt on this lock. */
  get isRetried(): boolean {
    return this.#isRetried;
  }

  /** Another attempt on this lock was made in a context that had this one. */
  get isInherited(): boolean {
    return this.#isInherited;
  }

  /** An `unlock()` that may have been its own was turned down. */
  get wasRefused(): boolean {
    return this.#wasRefused;
  }

  /** Its outcome is with a run that is still going, or on its way to one. */
  get isTraced(): boolean {
    return this.#isTraced;
  }

  /** False for a promise chain with no async function in it, of which the stack says nothing. */
  get wasAwaited(): boolean {
    return this.#settled?.isAwaited ?? false;
  }

  /** Whether a function that awaited it has moved on to `here`. That may be another run of the function. */
  leadsTo(here: Stack): boolean {
    return !!this.#settled && here.continues(this.#settled);
  }

  isOn({ client, targets }: LockIdentity): boolean {
    const own = this.lock.targets;
    if (client !== this.lock.client || targets.length !== own.length) return false;
    // A write hold may have been downgraded.
    const kind = this.#hold?.target.kind ?? (own[0] as Target).kind;
    return targets.every(
      (target, index) => sameLock(target, own[index] as Target) && sameMode(target.kind, kind),
    );
  }

  /** Must be called from the async function whose promise the user awaits. */
  settle(hold: H | undefined, owner: Owner<H> | undefined): void {
    this.#state = hold ? 'granted' : 'failed';
    this.#hold = hold;
    this.#owner = owner;
    this.#settled = new Stack();
  }

  /** A stack may keep a timer alive, whose context has the attempt before: without this, a poller keeps them all. */
  shrink(): void {
    if (this.isUnlocked && !this.#owner) this.#settled = undefined;
    else if (!this.isHeld) this.#settled?.decode();
  }

  setTraced(isTraced: boolean): void {
    this.#isTraced = isTraced;
  }

  refuse(): void {
    this.#wasRefused = true;
  }

  /** No `unlock()` is expected for it any more. */
  close(): void {
    this.#state = 'closed';
  }
}
