import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import type { Redis } from 'ioredis';
import { type Held, type Job, LEASE_MS, type Locker } from '../library.js';
import { commandCount, redisCpuMicros } from '../redis-info.js';
import type { Sample } from '../scenario.js';
import { cpuMicros, liveBytes } from './meters.js';

type Measure = (job: Job, locker: Locker, redis: Redis) => Promise<Sample>;

const nothing = () => undefined;

async function inParallel(count: number, tasks: number, step: (index: number) => Promise<unknown>) {
  let next = 0;
  const runTask = async () => {
    while (next < count) await step(next++);
  };
  await Promise.all(Array.from({ length: tasks }, runTask));
}

/** Stays for a whole lease, three renewal rounds, so that a lock that was not renewed is gone at the end. */
const held: Measure = async ({ workload, namespace }, { hold }, redis) => {
  if (!hold) throw new Error('This library cannot hold a lock');
  const { count, tasks, leaseMs = LEASE_MS } = workload;
  const holds = Array<Held>(count);
  const bytesBefore = liveBytes();
  await inParallel(count, tasks, async (index) => (holds[index] = await hold(namespace + index)));
  const heapEach = (liveBytes() - bytesBefore) / count;

  const redisBefore = redisCpuMicros(await redis.info('cpu'));
  const cpuBefore = cpuMicros();
  await sleep((2 * leaseMs) / 3);
  const roundCpu = (cpuMicros() - cpuBefore) / 2000;
  const roundRedisCpu = (redisCpuMicros(await redis.info('cpu')) - redisBefore) / 2000;

  // Sampling the event loop costs CPU, so it has the third round to itself.
  const delays = monitorEventLoopDelay({ resolution: 1 });
  delays.enable();
  await sleep(leaseMs / 3);
  delays.disable();

  const believed = holds.filter((each) => ('isAcquired' in each ? each.isAcquired : each.remainingMs > 0));
  const stored = Number(await redis.eval("return #redis.call('keys', ARGV[1])", 0, `*${namespace}*`));
  const lost = count - Math.min(stored, believed.length);
  return { roundCpu, roundRedisCpu, heapEach, stall: delays.max / 1e6, lost };
};

/** Queues every waiter behind a holder, then lets them through. */
const waiters: Measure = async ({ workload: { count, tasks }, namespace }, { run }) => {
  let inside = 0;
  async function body() {
    if (++inside > 1) throw new Error('Exclusion failed: two waiters were inside together');
    await nextTurn();
    inside--;
  }
  await inParallel(Math.min(count, 10_000), tasks, () => run(namespace, body, false));

  let open: () => void = nothing;
  const gate = new Promise<void>((resolve) => (open = resolve));
  const holder = run(namespace, () => gate, false);
  const bytesBefore = liveBytes();
  let cpu = -cpuMicros();
  const queued = Array.from({ length: count }, () => run(namespace, body, false));
  await nextTurn();
  cpu += cpuMicros();
  const heapEach = (liveBytes() - bytesBefore) / count;
  cpu -= cpuMicros();
  const started = performance.now();
  open();
  await Promise.all([holder, ...queued]);
  const throughput = (count * 1000) / (performance.now() - started);
  return { throughput, clientCpu: (cpu + cpuMicros()) / count, heapEach };
};

/** The heap after the first tenth of the cycles, against the heap after all of them. */
const soak: Measure = async ({ workload: { count, tasks }, namespace }, { run }) => {
  let nextName = 0;
  const cycle = () => run(namespace + nextName++, nothing, false);
  const started = performance.now();
  await inParallel(count / 10, tasks, cycle);
  const bytesBefore = liveBytes();
  await inParallel(count - count / 10, tasks, cycle);
  const throughput = (count * 1000) / (performance.now() - started);
  return { throughput, heapGrowth: (liveBytes() - bytesBefore) / 1e6 };
};

const reentry: Measure = async ({ workload: { count }, namespace }, { run }, redis) => {
  const sample: Sample = {};
  async function reenter() {
    const commandsBefore = commandCount(await redis.info('stats'));
    const started = performance.now();
    await inParallel(count, 1, () => run(namespace, nothing, false));
    sample.throughput = (count * 1000) / (performance.now() - started);
    // The first INFO is itself counted.
    sample.commands = commandCount(await redis.info('stats')) - commandsBefore - 1;
  }
  await run(namespace, reenter, false);
  return sample;
};

/** The workloads that do a set amount, in one process, and not as much as they can in a set time. */
export const COUNTED = { held, waiters, soak, reentry };
