import { isIP } from 'node:net';
import type { RedisAdapter } from 'redlatch';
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
