import { setTimeout as sleep } from 'node:timers/promises';
import { startRedis, waitFor } from '@redlatch/testing';
import { now, openJournal } from '../history.js';
import type { Journal } from '../history.js';
import type { Topology } from '../plan.js';
import { Random } from '../random.js';
import { sum } from '../report.js';
import { Store } from '../store.js';
import { networkLane, workerLane } from './client-faults.js';
import { DEPLOYMENTS, isPrimary } from './deployments.js';
import type { Lane } from './fault.js';
import { Worker } from './fleet.js';
import { findLeftovers } from './leftovers.js';

export interface RunOptions {
  topology: Topology;
  seed: string;
  /** An empty directory for the history. */
  directory: string;
  /** The run goes on until it has reached both targets and has caused every kind of fault. */
  acquisitions: number;
  faults: number;
  /** The module under test. Default `redlatch`. */
  library?: string;
  /** How long the workers may take to finish once the faults have stopped. */
  finishMs?: number;
}

const WORKERS = 4;
/** Ends a run that gets nowhere, so that the checker can say why. */
const STALL_MS = 60_000;

/** Runs workers under faults on one topology, and leaves their history in the directory. */
export async function run(options: RunOptions): Promise<void> {
  const { topology, seed, directory, library = 'redlatch', finishMs = 40_000 } = options;
  const journal = openJournal(directory, 'driver');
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

    const serverLane = { name: 'servers', faults: deployment.faults, restMs: 2000 };
    await causeFaults([serverLane, workerLane(workers), networkLane(workers)], workers, options, journal);
    await Promise.all(workers.map((worker) => worker.finish(finishMs)));

    const store = new Store(address);
    cleanups.push(() => store.close());
    const roles = await Promise.all(servers.map(isPrimary));
    const leftovers = await findLeftovers(servers.filter((_, index) => roles[index]));
    [...(await store.counters()), ...leftovers].forEach(journal);
  } finally {
    for (const cleanup of cleanups.reverse()) await cleanup();
  }
}

async function causeFaults(
  lanes: Lane[],
  workers: Worker[],
  options: RunOptions,
  journal: Journal,
): Promise<void> {
  const unseen = new Set(lanes.flatMap((lane) => Object.keys(lane.faults)));
  let faults = 0;
  let progress = { acquisitions: 0, at: now() };
  let failure: Error | undefined;

  const done = (): boolean => {
    const acquisitions = sum(workers.map((worker) => worker.acquisitions));
    if (acquisitions > progress.acquisitions) progress = { acquisitions, at: now() };
    if (failure || now() - progress.at > STALL_MS) return true;
    return unseen.size === 0 && faults >= options.faults && acquisitions >= options.acquisitions;
  };

  const runLane = async (lane: Lane): Promise<void> => {
    const random = new Random(`${options.seed}/${options.topology}/${lane.name}`);
    for (;;) {
      for (const [name, fault] of random.shuffled(Object.entries(lane.faults))) {
        await sleep(random.between(0, lane.restMs));
        if (done()) return;
        const from = now();
        const target = await fault(random);
        if (target === undefined) continue;
        journal({ type: 'fault', name, target, from, to: now() });
        unseen.delete(name);
        faults++;
      }
    }
  };

  await Promise.all(
    lanes.map((lane) => runLane(lane).catch((error: unknown) => (failure ??= error as Error))),
  );
  if (failure) throw failure;
  if (now() - progress.at > STALL_MS) {
    journal({ type: 'error', worker: 'all', at: now(), message: `no lock was granted for ${STALL_MS} ms` });
  }
}
