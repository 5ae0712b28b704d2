import { createRequire } from 'node:module';
import { isIP } from 'node:net';
import type { RedisAdapter } from 'redlatch';
import { CliError } from '../exit.js';
import type { Endpoint } from './endpoint.js';

/** The first endpoint gives the credentials, the database and TLS for the servers that hold the locks. */
type Endpoints = readonly [Endpoint, ...Endpoint[]];

export type Target =
  | { topology: 'standalone' | 'cluster'; endpoints: Endpoints }
  | { topology: 'sentinel'; endpoints: Endpoints; name: string; sentinelPassword: string | undefined };

export interface Server {
  address: string;
  command(name: string, ...args: string[]): Promise<unknown>;
}

/** It lasts until the process exits. */
export interface Connection {
  adapter: RedisAdapter;
  /** Rejects with the cause of the first failure. */
  connect(): Promise<unknown>;
  primaries(): Server[];
}

export const RECONNECT_MS = 200;

/** Hosted services route by the TLS server name, which Node sends only when asked to. */
export function serverNameOf({ topology, endpoints: [{ host }] }: Target): string | undefined {
  return topology === 'standalone' && !isIP(host) ? host : undefined;
}

const CLIENT_PACKAGES = { ioredis: 'ioredis', 'node-redis': 'redis' };
export type ClientName = keyof typeof CLIENT_PACKAGES;
export const CLIENT_NAMES = Object.keys(CLIENT_PACKAGES) as ClientName[];

const load = createRequire(__filename);

function isInstalled(specifier: string): boolean {
  try {
    load.resolve(specifier);
    return true;
  } catch {
    return false;
  }
}

/** The CLI brings no Redis client: it uses the one that the project has. */
export async function loadDriver(wanted: ClientName | undefined): Promise<(target: Target) => Connection> {
  const candidates = wanted ? [wanted] : CLIENT_NAMES;
  for (const name of candidates) {
    // An adapter is a package of its own, or a subpath where the repository was installed from git.
    const adapter = [`@redlatch/${name}`, `redlatch/${name}`].find(isInstalled);
    if (!adapter || !isInstalled(CLIENT_PACKAGES[name])) continue;
    const { open } = await (name === 'ioredis' ? import('./ioredis.js') : import('./node-redis.js'));
    return (target) => open(target, load(adapter) as never);
  }
  const choices = candidates.map((name) => `"${CLIENT_PACKAGES[name]}" with "@redlatch/${name}"`);
  throw new CliError('USAGE', `No Redis client was found. Install ${choices.join(', or ')}.`);
}
