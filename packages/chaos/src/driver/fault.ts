import type { Random } from '../random.js';

/**
 * Makes all of its choices at once, then causes the trouble and undoes it. It resolves to what it hit, or to
 * undefined if it had no effect, in which case it is not counted.
 */
export type Fault = (random: Random) => Promise<string | undefined>;

/** Faults that run one at a time. Lanes run side by side. */
export interface Lane {
  name: string;
  faults: Record<string, Fault>;
  /** Its part of the faults to be caused. */
  share: number;
}

/** Mostly brief; now and then longer than a lease. */
export function duration(random: Random): number {
  return random.between(20, random.pick([200, 200, 600, 1600]));
}
