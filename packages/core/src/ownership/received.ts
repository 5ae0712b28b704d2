import { type Attempt, keyOf, type LockIdentity, nextSerial } from './attempt.js';
import type { Held } from './held.js';

/** How many failed or lost attempts one run remembers. */
const MAX_REMEMBERED = 256;
const FIRST_SWEEP = 32;

export interface Receipt<H extends Held> {
  readonly attempt: Attempt<H>;
  /** The serial of the moment when the run got its outcome. */
  readonly at: number;
  /** It took the place of a failure. */
  readonly isRetry: boolean;
}

/** The attempts whose outcome one run of a function has awaited, directly or through the functions that it called. */
export class Received<H extends Held = Held> implements Iterable<Attempt<H>> {
  /** Oldest first. */
  readonly #all = new Map<Attempt<H>, Receipt<H>>();
  readonly #byKey = new Map<string, Receipt<H>[]>();
  #sweepAt = FIRST_SWEEP;
  #isDirect = true;

  /** The run awaited each attempt itself, with no function in between. */
  get isDirect(): boolean {
    return this.#isDirect;
  }

  passOn(): void {
    this.#isDirect = false;
  }

  /** Those whose `unlock()` may still come. */
  *[Symbol.iterator](): Generator<Attempt<H>, undefined> {
    for (const attempt of this.#all.keys()) if (attempt.isOpen) yield attempt;
  }

  add(attempt: Attempt<H>): void {
    if (this.#all.has(attempt)) return;
    if (this.#all.size >= this.#sweepAt) this.#sweep();
    const list = this.#byKey.get(keyOf(attempt.lock));
    const last = list?.at(-1);
    // A retry takes the place of the failure before it: one unlock() follows the two.
    const isRetry =
      !!last && !last.attempt.hold && last.at < attempt.serial && last.attempt.isOn(attempt.lock);
    if (isRetry) {
      list?.pop();
      this.#all.delete(last.attempt);
    }
    this.#file({ attempt, at: nextSerial(), isRetry });
  }

  /** Those on `lock` that had come by the moment `until`, newest first. Of those that are over, most are left out. */
  *on(lock: LockIdentity, until: number): Generator<Receipt<H>, undefined> {
    const list = this.#byKey.get(keyOf(lock)) ?? [];
    // Dropping them keeps a long series of unlocks linear.
    while (list.at(-2)?.attempt.isOpen === false) list.splice(-2, 1);
    for (let index = list.length - 1; index >= 0; index--) {
      const each = list[index] as Receipt<H>;
      if (each.at <= until && each.attempt.isOn(lock)) yield each;
    }
  }

  #file(receipt: Receipt<H>): void {
    const key = keyOf(receipt.attempt.lock);
    this.#all.set(receipt.attempt, receipt);
    if (!this.#byKey.get(key)?.push(receipt)) this.#byKey.set(key, [receipt]);
  }

  /** Keeps a run that never ends from growing. */
  #sweep(): void {
    const open = [...this.#all.values()].filter(({ attempt }) => attempt.isOpen);
    const forgotten = new Set(open.filter(({ attempt }) => !attempt.isHeld).slice(0, -MAX_REMEMBERED));
    this.#all.clear();
    this.#byKey.clear();
    for (const each of open) if (!forgotten.has(each)) this.#file(each);
    this.#sweepAt = 2 * this.#all.size + FIRST_SWEEP;
  }
}
