import { setTimeout as sleep } from 'node:timers/promises';
import { build, encodeIntoCompressedBase64 } from 'hdr-histogram-js';
import type { Redis } from 'ioredis';
import type { Job, Locker } from '../library.js';
import { cpuMicros } from './meters.js';

/** Milliseconds since the epoch. Tasks start at once; what comes before `from` is warm-up. */
export interface Window {
  from: number;
  to: number;
}

/** A stay under a lock, in microseconds on the monotonic clock that all processes share. */
export type Section = [name: number, shared: 0 | 1, entered: number, left: number];

export interface CyclesReport {
  cycles: number;
  cpuMicros: number;
  /** An HDR histogram of microseconds. */
  waits: string;
  /** Of the whole run, warm-up included. Empty when names are distinct. */
  sections: Section[];
  /** False if tasks are still waiting, which would disturb another run in this process. */
  drained: boolean;
}

const DRAIN_MS = 500;

/** Each name appears in proportion to the inverse of its rank. */
function zipfTable(names: number): number[] {
  return Array.from({ length: names }, (_, name) =>
    Array<number>(Math.round((10 * names) / (name + 1))).fill(name),
  ).flat();
}

function monotonicMicros(): number {
  return Number(process.hrtime.bigint()) / 1000;
}

export async function runCycles(
  job: Job,
  locker: Locker,
  data: Redis,
  window: Window,
): Promise<CyclesReport> {
  const { names, body, restMs, readShare, tasks } = job.workload;
  const from = performance.now() + window.from - Date.now();
  const to = from + window.to - window.from;
  const sharedNames = names === 'skewed' ? zipfTable(1000) : [0];
  const waits = build({ numberOfSignificantValueDigits: 3 });
  const waitingSince = new Float64Array(tasks).fill(NaN);
  const sections: Section[] = [];
  const inside = new Set<Promise<void>>();
  let cycles = 0;
  let nextName = 0;

  async function work(name: number, shared: boolean): Promise<void> {
    const entered = monotonicMicros();
    if (body === 'sleep') {
      await sleep(1);
    } else {
      const key = `${job.namespace}sold:${name}`;
      const sold = Number(await data.get(key));
      if (!shared) await data.set(key, sold + 1);
    }
    sections.push([name, shared ? 1 : 0, entered, monotonicMicros()]);
  }

  async function runTask(task: number): Promise<void> {
    let name = 0;
    let shared = false;
    let asked = 0;
    function granted(): Promise<unknown> | undefined {
      const now = performance.now();
      if (now >= to) return undefined;
      waitingSince[task] = NaN;
      if (now >= from) waits.recordValue(Math.round((now - asked) * 1000));
      if (body === 'none') return undefined;
      const working = work(name, shared);
      inside.add(working);
      return working.then(() => inside.delete(working));
    }
    for (asked = performance.now(); asked < to;) {
      name =
        names === 'distinct'
          ? nextName++
          : (sharedNames[Math.floor(Math.random() * sharedNames.length)] ?? 0);
      shared = Math.random() < readShare;
      waitingSince[task] = asked;
      await locker.run(job.namespace + name, granted, shared);
      if (restMs) await sleep(restMs);
      asked = performance.now();
      if (asked >= from && asked < to) cycles++;
    }
  }

  const finished = Promise.all(Array.from({ length: tasks }, (_, task) => runTask(task)));
  /** Sleeps, but rejects as soon as a task does. */
  const until = (time: number) => {
    const slept = sleep(Math.max(0, Math.ceil(time - performance.now()) + 1));
    return Promise.race([slept, finished.then(() => slept)]);
  };
  await until(from);
  const cpuBefore = cpuMicros();
  await until(to);
  const cpu = cpuMicros() - cpuBefore;
  const drained = await Promise.race([finished.then(() => true), sleep(DRAIN_MS, false)]);
  await Promise.all(inside);
  // A starved task is never granted the lock, so its wait so far counts too.
  for (const since of waitingSince) if (since < to) waits.recordValue(Math.round((to - since) * 1000));
  return { cycles, cpuMicros: cpu, waits: encodeIntoCompressedBase64(waits), sections, drained };
}
