import { startRedis, waitFor } from '@redlatch/testing';
import { Journal } from '../history.js';
import { sum } from '../report.js';
import { Store } from '../store.js';
import { networkLane, workerLane } from './client-faults.js';
import { DEPLOYMENTS, isPrimary } from './deployments.js';
import { Worker } from './fleet.js';
import { findLeftovers } from './leftovers.js';
import { causeFaults, STALL_MS } from './schedule.js';
import type { Schedule } from './schedule.js';

export interface RunOptions extends Schedule {
  /** An empty directory for the history. */
  directory: string;
  /** The module under test. Default `redlatch`. */
  library?: string;
  /** How long the workers may take to finish once the faults have stopped. */
  finishMs?: number;
}

const WORKERS = 4;
/** At least what the other lanes leave, and more where a server fault does not stop the work for seconds. */
const SERVER_SHARE = { standalone: 0.1, sentinel: 0.06, cluster: 0.06, redlock: 0.2 };

/** Runs workers under faults on one topology, and leaves their history in the directory. */
export async function run(options: RunOptions): Promise<void> {
  const { topology, seed, directory, library = 'redlatch', finishMs = 40_000 } = options;
  const journal = new Journal(directory, 'driver');
  const cleanups: (() => unknown)[] = [];
  try {
    const storeServer = await startRedis();
    cleanups.push(() => storeServer.stop());
    const deployment = await DEPLOYMENTS[topology](journal);
    cleanups.push(() => deployment.stop());

    const { servers, sentinel } = deployment;
    const address = { host: storeServer.host, port: storeServer.port };
    const shared = { topology, seed, directory, library, sentinel, store: address };
    const workers: Worker[] = [];
    cleanups.push(() => Promise.all(workers.map((worker) => worker.stop())));
    while (workers.length < WORKERS)
      workers.push(await Worker.start(workers.length, shared, servers, journal));
    await waitFor(() => workers.every((worker) => worker.acquisitions > 0), {
      timeoutMs: STALL_MS,
      message: `every worker to take a lock; see ${directory}`,
    });

    const serverLane = { name: 'servers', faults: deployment.faults, share: SERVER_SHARE[topology] };
    const granted = (): number => sum(workers.map((worker) => worker.acquisitions));
    await causeFaults([serverLane, workerLane(workers), networkLane(workers)], options, granted, journal);
    await Promise.all(workers.map((worker) => worker.finish(finishMs)));

    const store = new Store(address);
    cleanups.push(() => store.close());
    const roles = await Promise.all(servers.map(isPrimary));
    const leftovers = await findLeftovers(servers.filter((_, index) => roles[index]));
    for (const entry of [...(await store.counters()), ...leftovers]) journal.add(entry);
  } finally {
    for (const cleanup of cleanups.reverse()) await cleanup();
    await journal.written();
  }
}
