import { Cluster, Redis } from 'ioredis';
import type { Kind, Topology, Workload } from './scenario.js';

/** Redlatch's default lease, which every library is given. */
export const LEASE_MS = 30_000;

export interface Settings {
  autoPipelining?: boolean;
  retryMs?: number;
  /** Redisson only: futures in place of a thread per task. */
  async?: boolean;
}

export interface Address {
  host: string;
  port: number;
}

/** All that a worker process is told. */
export interface Job {
  library: string;
  settings: Settings;
  workload: Workload;
  servers: [Address, ...Address[]];
  /** Starts every lock name, so that no run meets what another left behind. */
  namespace: string;
}

export interface Locker {
  /** Waits for the lock without limit, awaits `body`, and releases. `shared` asks for a read lock. */
  run: (name: string, body: () => unknown, shared: boolean) => Promise<unknown>;
  /** Takes a lock that renews itself at each third of its lease. Only for libraries with a watchdog. */
  hold?: (name: string) => Promise<Held>;
}

export type Held = { readonly remainingMs: number } | { readonly isAcquired: boolean };

/** The default export of each file in `libraries/`. The file's name is the library's. */
export interface Library {
  role: 'redlatch' | 'peer' | 'redisson' | 'limit';
  /** The npm package whose version is reported. */
  package?: string;
  topologies: readonly Topology[];
  kinds: readonly Kind[];
  /** Narrows the workloads further. By default a library takes part in `cycles` alone. */
  accepts?: (workload: Workload) => boolean;
  /** The settings to screen; the best is the one measured. */
  settings: (workload: Workload) => Settings[];
  /** Absent where the library does not run in Node. */
  open?: (job: Job) => Locker | Promise<Locker>;
}

export const pipelining = (): Settings[] => [{ autoPipelining: false }, { autoPipelining: true }];

/** The more tasks poll one name, the longer the interval that suits them. */
function retryIntervals({ names, processes, tasks }: Workload): number[] {
  if (names === 'skewed' || processes * tasks <= 16) return [1, 10, 50];
  return processes * tasks <= 256 ? [5, 50, 200] : [200, 1000];
}

/** For libraries that poll. The interval matters only where tasks meet. */
export function pipeliningAndRetries(workload: Workload): Settings[] {
  if (workload.names === 'distinct') return pipelining();
  return retryIntervals(workload).flatMap((retryMs) =>
    pipelining().map((settings) => ({ ...settings, retryMs })),
  );
}

/** One ioredis client for a server or a Cluster, or one for each Redlock node. */
export async function connect({ servers, settings, workload }: Job): Promise<[Redis, ...Redis[]]> {
  const options = { enableAutoPipelining: settings.autoPipelining ?? false };
  const clients =
    workload.topology === 'cluster'
      ? [new Cluster(servers, options)]
      : servers.map((server) => new Redis({ ...server, ...options }));
  await Promise.all(clients.map((client) => client.ping()));
  // Several peers declare `Redis` alone, though they use only commands that a Cluster has too.
  return clients as [Redis, ...Redis[]];
}

export async function loadLibrary(name: string): Promise<Library> {
  return ((await import(`./libraries/${name}.js`)) as { default: Library }).default;
}
