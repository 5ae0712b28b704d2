import { setTimeout as sleep } from 'node:timers/promises';
import type { FaultProxy } from '@redlatch/testing';
import { duration } from './fault.js';
import type { Fault, Lane } from './fault.js';
import type { Worker } from './fleet.js';

export function workerLane(workers: Worker[]): Lane {
  const onWorker =
    (act: (worker: Worker, ms: number) => Promise<void>): Fault =>
    async (random) => {
      const [worker, ms] = [random.pick(workers), duration(random)];
      const { id, running } = worker;
      if (!running) return undefined;
      await act(worker, ms);
      return id;
    };
  return {
    name: 'workers',
    share: 0.15,
    faults: {
      'kill-worker': onWorker((worker) => worker.replace()),
      'stop-worker': onWorker((worker, ms) => worker.stopFor(ms)),
    },
  };
}

/** Each fault hits one worker's links: to all servers, or to about half of them. */
export function networkLane(workers: Worker[]): Lane {
  const onLinks =
    (act: (links: FaultProxy[], ms: number) => Promise<boolean>): Fault =>
    async (random) => {
      const [worker, ms] = [random.pick(workers), duration(random)];
      const all = random.shuffled([...worker.links.values()]);
      const links = random.oneIn(2) ? all : all.slice(0, Math.ceil(all.length / 2));
      const { id, running } = worker;
      if (!running) return undefined;
      const hit = await act(links, ms);
      for (const link of links) link.heal();
      return hit ? `${id}, ${links.length} of ${all.length} links` : undefined;
    };
  const lasting = (impair: (link: FaultProxy, ms: number) => void): Fault =>
    onLinks((links, ms) => {
      for (const link of links) impair(link, ms);
      return sleep(ms, true);
    });
  // A link to a replica sees no script, so its trap stays set and must not be set again.
  const traps = new Map<FaultProxy, Promise<boolean>>();
  const dropReply = (link: FaultProxy): Promise<boolean> => {
    const trap = traps.get(link) ?? link.dropNextReply(/^eval/i).then(() => traps.delete(link));
    traps.set(link, trap);
    return trap;
  };
  return {
    name: 'network',
    share: 0.79,
    faults: {
      'drop-reply': onLinks((links) =>
        Promise.race([...links.map((link) => dropReply(link)), sleep(500, false)]),
      ),
      reset: onLinks((links) => {
        for (const link of links) link.reset();
        return Promise.resolve(true);
      }),
      partition: lasting((link) => link.swallow()),
      refuse: lasting((link) => link.refuse()),
      delay: lasting((link, ms) => link.delay(Math.ceil(ms / 4))),
    },
  };
}
