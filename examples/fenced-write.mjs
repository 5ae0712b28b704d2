// A holder that is paused past its lease wakes up and writes. The store rejects it by its fencing token.
//   node examples/fenced-write.mjs
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { LockLostError } from 'redlatch';
import { close, locks, redis } from './connect.mjs';

// The store checks and writes in one step. In SQL: UPDATE ... SET body = $1, fence = $2 WHERE fence <= $2
const WRITE_UNLESS_STALE = `
  if tonumber(ARGV[1]) < tonumber(redis.call('HGET', KEYS[1], 'fence') or 0) then return 0 end
  redis.call('HSET', KEYS[1], 'fence', ARGV[1], 'body', ARGV[2])
  return 1`;

async function write(author, { fencingToken }) {
  const accepted = await redis.eval(WRITE_UNLESS_STALE, 1, 'example:document', fencingToken, author);
  console.log(`${author}: write ${accepted ? 'accepted' : 'rejected'}`);
}

const lock = locks.getLock('document');

if (process.argv[2] === 'paused') {
  try {
    await lock.withLock(async (hold) => {
      await new Promise((sent) => process.send('holding', sent));
      process.kill(process.pid, 'SIGSTOP'); // Like a long garbage collection or a frozen VM.
      await write('paused holder', hold);
    });
  } catch (error) {
    if (!(error instanceof LockLostError)) throw error;
    console.log('paused holder: told that the lock was lost');
  }
} else {
  const paused = fork(fileURLToPath(import.meta.url), ['paused']);
  await once(paused, 'message');
  await lock.withLock((hold) => write('next holder', hold)).finally(() => paused.kill('SIGCONT'));
  await once(paused, 'exit');
}
await close();
