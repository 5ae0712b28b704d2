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

const LAST_SLOT = 16_383;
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

interface ReplicatedSet {
  primaryOf(slot: number): Promise<RedisServer>;
  failover(primary: RedisServer): Promise<unknown>;
  ready(): Promise<unknown>;
  /** Speeds the return of a deposed primary as a replica. */
  demote?(old: RedisServer): Promise<unknown>;
}

function failoverFaults(set: ReplicatedSet): Record<string, Fault> {
  const onPrimary =
    (act: (primary: RedisServer, replaced: () => Promise<void>) => Promise<unknown>): Fault =>
    async (random) => {
      const slot = random.between(0, LAST_SLOT);
      await set.ready();
      const primary = await set.primaryOf(slot);
      await act(primary, () => waitFor(async () => (await set.primaryOf(slot)) !== primary, RECOVERY));
      await set.demote?.(primary);
      await set.ready();
      return `port ${primary.port}`;
    };
  return {
    'planned-failover': onPrimary((primary) => set.failover(primary)),
    'kill-primary': onPrimary(async (primary, replaced) => {
      await primary.kill();
      await replaced();
      await primary.restart();
    }),
    'stop-primary': onPrimary(async (primary, replaced) => {
      primary.pause();
      await replaced();
      primary.resume();
    }),
  };
}

async function standalone(journal: Journal): Promise<Deployment> {
  const server = await startRedis();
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
        journal.add({ type: 'dataLoss', from, to: now() });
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
      ...failoverFaults({
        ...set,
        primaryOf: () => set.primary(),
        // Two primaries stand side by side for longer than a lease. Then this does what Sentinel would do after ten seconds.
        async demote(old) {
          await sleep(WATCHDOG_MS * 1.5);
          const { host, port } = await set.primary();
          await old.command('REPLICAOF', host, String(port));
          await old.command('CLIENT', 'KILL', 'TYPE', 'normal');
          await old.command('CLIENT', 'KILL', 'TYPE', 'pubsub');
        },
      }),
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
      ...failoverFaults(set),
      reshard: async (random) => {
        const [draw, ms] = [random.between(0, LAST_SLOT), duration(random)];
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
  const servers = await Promise.all([1, 2, 3].map(() => startRedis()));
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
