import { setTimeout as sleep } from 'node:timers/promises';
import { startCluster, startRedis, startSentinel, waitFor } from '@redlatch/testing';
import type { RedisServer } from '@redlatch/testing';
import { now } from '../history.js';
import type { Journal } from '../history.js';
import { WATCHDOG_MS } from '../plan.js';
import type { Topology, WorkerPlan } from '../plan.js';
import { duration } from './fault.js';
import type { Fault } from './fault.js';

export interface Deployment {
  /** The data servers. */
  servers: RedisServer[];
  sentinel?: WorkerPlan['sentinel'];
  /** Each ends with the deployment whole again. */
  faults: Record<string, Fault>;
  stop(): Promise<unknown>;
}

/** A write reaches the kernel before its reply leaves, so SIGKILL loses nothing that was acknowledged. */
const DURABLE = { args: ['--appendonly', 'yes', '--appendfsync', 'no'] };
const RECOVERY = { timeoutMs: 60_000 };

function onOne(servers: RedisServer[], act: (server: RedisServer, ms: number) => Promise<unknown>): Fault {
  return async (random) => {
    const server = random.pick(servers);
    await act(server, duration(random));
    return `port ${server.port}`;
  };
}

function commonFaults(servers: RedisServer[]): Record<string, Fault> {
  return {
    'stop-server': onOne(servers, async (server, ms) => {
      server.pause();
      await sleep(ms);
      server.resume();
    }),
    'flush-scripts': async () => {
      await Promise.all(servers.map((server) => server.command('SCRIPT', 'FLUSH')));
      return 'all servers';
    },
  };
}

async function crash(server: RedisServer, ms: number, keepData: boolean): Promise<void> {
  await server.kill();
  await sleep(ms);
  await server.restart({ keepData });
}

export async function isPrimary(server: RedisServer): Promise<boolean> {
  return ((await server.command('ROLE')) as unknown[])[0] === 'master';
}

/** Takes a primary away until its replica has been promoted, and then brings it back. */
function failoverFaults(
  choose: (draw: number) => Promise<RedisServer>,
  replaced: (primary: RedisServer, draw: number) => Promise<boolean>,
  set: { failover(primary: RedisServer): Promise<unknown>; ready(): Promise<unknown> },
): Record<string, Fault> {
  const onPrimary =
    (act: (primary: RedisServer, promoted: () => Promise<void>) => Promise<unknown>): Fault =>
    async (random) => {
      const draw = random.between(0, 16_383);
      await set.ready();
      const primary = await choose(draw);
      await act(primary, () => waitFor(() => replaced(primary, draw), RECOVERY));
      await set.ready();
      return `port ${primary.port}`;
    };
  return {
    'planned-failover': onPrimary((primary) => set.failover(primary)),
    'kill-primary': onPrimary(async (primary, promoted) => {
      await primary.kill();
      await promoted();
      await primary.restart();
    }),
    'stop-primary': onPrimary(async (primary, promoted) => {
      primary.pause();
      await promoted();
      primary.resume();
      await waitFor(async () => !(await isPrimary(primary)), RECOVERY);
    }),
  };
}

async function standalone(journal: Journal): Promise<Deployment> {
  const server = await startRedis(DURABLE);
  const servers = [server];
  return {
    servers,
    stop: () => server.stop(),
    faults: {
      ...commonFaults(servers),
      'kill-server': onOne(servers, (_, ms) => crash(server, ms, true)),
      'wipe-server': onOne(servers, async (_, ms) => {
        const from = now();
        await crash(server, ms, false);
        journal({ type: 'dataLoss', from, to: now() });
      }),
    },
  };
}

/** One replica, so that the one that confirmed a grant is the one that is promoted. */
async function sentinel(): Promise<Deployment> {
  const set = await startSentinel({ replicas: 1 });
  return {
    servers: set.servers,
    sentinel: { name: set.name, addresses: set.sentinels.map(({ host, port }) => ({ host, port })) },
    stop: () => set.stop(),
    faults: {
      ...commonFaults(set.servers),
      ...failoverFaults(
        () => set.primary(),
        async (old) => (await set.primary()) !== old,
        set,
      ),
    },
  };
}

async function cluster(): Promise<Deployment> {
  const set = await startCluster({ primaries: 3, replicas: 1 });
  return {
    servers: set.servers,
    stop: () => set.stop(),
    faults: {
      ...commonFaults(set.servers),
      ...failoverFaults(
        (slot) => set.primaryOf(slot),
        async (old, slot) => (await set.primaryOf(slot)) !== old,
        set,
      ),
      reshard: async (random) => {
        const [draw, ms] = [random.between(0, 16_383), duration(random)];
        await set.ready();
        // A ledger shares its slot with the locks that it serves.
        const from = await set.primaryOf(draw);
        const ledgers = ((await from.command('KEYS', 'redlatch:ledger*')) as string[]).sort();
        const key = ledgers[draw % ledgers.length];
        const roles = await Promise.all(set.servers.map(isPrimary));
        const others = set.servers.filter((server, index) => roles[index] && server !== from);
        const to = others[draw % others.length];
        if (key === undefined || to === undefined) return undefined;
        const slot = await set.slotOf(key);
        await set.moveSlot(slot, to, { during: () => sleep(ms) });
        return `slot ${slot}`;
      },
    },
  };
}

/** Three nodes, where the memory of any one can decide a vote. */
async function redlock(): Promise<Deployment> {
  const servers = await Promise.all([1, 2, 3].map(() => startRedis(DURABLE)));
  return {
    servers,
    stop: () => Promise.all(servers.map((server) => server.stop())),
    faults: {
      ...commonFaults(servers),
      'kill-server': onOne(servers, (server, ms) => crash(server, ms, true)),
      'wipe-server': onOne(servers, async (server, ms) => {
        await crash(server, ms, false);
        // Keeps the nodes that have forgotten a live lease to a minority.
        await sleep(WATCHDOG_MS);
      }),
    },
  };
}

export const DEPLOYMENTS: Record<Topology, (journal: Journal) => Promise<Deployment>> = {
  standalone,
  sentinel,
  cluster,
  redlock,
};
