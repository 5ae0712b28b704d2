import type { RedisAdapter } from 'redlatch';
import { startCluster, type RedisCluster } from '../cluster.js';
import { running } from '../group.js';
import { startReplicated } from '../replicated.js';
import { startSentinel } from '../sentinel.js';
import type { RedisServer } from '../server.js';

export type Topology = RedisAdapter['topology'];

/** Servers in which every primary has one replica. */
export interface Deployment {
  readonly servers: RedisServer[];
  /** What a client is pointed at. */
  readonly entryPoints: RedisServer[];
  readonly sentinelName?: string;
  readonly cluster?: RedisCluster;
  primaryOf(key: string): Promise<RedisServer>;
  /** How long a primary may be silent before it is replaced. */
  replaceAfter(ms: number): Promise<unknown>;
  ready(): Promise<void>;
  stop(): Promise<void>;
}

function onEach(servers: RedisServer[], ...command: string[]): Promise<unknown> {
  return Promise.all(running(servers).map((server) => server.command(...command)));
}

export async function startDeployment(topology: Topology): Promise<Deployment> {
  if (topology === 'cluster') {
    const cluster = await startCluster({ replicas: 1 });
    return {
      cluster,
      servers: cluster.servers,
      entryPoints: cluster.servers,
      primaryOf: async (key) => cluster.primaryOf(await cluster.slotOf(key)),
      replaceAfter: (ms) => onEach(cluster.servers, 'CONFIG', 'SET', 'cluster-node-timeout', `${ms}`),
      ready: () => cluster.ready(),
      stop: () => cluster.stop(),
    };
  }
  if (topology === 'sentinel') {
    const set = await startSentinel({ replicas: 1, sentinels: 1 });
    return {
      servers: set.servers,
      entryPoints: set.sentinels,
      sentinelName: set.name,
      primaryOf: () => set.primary(),
      replaceAfter: (ms) =>
        onEach(set.sentinels, 'SENTINEL', 'SET', set.name, 'down-after-milliseconds', `${ms}`),
      ready: () => set.ready(),
      stop: () => set.stop(),
    };
  }
  const pair = await startReplicated();
  return {
    servers: [pair.primary, ...pair.replicas],
    entryPoints: [pair.primary],
    primaryOf: () => Promise.resolve(pair.primary),
    replaceAfter: () => Promise.resolve(),
    ready: () => Promise.resolve(),
    stop: () => pair.stop(),
  };
}
