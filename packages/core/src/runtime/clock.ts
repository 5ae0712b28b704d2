import type { Runtime } from './runtime.js';

/** Above the jitter between two clocks that are read one after the other. */
const JUMP_MS = 20;

/**
 * Milliseconds that never go back and that count a suspend, during which Linux stops the monotonic clock. A forward step
 * of the wall clock looks the same and counts too. So it suits what must not last too long, such as a lease, and the
 * runtime's monotonic clock suits what must not end too soon.
 */
export class Clock {
  readonly #runtime: Runtime;
  #wallOffset: number;
  #missed = 0;
  #latest = 0;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.#wallOffset = runtime.wallNow() - runtime.now();
  }

  now(): number {
    const wall = this.#runtime.wallNow();
    const monotonic = this.#runtime.now();
    const gain = wall - monotonic - this.#wallOffset;
    if (gain > JUMP_MS || gain < -JUMP_MS) {
      // A pause between the two readings looks like a step back, so only a second look is believed.
      const confirmed = this.#runtime.wallNow() - monotonic - this.#wallOffset;
      if (gain > 0) this.#missed += gain;
      this.#wallOffset += gain > 0 ? gain : Math.min(confirmed, 0);
    }
    return (this.#latest = monotonic + this.#missed);
  }

  /** A time of this clock, in milliseconds since the epoch. */
  toWall(time: number): number {
    return Math.round(this.#runtime.wallNow() - (this.now() - time));
  }

  /** What `now()` last returned. For code that runs just after a reading, and to which an earlier time is harmless. */
  recently(): number {
    return this.#latest;
  }
}

/** How much of a lease the holder may count on: less 1% for clock drift, and a little for a timer that fires late. */
export function usable(leaseMs: number): number {
  return leaseMs * 0.99 - Math.min(leaseMs / 10, 25) - 2;
}
