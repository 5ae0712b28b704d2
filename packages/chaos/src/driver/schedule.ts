import { setTimeout as sleep } from 'node:timers/promises';
import { now } from '../history.js';
import type { Journal } from '../history.js';
import type { Topology } from '../plan.js';
import { Random } from '../random.js';
import type { Lane } from './fault.js';

/** It goes on until it has reached both targets and has caused every kind of fault. */
export interface Schedule {
  topology: Topology;
  seed: string;
  acquisitions: number;
  faults: number;
}

/** Ends a run that gets nowhere, so that the checker can say why. */
export const STALL_MS = 60_000;
const MAX_REST_MS = 200;

/** Spreads the faults evenly over the acquisitions, so that a slow machine runs the same mix as a fast one. */
export async function causeFaults(
  lanes: Lane[],
  schedule: Schedule,
  granted: () => number,
  journal: Journal,
): Promise<void> {
  const failures: unknown[] = [];
  let progress = { acquisitions: 0, at: now() };

  /** Resolves to false if the run should end instead. */
  const reach = async (acquisitions: number): Promise<boolean> => {
    while (failures.length === 0) {
      if (granted() > progress.acquisitions) progress = { acquisitions: granted(), at: now() };
      if (now() - progress.at > STALL_MS) return false;
      if (progress.acquisitions >= acquisitions) return true;
      await sleep(20);
    }
    return false;
  };

  const runLane = async (lane: Lane): Promise<void> => {
    const random = new Random(`${schedule.seed}/${schedule.topology}/${lane.name}`);
    const unseen = new Set(Object.keys(lane.faults));
    const total = Math.max(Math.ceil(schedule.faults * lane.share), unseen.size);
    for (let caused = 0; ;) {
      for (const [name, fault] of random.shuffled(Object.entries(lane.faults))) {
        if (!(await reach(schedule.acquisitions * Math.min(caused / total, 1)))) return;
        if (caused >= total && unseen.size === 0) return;
        await sleep(random.between(0, MAX_REST_MS));
        const from = now();
        const target = await fault(random);
        if (target === undefined) continue;
        journal.add({ type: 'fault', lane: lane.name, name, target, from, to: now() });
        unseen.delete(name);
        caused++;
      }
    }
  };

  await Promise.all(lanes.map((lane) => runLane(lane).catch((error: unknown) => failures.push(error))));
  if (failures.length > 0) throw new AggregateError(failures, 'A fault could not be caused or undone');
  if (now() - progress.at > STALL_MS) {
    journal.add({
      type: 'error',
      worker: 'all',
      at: now(),
      message: `no lock was granted for ${STALL_MS} ms`,
    });
  }
}
