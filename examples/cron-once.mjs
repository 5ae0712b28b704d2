// Every replica's scheduler starts this at about the same time, and one of them does the work.
//   for replica in 1 2 3; do node examples/cron-once.mjs & done; wait
import { close, locks, redis } from './connect.mjs';

// Without minHoldMs, a replica whose clock is late would find the lock free and send the report again.
// Make it longer than the replicas' skew and shorter than the schedule's period.
const hold = await locks.getLock('daily-report').tryLock({ minHoldMs: 60_000 });

if (hold) {
  try {
    await redis.incr('example:reports-sent');
    console.log('sent the report');
  } finally {
    await hold.unlock();
  }
} else {
  console.log('skipped: another replica has this run');
}
await close();
