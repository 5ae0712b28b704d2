import { checkCount, everyRunning, settle, startGroup, type StartNodes, type Stoppable } from './group.js';
import type { RedisServer } from './server.js';

export interface ReplicatedOptions {
  /** Default 1. */
  replicas?: number;
  /** More command-line arguments for every data server. */
  args?: string[];
}

export interface ReplicatedRedis extends Stoppable {
  readonly primary: RedisServer;
  readonly replicas: RedisServer[];
}

/** Starts a primary and its replicas, and resolves once they are in sync. */
export function startReplicated(options: ReplicatedOptions = {}): Promise<ReplicatedRedis> {
  return startGroup((start) => replicate(start, options));
}

export async function replicate(start: StartNodes, { replicas: count = 1, args }: ReplicatedOptions) {
  checkCount('replicas', count, 1);
  const [primary] = (await start(1, { args })) as [RedisServer];
  const replicas = await start(count, { args, config: [`replicaof ${primary.host} ${primary.port}`] });
  await settle('the replicas to be in sync', () =>
    everyRunning(replicas, (replica) => follows(replica, primary)),
  );
  return { primary, replicas };
}

/** Both ends must agree: a replica calls itself connected before the primary counts it towards WAIT. */
export async function follows(replica: RedisServer, primary: RedisServer): Promise<boolean> {
  const [role, , port, link] = (await replica.command('ROLE')) as unknown[];
  if (role !== 'slave' || port !== primary.port || link !== 'connected') return false;
  const info = (await primary.command('INFO', 'replication')) as string;
  return info.includes(`port=${replica.port},state=online`);
}
