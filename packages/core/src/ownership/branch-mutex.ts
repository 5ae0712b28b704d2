import { Mutex } from 'async-mutex';

/**
 * Lets parallel re-entries of one hold in one at a time. Each branch gets a mutex of its own, for the branches inside
 * it, and its turn lasts until it and all of those have left.
 */
export class BranchMutex {
  #mutex: Mutex | undefined;
  #users = 1;
  #outer: BranchMutex | undefined;
  readonly #idleListeners: (() => void)[] = [];

  /** Whoever makes it must `leave`. */
  constructor(outer?: BranchMutex) {
    this.#outer = outer;
  }

  /** Calls `listener` once everybody has left. */
  onIdle(listener: () => void): this {
    this.#idleListeners.push(listener);
    return this;
  }

  get isTaken(): boolean {
    return this.#mutex?.isLocked() ?? false;
  }

  /** Resolves, when it is the branch's turn, to the branch's own mutex. */
  async take(): Promise<BranchMutex> {
    this.#users++;
    return new BranchMutex(this).onIdle(await (this.#mutex ??= new Mutex()).acquire());
  }

  join(): this {
    this.#users++;
    return this;
  }

  leave(): void {
    for (let outer = this.#leaveOne(); outer;) outer = outer.#leaveOne();
  }

  #leaveOne(): BranchMutex | undefined {
    if (--this.#users > 0) return undefined;
    const outer = this.#outer;
    this.#outer = undefined;
    for (const listener of this.#idleListeners.splice(0)) listener();
    return outer;
  }
}
