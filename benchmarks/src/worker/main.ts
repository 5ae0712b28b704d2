// Answers each line of JSON on stdin with one on stdout, as the Java worker does, and ends with stdin.
import { createInterface } from 'node:readline';
import { Redis } from 'ioredis';
import { type Job, loadLibrary, type Locker } from '../library.js';
import { COUNTED } from './counted.js';
import { runCycles, type Window } from './cycles.js';

/** A job connects; a window then runs it. Counted workloads ignore the window's times. */
export type Request = { job: Job } | { window: Window };

let opened: { job: Job; locker: Locker; data: Redis } | undefined;

async function answer(request: Request): Promise<object> {
  if ('job' in request) {
    const { job } = request;
    const locker = await (await loadLibrary(job.library)).open?.(job);
    if (!locker) throw new Error(`${job.library} does not run in Node`);
    // Work under the lock has a connection of its own, the same for every library.
    const data = new Redis(job.servers[0]);
    await data.ping();
    opened = { job, locker, data };
    return {};
  }
  if (!opened) throw new Error('A job must come first');
  const { job, locker, data } = opened;
  const { type } = job.workload;
  return type === 'cycles' ? runCycles(job, locker, data, request.window) : COUNTED[type](job, locker, data);
}

createInterface({ input: process.stdin })
  .on('line', (line) => {
    void answer(JSON.parse(line) as Request).then((reply) => console.log(JSON.stringify(reply)));
  })
  .on('close', () => process.exit());
