import { type Attempt, keyOf, type LockIdentity, nextSerial } from './attempt.js';
import type { Held } from './held.js';

/** The most failed or lost attempts that a client keeps. */
const MAX_ENDED = 1024;

/** The attempts on one key whose `unlock()` may still come. */
interface Open<H extends Held> {
  readonly active: Set<Attempt<H>>;
  /** Failed or lost, each with the serial of that moment. */
  readonly ended: Map<Attempt<H>, number>;
}

/** One client's attempts, for an `unlock()` whose caller has received none. */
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

  /** Those that hold the key of `lock`, oldest first. */
  held(lock: LockIdentity): Attempt<H>[] {
    return [...(this.#byKey.get(keyOf(lock))?.active ?? [])].filter((each) => each.isHeld);
  }

  /** Those that have lost the key of `lock`, and those that failed after the serial `since`. */
  ended(lock: LockIdentity, since: number): Attempt<H>[] {
    const ended = this.#byKey.get(keyOf(lock))?.ended ?? [];
    return [...ended].flatMap(([each, endedAt]) => (each.hold || endedAt > since ? each : []));
  }

  wasContended(object: object): boolean {
    return this.#contended.has(object);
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
