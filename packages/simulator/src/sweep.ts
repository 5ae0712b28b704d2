import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { loadLua } from './server/index.js';
import { simulate } from './simulate.js';
import { addResult, addSummary, emptySummary, type Summary } from './summary.js';

export interface Sweep {
  readonly from: number;
  readonly seeds: number;
}

/** What a thread is given. Both arrays are shared memory. */
interface Job extends Sweep {
  /** How many seeds all threads have taken. */
  readonly taken: Int32Array;
  /** The offset of the seed that this thread is running. */
  readonly current: Int32Array;
}

/** Runs a range of seeds on `jobs` threads, each of which takes the next seed when it is free. */
export async function sweep(range: Sweep, jobs: number): Promise<Summary> {
  const taken = sharedInteger();
  const threads = Array.from({ length: jobs }, () =>
    runThread({ ...range, taken, current: sharedInteger() }),
  );
  const summary = emptySummary();
  for (const part of await Promise.all(threads)) addSummary(summary, part);
  return summary;
}

function sharedInteger(): Int32Array {
  return new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT));
}

function runThread(job: Job): Promise<Summary> {
  return new Promise((resolve, reject) => {
    new Worker(__filename, { workerData: job }).once('message', resolve).once('error', (cause) => {
      // Leaves no seeds for the other threads.
      Atomics.store(job.taken, 0, job.seeds);
      reject(new Error(`Seed ${job.from + Atomics.load(job.current, 0)} crashed`, { cause }));
    });
  });
}

async function work({ from, seeds, taken, current }: Job): Promise<void> {
  const vm = await loadLua();
  const summary = emptySummary();
  for (let offset; (offset = Atomics.add(taken, 0, 1)) < seeds;) {
    Atomics.store(current, 0, offset);
    addResult(summary, await simulate(vm, from + offset));
  }
  parentPort?.postMessage(summary);
}

if (!isMainThread && require.main === module) void work(workerData as Job);
