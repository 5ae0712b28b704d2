import { createLockClient, createRedlockClient, type LockClient, type RedlockClient } from 'redlatch';
import { CliError } from '../exit.js';
import { messageOf } from '../output.js';
import type { Connection, Server, Target } from './driver.js';
import { loadDriver, type ClientName } from './load-driver.js';
import { addressOf, parseEndpoint } from './endpoint.js';

export interface GlobalOptions {
  url?: string[];
  cluster?: boolean;
  sentinel?: string;
  prefix: string;
  replicas?: number;
  client?: ClientName;
  json?: boolean;
}

export interface Deployment {
  locks: LockClient | RedlockClient;
  redlock: boolean;
  connections: Connection[];
  /** Why each of a minority of Redlock nodes could not be reached. */
  unreachable: { address: string; reason: string }[];
}

const ANSWER_WITHIN_S = 5;

export function answered<T>(request: Promise<T>): Promise<T> {
  let timer: NodeJS.Timeout;
  const silence = new Promise<never>((_, reject) => {
    timer = setTimeout(
      () => reject(new CliError('CONNECTION_FAILED', `no answer within ${String(ANSWER_WITHIN_S)} s`)),
      ANSWER_WITHIN_S * 1000,
    );
  });
  return Promise.race([request, silence]).finally(() => clearTimeout(timer));
}

function targetsOf({ url, cluster, sentinel }: GlobalOptions): Target[] {
  const urls = (url ?? [process.env.REDIS_URL ?? '']).flatMap((list) => list.split(/[\s,]+(?=rediss?:\/\/)/));
  const [first, ...others] = urls
    .filter((text) => text.trim())
    .map((text) => parseEndpoint(text, sentinel === undefined ? 6379 : 26379));
  // No default: machines that each lock on their own localhost exclude nobody.
  if (!first)
    throw new CliError('USAGE', 'Name the server with --url or REDIS_URL, as in redis://host:6379.');
  const endpoints = [first, ...others] as const;
  if (sentinel !== undefined) {
    const sentinelPassword = process.env.REDIS_SENTINEL_PASSWORD;
    return [{ topology: 'sentinel', endpoints, name: sentinel, sentinelPassword }];
  }
  if (cluster) {
    if (first.database !== 0)
      throw new CliError('USAGE', 'With --cluster, leave the database out of the URL.');
    return [{ topology: 'cluster', endpoints }];
  }
  if (new Set(endpoints.map(addressOf)).size < endpoints.length) {
    throw new CliError('USAGE', 'A server is named twice. Redlock needs independent servers.');
  }
  return endpoints.map((endpoint) => ({ topology: 'standalone', endpoints: [endpoint] }));
}

/** Taken for a single server, a Cluster node would show only its own share of the locks. */
async function assertSingleServer(server: Server): Promise<void> {
  // A user who may not ask is taken at their word.
  const info = await answered(server.command('INFO', 'server')).catch(() => '');
  const mode = /^\w+_mode:(cluster|sentinel)/m.exec(String(info))?.[1];
  if (mode === undefined) return;
  const option = mode === 'cluster' ? '--cluster' : '--sentinel NAME';
  throw new CliError('USAGE', `${server.address} runs in ${mode} mode. Add ${option}.`);
}

export async function connect(options: GlobalOptions, watchdogMs?: number): Promise<Deployment> {
  const { prefix, replicas } = options;
  const targets = targetsOf(options);
  const redlock = targets.length > 1;
  if (redlock && replicas !== undefined) throw new CliError('USAGE', '--replicas does not apply to Redlock.');

  const open = await loadDriver(options.client);
  const unreachable: Deployment['unreachable'] = [];
  const connections: Connection[] = [];
  const nodes = await Promise.all(
    targets.map(async (target) => {
      const connection = open(target);
      try {
        await answered(connection.connect());
        connections.push(connection);
      } catch (error) {
        unreachable.push({ address: target.endpoints.map(addressOf).join(', '), reason: messageOf(error) });
      }
      return connection.adapter;
    }),
  );
  const [redis] = nodes;
  if (!redis || connections.length <= unreachable.length) {
    const causes = unreachable.map(({ address, reason }) => `${address} (${reason})`);
    throw new CliError('CONNECTION_FAILED', `Cannot connect to ${causes.join(' or ')}.`);
  }
  const singles = connections.filter(({ adapter }) => adapter.topology === 'standalone');
  await Promise.all(singles.flatMap((connection) => connection.primaries()).map(assertSingleServer));
  const locks = redlock
    ? createRedlockClient({ nodes, prefix, watchdogMs })
    : createLockClient({ redis, prefix, watchdogMs, replicas });
  return { locks, redlock, connections, unreachable };
}
