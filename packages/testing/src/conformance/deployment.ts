import type { RedisAdapter } from 'redlatch';
import { startCluster, type RedisCluster } from '../cluster.js';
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
  ready(): Promise<void>;
  stop(): Promise<void>;
}

export async function startDeployment(topology: Topology): Promise<Deployment> {
  if (topology === 'cluster') {
    const cluster = await startCluster({ replicas: 1 });
    return {
      cluster,
      servers: cluster.servers,
      entryPoints: cluster.servers,
      primaryOf: async (key) => cluster.primaryOf(await cluster.slotOf(key)),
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
      ready: () => set.ready(),
      stop: () => set.stop(),
    };
  }
  const pair = await startReplicated();
  return {
    servers: [pair.primary, ...pair.replicas],
    entryPoints: [pair.primary],
    primaryOf: () => Promise.resolve(pair.primary),
    ready: () => Promise.resolve(),
    stop: () => pair.stop(),
  };
}
