import {
  checkCount,
  everyRunning,
  firstRunning,
  running,
  serverAt,
  settle,
  startGroup,
  type Stoppable,
} from './group.js';
import { follows, replicate } from './replicated.js';
import type { RedisServer } from './server.js';

const NAME = 'redlatch';
// Nothing but a role. Valkey leaves `master_down` on a peer after the failover that it voted for.
const HEALTHY_FLAGS = /^\w+(,master_down)?$/;

export interface SentinelOptions {
  /** Default 2. */
  replicas?: number;
  /** Default 3. */
  sentinels?: number;
  /** More command-line arguments for every data server. */
  args?: string[];
}

export interface RedisSentinel extends Stoppable {
  /** The name under which the Sentinels know the primary. */
  readonly name: string;
  readonly sentinels: RedisServer[];
  /** The data servers. The first one starts as the primary. */
  readonly servers: RedisServer[];
  /** The primary according to the Sentinels. */
  primary(): Promise<RedisServer>;
  /** Forces a failover and resolves to the new primary. The old one takes writes for some seconds more. */
  failover(): Promise<RedisServer>;
  /** Resolves once the running servers follow one primary and the running Sentinels know them and each other. */
  ready(): Promise<void>;
}

/** Starts a primary, its replicas, and Sentinels that replace a primary which has been silent for two seconds. */
export async function startSentinel(options: SentinelOptions = {}): Promise<RedisSentinel> {
  const { replicas = 2, sentinels: count = 3, args } = options;
  checkCount('sentinels', count, 1);
  return startGroup(async (start) => {
    const data = await replicate(start, { replicas, args });
    const servers = [data.primary, ...data.replicas];
    const config = [
      `sentinel monitor ${NAME} ${data.primary.host} ${data.primary.port} ${Math.floor(count / 2) + 1}`,
      `sentinel down-after-milliseconds ${NAME} 2000`,
      `sentinel failover-timeout ${NAME} 4000`,
      `sentinel parallel-syncs ${NAME} ${replicas}`,
    ];
    const sentinels = await start(count, { config, sentinel: true });
    // A Sentinel that stalls for two seconds does nothing for the next thirty. From Redis 7 on, that can be changed.
    await Promise.allSettled(sentinels.map((one) => one.command('SENTINEL', 'DEBUG', 'TILT-PERIOD', '1000')));
    await ready(sentinels, servers);
    return {
      name: NAME,
      sentinels,
      servers,
      primary: async () => primaryAccordingTo(firstRunning(sentinels), servers),
      failover: () => failover(sentinels, servers),
      ready: () => ready(sentinels, servers),
    };
  });
}

async function primaryAccordingTo(sentinel: RedisServer, servers: RedisServer[]): Promise<RedisServer> {
  const [, port] = (await sentinel.command('SENTINEL', 'GET-MASTER-ADDR-BY-NAME', NAME)) as string[];
  return serverAt(servers, port);
}

/** The primary that every running Sentinel names, if they all name the same. */
async function agreedPrimary(
  sentinels: RedisServer[],
  servers: RedisServer[],
): Promise<RedisServer | undefined> {
  const named = await Promise.all(
    running(sentinels).map((sentinel) => primaryAccordingTo(sentinel, servers)),
  );
  return new Set(named).size === 1 ? named[0] : undefined;
}

async function failover(sentinels: RedisServer[], servers: RedisServer[]): Promise<RedisServer> {
  const old = await primaryAccordingTo(firstRunning(sentinels), servers);
  let promoted: RedisServer | undefined;
  const replaced = async (): Promise<boolean> => {
    promoted = await agreedPrimary(sentinels, servers);
    // Refused while a failover is under way or no replica is fit; an attempt that was aborted is made again.
    if (promoted === old) await firstRunning(sentinels).command('SENTINEL', 'FAILOVER', NAME);
    return promoted !== undefined && promoted !== old;
  };
  await settle('the Sentinels to agree on a new primary', replaced);
  return promoted as RedisServer;
}

async function ready(sentinels: RedisServer[], servers: RedisServer[]): Promise<void> {
  const settled = async (): Promise<boolean> => {
    const primary = await agreedPrimary(sentinels, servers);
    if (primary?.state !== 'running') return false;
    const replicas = running(servers).filter((server) => server !== primary);
    const [role] = (await primary.command('ROLE')) as string[];
    const links = await Promise.all(replicas.map((replica) => follows(replica, primary)));
    if (role !== 'master' || !links.every(Boolean)) return false;
    return everyRunning(sentinels, async (sentinel) => {
      const peers = running(sentinels).filter((peer) => peer !== sentinel);
      const healthy = await healthyPorts(sentinel);
      return [primary, ...replicas, ...peers].every(({ port }) => healthy.includes(port));
    });
  };
  await settle('the Sentinel set to settle', settled);
}

/** The servers that a Sentinel knows and finds healthy. */
async function healthyPorts(sentinel: RedisServer): Promise<number[]> {
  const lists = [['MASTERS'], ['REPLICAS', NAME], ['SENTINELS', NAME]].map((query) =>
    sentinel.command('SENTINEL', ...query),
  );
  const entries = (await Promise.all(lists)).flat() as string[][];
  const field = (entry: string[], name: string) => entry[entry.indexOf(name) + 1];
  // A Sentinel that has not yet seen a former primary as a replica would undo its next promotion.
  const isStale = (entry: string[]) =>
    field(entry, 'flags') === 'slave' && field(entry, 'role-reported') !== 'slave';
  return entries
    .filter((entry) => HEALTHY_FLAGS.test(field(entry, 'flags') ?? '') && !isStale(entry))
    .map((entry) => Number(field(entry, 'port')));
}
