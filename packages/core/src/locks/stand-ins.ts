import type { LockError } from '../errors.js';
import { lost } from '../leases/failures.js';
import type { Announcer } from './announcer.js';
import type { Hold } from './hold.js';

/** Where like holds overlap for ever, the users of the oldest cannot be followed for ever. */
const MAX_REPLACED = 256;

export function doubtful(lockName: string): LockError {
  return lost(
    lockName,
    "a lock.unlock() ended it that may have been another caller's, as hold.unlock() never is",
  );
}

/**
 * When an `unlock()` may mean any of several like holds, any one of them is released. Its user may still be at work, and
 * the others then stand in for it: to that user the hold goes on until they have all ended, and is lost if one is.
 */
export class StandIns {
  /** Oldest first, each with what to call when it is finished. */
  readonly #replaced = new Map<Hold, (() => void)[]>();
  readonly #held = new Set<Hold>();

  constructor(private readonly announcerOf: (hold: Hold) => Announcer | undefined) {}

  /**
   * `hold` is about to be released in the place of one of `among`. With `doubt` the caller may have had none of them.
   * There is then one user too many, so all whose own holds are gone are told to stop.
   */
  replace(hold: Hold, among: readonly Hold[], doubt?: LockError): Hold {
    if (doubt) for (const each of [hold, ...this.#replaced.keys()]) this.announcerOf(each)?.abort(doubt);
    for (const each of among) {
      if (!this.#held.has(each)) each.onEnd(() => this.#ended(each));
      this.#held.add(each);
    }
    // It keeps to one stand-in, so that a re-entry of its user rests on the permit that the same user's unlock ends.
    let standIn: Hold | undefined;
    const serves = (each: Hold): boolean =>
      each.permits === hold.permits && !each.isReplaced && each.isHeld();
    const current = (): Hold | undefined =>
      (standIn = standIn && serves(standIn) ? standIn : [...this.#held].find(serves));
    const toEnd = (): Hold | undefined => {
      const other = current();
      this.#finish(hold);
      return other && this.replace(other, [], doubt);
    };
    const listeners: (() => void)[] = [];
    hold.replaceBy({ current, toEnd, listeners });
    this.announcerOf(hold)?.postponeRelease();
    const [oldest] = this.#replaced.set(hold, listeners).size > MAX_REPLACED ? this.#replaced.keys() : [];
    if (oldest) this.#finish(oldest, doubtful(oldest.target.name));
    return hold;
  }

  #ended(hold: Hold): void {
    this.#held.delete(hold);
    if (hold.loss || this.#held.size === 0)
      for (const each of this.#replaced.keys()) this.#finish(each, hold.loss);
  }

  #finish(hold: Hold, loss?: LockError): void {
    const listeners = this.#replaced.get(hold) ?? [];
    this.#replaced.delete(hold);
    hold.replaceBy(undefined);
    if (loss) this.announcerOf(hold)?.abort(loss);
    this.announcerOf(hold)?.resumeRelease();
    for (const listener of listeners) listener();
  }
}
