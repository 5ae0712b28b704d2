import { setTimeout as sleep } from 'node:timers/promises';
import type { RedisServer } from '@redlatch/testing';
import { build, decodeFromCompressedBase64 } from 'hdr-histogram-js';
import type { Job } from '../library.js';
import { redisCpuMicros } from '../redis-info.js';
import type { Sample } from '../scenario.js';
import type { CyclesReport } from '../worker/cycles.js';
import { checkExclusion } from './exclusion.js';
import type { WorkerProcess } from './worker-process.js';

export interface Timing {
  warmupMs: number;
  measureMs: number;
}

const ANSWER_MS = 60_000;
const COUNTED_MS = 20 * 60_000;
const HEALTHY_MS = 200;

const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);

/** One measurement. `reusable` says whether the workers fell idle afterwards. */
export async function runTrial(
  job: Job,
  workers: WorkerProcess[],
  servers: [RedisServer, ...RedisServer[]],
  { warmupMs, measureMs }: Timing,
): Promise<{ sample: Sample; reusable: boolean }> {
  const { type, topology, body, permits, silentNode, minWarmupMs = 0 } = job.workload;
  // Redlock nodes are never flushed, since a node that has lost its data must sit out a lease.
  if (topology !== 'redlock') await Promise.all(servers.map((server) => server.command('FLUSHALL')));
  await Promise.all(
    workers.map((worker, index) => {
      const own = job.workload.names === 'distinct' ? `${job.namespace}${index}:` : job.namespace;
      return worker.ask({ job: { ...job, namespace: own } }, ANSWER_MS);
    }),
  );
  const runAll = <Reply>(from: number, to: number, timeoutMs = to - Date.now() + ANSWER_MS) =>
    Promise.all(workers.map((worker) => worker.ask<Reply>({ window: { from, to } }, timeoutMs)));

  if (type !== 'cycles') {
    const [sample = {}] = await runAll<Sample>(0, 0, COUNTED_MS);
    return { sample, reusable: false };
  }

  const silent = silentNode ? servers.at(-1) : undefined;
  async function redisCpuAt(time: number): Promise<number> {
    await sleep(Math.max(0, time - Date.now()));
    const answering = servers.filter((server) => server !== silent);
    return sum(
      (await Promise.all(answering.map((server) => server.command('INFO', 'cpu')))).map(redisCpuMicros),
    );
  }
  if (silent) await runAll(Date.now(), Date.now() + HEALTHY_MS);
  silent?.pause();
  const from = Date.now() + Math.max(warmupMs, minWarmupMs);
  const to = from + measureMs;
  const [reports, cpuBefore, cpuAfter] = await Promise.all([
    runAll<CyclesReport>(from, to),
    redisCpuAt(from),
    redisCpuAt(to),
  ]).finally(() => silent?.resume());

  const sections = reports.flatMap((report) => report.sections);
  const counters = [...new Set(sections.map(([name]) => `${job.namespace}sold:${name}`))];
  const sold =
    body === 'sale' && counters.length > 0
      ? sum(((await servers[0].command('MGET', ...counters)) as unknown[]).map(Number))
      : undefined;
  checkExclusion(sections, permits, sold);
  return {
    sample: summarise(reports, measureMs, cpuAfter - cpuBefore),
    reusable: !silent && reports.every((report) => report.drained),
  };
}

function summarise(reports: CyclesReport[], measureMs: number, redisCpu: number): Sample {
  const waits = build({ numberOfSignificantValueDigits: 3 });
  for (const report of reports) waits.add(decodeFromCompressedBase64(report.waits));
  const cycles = sum(reports.map((report) => report.cycles));
  const clientCpu = sum(reports.map((report) => report.cpuMicros));
  return {
    throughput: (cycles * 1000) / measureMs,
    p50: waits.getValueAtPercentile(50) / 1000,
    p99: waits.getValueAtPercentile(99) / 1000,
    max: waits.maxValue / 1000,
    ...(cycles > 0 && { redisCpu: redisCpu / cycles, clientCpu: clientCpu / cycles }),
  };
}
