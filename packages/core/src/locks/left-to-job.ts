import type { Scheduler, Timer } from '../runtime/scheduler.js';
import type { Hold } from './hold.js';

const FIRST_CHECK_MS = 250;
const LAST_CHECK_MS = 100;

/**
 * A `lock()` with an `owner` string and a fixed lease is left to a job, which unlocks it from another process. Asking
 * Redis at growing intervals, and once more just before the lease ends, tells that from a lease that ran out.
 */
export function leaveToJob(scheduler: Scheduler, hold: Hold): void {
  const { clock } = scheduler;
  const startedAt = clock.now();
  let timer: Timer | undefined;
  const schedule = (): void => {
    const untilLast = hold.remainingMs() - LAST_CHECK_MS;
    if (untilLast > 1)
      timer = scheduler.after(Math.min(Math.max(clock.now() - startedAt, FIRST_CHECK_MS), untilLast), check);
  };
  const check = (): void => {
    hold.lease.verify();
    schedule();
  };
  for (const member of hold.members) member.leaveToJob();
  hold.onEnd(() => timer && scheduler.clear(timer));
  schedule();
}
