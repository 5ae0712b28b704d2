import type { Random } from '@redlatch/chaos';
import type { Client, Deployment } from './deployment.js';

const OUTAGES = ['partition', 'half-open', 'pause', 'kill'] as const;

/** Schedules the partitions, pauses and kills of a run. All are over by `calmAt`. */
export function scheduleOutages(deployment: Deployment, replaceKilled: () => void): void {
  const { world, plan, network } = deployment;
  const random = deployment.randomFor('outages');
  for (const name of OUTAGES.filter((outage) => plan.faults.includes(outage))) {
    for (let left = random.between(1, plan.scenario === 'long' ? 20 : 2); left > 0; left--) {
      const from = random.between(1, plan.calmAt - 1);
      const to =
        name === 'kill' ? from : Math.min(from + random.between(1, 2 * plan.watchdogMs), plan.calmAt);
      world.at(from, () => {
        const client = random.pick(deployment.living);
        const { host } = client;
        if (host.paused || !network.strikes(name, 1)) return;
        const cuts = name === 'partition' || name === 'half-open';
        const lane = cuts ? 'network' : 'workers';
        deployment.record({ type: 'fault', lane, name, target: host.name, from, to });
        if (cuts) {
          partition(client, to, random, name === 'half-open');
        } else if (name === 'pause') {
          deployment.record({ type: 'stopped', worker: host.name, from, to });
          host.pause();
          world.at(to, () => host.resume());
        } else {
          deployment.record({ type: 'exit', worker: host.name, at: from, hung: false });
          host.kill();
          replaceKilled();
        }
      });
    }
  }
}

/** Cuts a client off from some of the servers, in one direction or both. `halfOpen` stalls the user's connection alone. */
function partition({ connections }: Client, until: number, random: Random, halfOpen: boolean): void {
  const stalls = halfOpen || random.oneIn(2);
  const directions = random.pick([['toServer'], ['toClient'], ['toServer', 'toClient']] as const);
  for (const { user, own } of random.shuffled(connections).slice(0, random.between(1, connections.length))) {
    for (const connection of halfOpen ? [user] : [user, own])
      for (const direction of directions) connection[direction].cut(until, stalls);
  }
}
