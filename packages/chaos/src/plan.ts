export const TOPOLOGIES = ['standalone', 'sentinel', 'cluster', 'redlock'] as const;
export type Topology = (typeof TOPOLOGIES)[number];

/** Short, so that faults outlast leases. No hold asks for a longer lease than this. */
export const WATCHDOG_MS = 1000;

export interface Address {
  host: string;
  port: number;
}

/** All that a worker process is told. */
export interface WorkerPlan {
  /** Unique to the process: its replacement gets another. */
  id: string;
  seed: string;
  directory: string;
  adapter: 'ioredis' | 'node-redis';
  topology: Topology;
  /** From each data server's `host:port` to this worker's proxy for it. */
  routes: Record<string, Address>;
  sentinel?: { name: string; addresses: Address[] };
  /** The server that the locks protect. No fault reaches it. */
  store: Address;
  /** The module that exports `createLockClient` and `createRedlockClient`. */
  library: string;
}
