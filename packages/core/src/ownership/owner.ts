import { lockId, type Target } from '../kinds.js';
import { BranchMutex } from './branch-mutex.js';
import type { Held } from './held.js';

/** What one owner has of one lock. The lists are oldest first. */
interface Usage<H> {
  /** Taken by `lock()`. */
  manual: H[];
  /** Taken by `withLock`. */
  scoped: H[];
  /** Shared by the outermost `withLock` branches that exclude. */
  mutex: BranchMutex | undefined;
  /** How many `withLock` branches are waiting to read. */
  readers: number;
}

export type OwnerTable<H> = Map<string, Usage<H>>;

const NONE: readonly never[] = [];

/** A logical thread: one `asOwner` call, or an `owner` string. */
export class Owner<H extends Held> {
  /** It is an `owner` string. Other processes may use that too, so Redis counts its holds. */
  readonly portable: boolean;
  readonly #table: OwnerTable<H>;

  /** All `Owner` objects for `owner` strings share their client's table. */
  constructor(
    readonly id: string,
    sharedTable?: OwnerTable<H>,
  ) {
    this.portable = sharedTable !== undefined;
    this.#table = sharedTable ?? new Map<string, Usage<H>>();
  }

  /** May include lost holds, so that their `unlock()` reports the loss. */
  manualHolds(target: Target): readonly H[] {
    const usage = this.#table.get(this.#keyOf(target));
    while (usage?.manual.at(-1)?.unlocked) usage.manual.pop();
    return usage?.manual ?? NONE;
  }

  scopedHolds(target: Target): readonly H[] {
    return this.#table.get(this.#keyOf(target))?.scoped ?? NONE;
  }

  add(hold: H, manual: boolean): void {
    const { target } = hold;
    this.#update(target, (usage) => (manual ? usage.manual : usage.scoped).push(hold));
    hold.onEnd(() => {
      // Another process may have unlocked a portable owner's hold, and then no unlock will come here.
      if (manual && !hold.unlocked && !this.portable) return;
      this.#update(target, (usage) => {
        const holds = manual ? usage.manual : usage.scoped;
        const index = holds.lastIndexOf(hold);
        if (index >= 0) holds.splice(index, 1);
      });
    });
  }

  /** The caller must leave it. */
  joinMutex(target: Target): BranchMutex {
    const forget = (): void => this.#update(target, (usage) => (usage.mutex = undefined));
    return this.#update(
      target,
      (usage) => (usage.mutex = usage.mutex?.join() ?? new BranchMutex().onIdle(forget)),
    );
  }

  countReader(target: Target, step: 1 | -1): void {
    this.#update(target, (usage) => (usage.readers += step));
  }

  /** Whether another `withLock` branch is at the other side of a read-write lock. */
  isUsingOtherSide(target: Target): boolean {
    const usage = this.#table.get(this.#keyOf(target));
    if (!usage) return false;
    if (target.kind.shared) return usage.mutex !== undefined;
    return usage.readers > 0 || usage.scoped.some((hold) => hold.target.kind.shared);
  }

  /** An entry lasts only as long as it is in use. */
  #update<T>(target: Target, change: (usage: Usage<H>) => T): T {
    const key = this.#keyOf(target);
    const usage = this.#table.get(key) ?? { manual: [], scoped: [], mutex: undefined, readers: 0 };
    const result = change(usage);
    if (usage.mutex || usage.manual.length + usage.scoped.length + usage.readers > 0)
      this.#table.set(key, usage);
    else this.#table.delete(key);
    return result;
  }

  #keyOf(target: Target): string {
    return this.portable ? `${this.id.length} ${this.id}${lockId(target)}` : lockId(target);
  }
}
