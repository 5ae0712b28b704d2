import { runInFrames } from '../ownership/scope.js';
import type { BaseHold } from './base-hold.js';

/** Runs a `withLock` callback inside its hold, releases the hold, and then calls `fail` or `succeed`. */
export function runUnder<H extends BaseHold, T>(
  hold: H,
  fn: (hold: H) => T | PromiseLike<T>,
  fail: (error: unknown) => void,
  succeed: (value: T) => void,
): void {
  const { members } = hold;
  const leave = (then: () => void): void => {
    for (const member of members) member.running = false;
    hold.release(then);
  };
  // A release that is not confirmed yet takes nothing from work that was done under the lock.
  const returned = (value: T): void => leave(() => (hold.loss ? fail(hold.loss) : succeed(value)));
  const threw = (error: unknown): void => leave(() => fail(error));

  for (const member of members) member.running = true;
  let result: T | PromiseLike<T>;
  try {
    result = runInFrames(members, fn, hold);
  } catch (error) {
    return threw(error);
  }
  if (typeof result === 'object' || typeof result === 'function')
    Promise.resolve(result).then(returned, threw);
  else returned(result);
}
