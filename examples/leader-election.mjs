// Whoever holds the lock leads. Start several, then end or kill the leader.
//   node examples/leader-election.mjs
import { setTimeout as sleep } from 'node:timers/promises';
import { LockLostError, LockUnavailableError } from 'redlatch';
import { close, locks, redis } from './connect.mjs';

const shutdown = new AbortController();
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => shutdown.abort());

async function lead({ fencingToken, signal }) {
  console.log(`leading in term ${fencingToken}`);
  while (!signal.aborted && !shutdown.signal.aborted) {
    await redis.set('example:leader', process.pid);
    await sleep(100);
  }
}

while (!shutdown.signal.aborted) {
  console.log('standing by');
  try {
    await locks.getLock('leader').withLock(lead, { signal: shutdown.signal });
  } catch (error) {
    if (error instanceof LockLostError) console.log('deposed');
    else if (error instanceof LockUnavailableError) await sleep(1000);
    else if (error !== shutdown.signal.reason) throw error;
  }
}
await close();
