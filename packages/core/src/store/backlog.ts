import { BATCH_SIZE, type Operation } from './batch.js';

/** Operations that wait for room on the wire. They leave in full batches, in however small a number they came. */
export class Backlog {
  #batches: Operation[][] = [];

  get isEmpty(): boolean {
    return this.#batches.length === 0;
  }

  add(operation: Operation): void {
    const last = this.#batches.at(-1);
    if (last && last.length < BATCH_SIZE) last.push(operation);
    else this.#batches.push([operation]);
  }

  toArray(): Operation[] {
    return this.#batches.flat();
  }

  prune(keep: (operations: Operation[]) => Operation[]): void {
    this.#batches = this.#batches.map(keep).filter(({ length }) => length > 0);
  }

  take(): Operation[] {
    return this.#batches.shift() ?? [];
  }
}
