import type { LockEvents } from 'redlatch';

export interface Reporter {
  listeners: { [E in keyof LockEvents]?: (event: LockEvents[E]) => void };
  /** Closes the books on the holds whose end it will not hear of. */
  finish: () => void;
}
