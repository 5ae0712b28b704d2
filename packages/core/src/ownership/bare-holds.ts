import { AmbiguousOwnerError, type LockError, LockLostError } from '../errors.js';
import type { BaseHold, HoldTracker } from '../locks/base-hold.js';

const FIX = 'Keep the hold that lock() returns and call hold.unlock(), or use withLock().';

interface Doubt {
  /** How many callers beside the holder might call `unlock()`. */
  strangers: number;
  /** How many calls have been turned down. */
  refusals: number;
}

/** The holds taken through one lock object with no owner, and whether an `unlock()` on it must come from their holder. */
export class BareHolds implements HoldTracker<BaseHold> {
  private live: BaseHold[] = [];
  private doubts: WeakMap<BaseHold, Doubt> | undefined;
  /** Lost holds whose `unlock()` may still come. */
  private owed = 0;
  /** The last loss, which an `unlock()` reports while nothing is held. */
  private loss: LockError | undefined;

  constructor(private readonly name: string) {}

  get holds(): readonly BaseHold[] {
    return this.live;
  }

  track(hold: BaseHold): void {
    this.loss = undefined;
    // Pushing onto an empty array would make room for 17.
    if (this.live.length === 0) this.live = [hold];
    else this.live.push(hold);
    hold.tracker = this;
  }

  /** The caller of a failed attempt may go on to unlock, as in a `finally`. */
  attemptFailed(): void {
    for (const hold of this.live) this.doubtOf(hold).strangers++;
  }

  lost(hold: BaseHold, error: LockError): void {
    this.live.splice(this.live.indexOf(hold), 1);
    this.loss = error;
    const doubt = this.doubts?.get(hold);
    if (doubt && doubt.refusals > doubt.strangers) hold.tracker = undefined;
    else this.owed++;
  }

  unlocked(hold: BaseHold): void {
    const index = this.live.indexOf(hold);
    if (index >= 0) this.live.splice(index, 1);
    else this.owed = Math.max(this.owed - 1, 0);
    this.loss = undefined;
  }

  /**
   * Returns those of `candidates` that are still held, if the caller must be their holder.
   * Otherwise it throws and lets them run out, since their holder could not release them this way either.
   */
  attribute(candidates: readonly BaseHold[], unlocking: boolean): BaseHold[] {
    const held = [...candidates].filter((hold) => hold.isHeld());
    const lockName = this.name;
    const stale = this.owed > 0;
    if (stale) this.owed--;
    if (held.length === 0) {
      const { loss } = this;
      if (!unlocking || !(loss || stale)) return held;
      this.loss = undefined;
      throw (
        loss ?? new LockLostError(`an earlier hold through this lock object was lost. ${FIX}`, { lockName })
      );
    }
    if (!stale && !held.some((hold) => this.doubts?.get(hold)?.strangers)) return held;

    for (const hold of held) {
      const doubt = this.doubtOf(hold);
      doubt.refusals++;
      if (stale) doubt.strangers++;
      hold.runOut();
    }
    const outcome = `so the caller may not be the holder. Nothing was released, and the hold will run out. ${FIX}`;
    throw stale
      ? new LockLostError(
          `an earlier hold through this lock object was lost and never unlocked, ${outcome}`,
          { lockName },
        )
      : new AmbiguousOwnerError(
          `another attempt through this lock object failed during this hold, ${outcome}`,
          { lockName },
        );
  }

  /** Several readers or permit holders share the object. Any one may go in the caller's stead if they are all alike. */
  unlockOneOf(held: readonly BaseHold[]): Promise<void> {
    const [oldest, ...others] = held as [BaseHold, ...BaseHold[]];
    if (others.length === 0) return oldest.unlock();
    if (!others.every((other) => oldest.isInterchangeableWith(other))) {
      for (const hold of held) hold.runOut();
      const problem =
        'several different holds were taken through this lock object, so unlock() cannot tell which is meant';
      throw new AmbiguousOwnerError(`${problem}. Nothing was released, and they will run out. ${FIX}`, {
        lockName: this.name,
      });
    }
    return oldest.unlockInStead(() => this.live.find((hold) => hold.kind === oldest.kind));
  }

  private doubtOf(hold: BaseHold): Doubt {
    const doubt = (this.doubts ??= new WeakMap()).get(hold) ?? { strangers: 0, refusals: 0 };
    this.doubts.set(hold, doubt);
    return doubt;
  }
}
