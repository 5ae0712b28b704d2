import { setTimeout as sleep } from 'node:timers/promises';
import { now } from '../history.js';
import { BACKOFF_MS } from './task.js';
import type { Context } from './task.js';

const COUNT = 3;
/** Ends the wait for a latch whose job died with its worker. */
const TTL_MS = 3000;

/** Sets a new latch, posts a job for each count, and waits. Resolves to whether the latch opened. */
export async function awaitLatch({ locks, recorder, store }: Context, name: string): Promise<boolean> {
  const latch = locks.getCountDownLatch(name);
  let id: string | undefined;
  try {
    recorder.journal.add({ type: 'latch', name, at: now(), count: COUNT, ttlMs: TTL_MS });
    await recorder.journal.written();
    if (!(await latch.trySetCount(COUNT, { ttlMs: TTL_MS }))) throw new Error(`${name} was set already`);
    await store.postJobs('latches', Array<string>(COUNT).fill(name));
    id = recorder.call({ kind: 'latch', names: [name] });
    await latch.wait();
    recorder.end(id, 'opened');
    return true;
  } catch (error) {
    recorder.failed(error, id);
    return false;
  } finally {
    await sleep(BACKOFF_MS);
  }
}

/** Counts down for whichever process posted the next job. */
export async function runLatchJob({ locks, recorder, store }: Context): Promise<void> {
  const name = await store.takeJob('latches');
  if (name !== null) {
    recorder.journal.add({ type: 'countDown', name, at: now() });
    await recorder.journal.written();
    await locks
      .getCountDownLatch(name)
      .countDown()
      .catch((error: unknown) => recorder.failed(error));
  }
  await sleep(BACKOFF_MS / 4);
}
