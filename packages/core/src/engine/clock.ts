import { performance } from 'node:perf_hooks';

/** Above the jitter between two clocks that are read one after the other. */
const JUMP_MS = 20;

let wallOffset = Date.now() - performance.now();
let missed = 0;
const reading = { time: 0 };

/**
 * Milliseconds that never go back and that count a suspend, during which Linux stops the monotonic clock.
 * A forward step of the wall clock looks the same and counts too, which can only end a lease early.
 */
export function now(): number {
  const wall = Date.now();
  const monotonic = performance.now();
  const gain = wall - monotonic - wallOffset;
  if (gain > JUMP_MS || gain < -JUMP_MS) {
    // A pause between the two readings looks like a step back, so only a second look is believed.
    const confirmed = Date.now() - monotonic - wallOffset;
    if (gain > 0) missed += gain;
    wallOffset += gain > 0 ? gain : Math.min(confirmed, 0);
  }
  return (reading.time = monotonic + missed);
}

/** What `now()` last returned. For code that runs just after a reading, and to which an earlier time is harmless. */
export function recently(): number {
  return reading.time;
}

/** How much of a lease the holder may count on: less 1% for clock drift, and a little for a timer that fires late. */
export function usable(leaseMs: number): number {
  return leaseMs * 0.99 - Math.min(leaseMs / 10, 25) - 2;
}
