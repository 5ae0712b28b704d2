import { type Attempt, keyOf, type LockIdentity } from './attempt.js';
import type { Held } from './held.js';

/** How many failed or lost attempts one run remembers. */
const MAX_ENDED = 256;
const FIRST_SWEEP = 32;

/** The attempts whose outcome one run of a function has awaited, directly or through the functions that it called. */
export class Received<H extends Held = Held> implements Iterable<Attempt<H>> {
  readonly #all = new Set<Attempt<H>>();
  readonly #byKey = new Map<string, Attempt<H>[]>();
  #sweepAt = FIRST_SWEEP;

  [Symbol.iterator](): Iterator<Attempt<H>> {
    return this.#all.values();
  }

  add(attempt: Attempt<H>): void {
    if (this.#all.has(attempt)) return;
    if (this.#all.size >= this.#sweepAt) this.#sweep();
    const key = keyOf(attempt.lock);
    const list = this.#byKey.get(key) ?? [];
    // A retry takes the place of the failure before it: one unlock() follows the two.
    const last = list.at(-1);
    if (last && last.serial === attempt.follows && !last.hold) this.#all.delete(list.pop() as Attempt<H>);
    this.#all.add(attempt);
    list.push(attempt);
    this.#byKey.set(key, list);
  }

  /** Those on `lock` whose `unlock()` may still come, newest first. */
  *open(lock: LockIdentity): Generator<Attempt<H>, undefined> {
    const list = this.#byKey.get(keyOf(lock)) ?? [];
    // The newest stays even if it is over, and the others make way so that a run of unlocks takes linear time.
    while (list.at(-2)?.isOpen === false) this.#all.delete(list.splice(-2, 1)[0] as Attempt<H>);
    for (let index = list.length - 1; index >= 0; index--) {
      const each = list[index] as Attempt<H>;
      if (each.isOpen && each.isOn(lock)) yield each;
    }
  }

  newest(lock: LockIdentity): Attempt<H> | undefined {
    return this.#byKey.get(keyOf(lock))?.findLast((each) => each.isOn(lock));
  }

  /** Keeps a run that never ends from growing. */
  #sweep(): void {
    const open = [...this.#all].filter((each) => each.isOpen);
    const forgotten = new Set(open.filter((each) => !each.isHeld).slice(0, -MAX_ENDED));
    this.#all.clear();
    this.#byKey.clear();
    this.#sweepAt = 2 * (open.length - forgotten.size) + FIRST_SWEEP;
    for (const each of open) if (!forgotten.has(each)) this.add(each);
  }
}
