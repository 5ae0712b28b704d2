import { agreeOnEpochs, isSettled, nodeOf, ownerOf, viewOf } from './cluster-view.js';
import {
  checkCount,
  everyRunning,
  firstRunning,
  running,
  settle,
  startGroup,
  type Stoppable,
} from './group.js';
import { createQueue, type Queue } from './queue.js';
import type { RedisServer } from './server.js';

const SLOTS = 16_384;
const CONFIG = [
  'cluster-enabled yes',
  // A replica stands for election however long it was cut off, and stays with its shard.
  'cluster-replica-validity-factor 0',
  'cluster-allow-replica-migration no',
  // CLUSTER SLOTS hides a replica until something has been replicated to it.
  'repl-ping-replica-period 1',
];

export interface ClusterOptions {
  /** Default 3. */
  primaries?: number;
  /** Replicas of each primary. Default 0. */
  replicas?: number;
  /** More command-line arguments for every node. */
  args?: string[];
}

export interface RedisCluster extends Stoppable {
  /** The nodes that start as primaries, then the replicas. */
  readonly servers: RedisServer[];
  primaryOf(slot: number): Promise<RedisServer>;
  slotOf(key: string): Promise<number>;
  /** Migrates a slot and its keys. `during` runs once the slot is marked as migrating, before any key has moved. */
  moveSlot(slot: number, to: RedisServer, options?: { during?: () => Promise<void> }): Promise<void>;
  /** Promotes a replica of `primary`, by force if that is down or paused, and resolves to it. */
  failover(primary: RedisServer): Promise<RedisServer>;
  /** Resolves once the running nodes agree, serve every slot, and have their replicas in sync. */
  ready(): Promise<void>;
}

/** Starts a Cluster. With replicas, it replaces a primary which has been silent for two seconds. */
export function startCluster({
  primaries = 3,
  replicas = 0,
  args,
}: ClusterOptions = {}): Promise<RedisCluster> {
  return startGroup(async (start) => {
    checkCount('primaries', primaries, 1);
    checkCount('replicas', replicas, 0);
    // Where no replica can take over, a short timeout would only let a stalled node bring the Cluster down.
    const config = [...CONFIG, `cluster-node-timeout ${replicas > 0 ? 2000 : 15_000}`];
    const servers = await start(primaries * (1 + replicas), { args, config });
    await form(servers, primaries);
    const inTurn = createQueue();
    return {
      servers,
      primaryOf: async (slot) => ownerOf(await viewOf(servers), slot).server,
      slotOf: async (key) => (await firstRunning(servers).command('CLUSTER', 'KEYSLOT', key)) as number,
      moveSlot: (slot, to, options) => moveSlot(servers, inTurn, slot, to, options?.during),
      failover: (primary) => failover(servers, primary),
      ready: () => ready(servers),
    } satisfies Partial<RedisCluster>;
  });
}

function ready(servers: RedisServer[]): Promise<void> {
  return settle('the Cluster to settle', () => isSettled(servers));
}

async function form(servers: RedisServer[], primaries: number): Promise<void> {
  const firstSlot = (shard: number) => Math.round((shard * SLOTS) / primaries);
  for (const [index, server] of servers.entries()) {
    await server.command('CLUSTER', 'SET-CONFIG-EPOCH', String(index + 1));
    if (index < primaries) {
      const length = firstSlot(index + 1) - firstSlot(index);
      const slots = Array.from({ length }, (_, offset) => String(firstSlot(index) + offset));
      await server.command('CLUSTER', 'ADDSLOTS', ...slots);
    }
  }
  // Introducing every pair is much quicker than waiting for gossip.
  for (const [index, server] of servers.entries()) {
    for (const peer of servers.slice(0, index))
      await server.command('CLUSTER', 'MEET', peer.host, String(peer.port));
  }
  for (const [index, replica] of servers.slice(primaries).entries()) {
    const id = (await servers[index % primaries]?.command('CLUSTER', 'MYID')) as string;
    await settle('a replica to meet its primary', () => replica.command('CLUSTER', 'REPLICATE', id));
  }
  await ready(servers);
}

async function moveSlot(
  servers: RedisServer[],
  inTurn: Queue,
  slot: number,
  to: RedisServer,
  during?: () => Promise<void>,
) {
  const view = await viewOf(servers);
  const source = ownerOf(view, slot);
  const target = nodeOf(view, to);
  if (!target.flags.includes('master')) throw new Error(`The server on port ${to.port} is not a primary.`);
  if (source === target) return during?.();

  const setSlot = (server: RedisServer, ...args: string[]) =>
    server.command('CLUSTER', 'SETSLOT', `${slot}`, ...args);
  await setSlot(to, 'IMPORTING', source.id);
  await setSlot(source.server, 'MIGRATING', target.id);
  try {
    await during?.();
  } finally {
    await settle(`the keys of slot ${slot} to move`, async () => {
      const keys = (await source.server.command('CLUSTER', 'GETKEYSINSLOT', `${slot}`, '1000')) as string[];
      if (keys.length === 0) return true;
      await source.server.command(
        'MIGRATE',
        to.host,
        `${to.port}`,
        '',
        '0',
        '5000',
        'REPLACE',
        'KEYS',
        ...keys,
      );
      return false;
    });
    await inTurn(async () => {
      // The target takes an epoch above all that it has heard of. Had it missed the source's latest, the other nodes
      // would keep the slot with the source and talk the target out of it, and the two would redirect to each other.
      await settle('the nodes to agree on their epochs', () => agreeOnEpochs(servers));
      // They would do the same if the source disowned the slot first.
      await setSlot(to, 'NODE', target.id);
      await setSlot(source.server, 'NODE', target.id);
    });
  }
  await settle(`every node to learn that slot ${slot} has moved`, () =>
    everyRunning(servers, async (server) => ownerOf(await viewOf(servers, server), slot).server === to),
  );
}

async function failover(servers: RedisServer[], primary: RedisServer): Promise<RedisServer> {
  const view = await viewOf(servers);
  const { id, slots } = nodeOf(view, primary);
  const slot = slots[0]?.[0];
  const replica = running(servers).find((server) => nodeOf(view, server).primaryId === id);
  if (slot === undefined || !replica) {
    throw new Error(`The server on port ${primary.port} is not a primary with a running replica.`);
  }

  let askAgainAt = 0;
  let promoted = primary;
  await settle('a replica to be promoted', async () => {
    promoted = ownerOf(await viewOf(servers, replica), slot).server;
    if (promoted === primary && Date.now() >= askAgainAt) {
      await replica.command('CLUSTER', 'FAILOVER', ...(primary.state === 'running' ? [] : ['FORCE']));
      // Redis abandons a manual failover after five seconds.
      askAgainAt = Date.now() + 5_500;
    }
    return (
      promoted !== primary &&
      everyRunning(
        servers,
        async (server) => ownerOf(await viewOf(servers, server), slot).server === promoted,
      )
    );
  });
  return promoted;
}
