export type Topology = 'standalone' | 'cluster' | 'redlock';

export const KINDS = [
  'lock',
  'fair',
  'read-write',
  'semaphore',
  'multi',
  'striped',
  'latch',
  'simple',
  'redisson',
] as const;
export type Kind = (typeof KINDS)[number];

export interface Workload {
  /** `cycles` locks and unlocks for a time. The others do `count` of something. */
  type: 'cycles' | 'held' | 'waiters' | 'soak' | 'reentry';
  topology: Topology;
  kind: Kind;
  processes: number;
  /** In each process. */
  tasks: number;
  /** A new name for each cycle, one name for all, or 1,000 names with Zipf's distribution. */
  names: 'distinct' | 'one' | 'skewed';
  /** Under the lock: nothing, GET and then SET (readers only GET), or a 1 ms timer. */
  body: 'none' | 'sale' | 'sleep';
  restMs: number;
  permits: number;
  readShare: number;
  api: 'withLock' | 'lock';
  count: number;
  leaseMs?: number;
  delayMs?: number;
  silentNode?: boolean;
  minWarmupMs?: number;
}

export const METRICS = {
  throughput: 'cycles/s',
  p50: 'p50 wait, ms',
  p99: 'p99 wait, ms',
  max: 'longest wait, ms',
  redisCpu: 'Redis CPU, µs/cycle',
  clientCpu: 'client CPU, µs/cycle',
  roundCpu: 'client CPU, ms/round',
  roundRedisCpu: 'Redis CPU, ms/round',
  heapEach: 'heap, bytes each',
  heapGrowth: 'heap growth, MB',
  stall: 'longest stall, ms',
  lost: 'locks lost',
  commands: 'Redis commands',
} as const;
export type Metric = keyof typeof METRICS;
export type Sample = Partial<Record<Metric, number>>;

/** A bound on Redlatch's median: on the figure itself or, with `of`, on its ratio to another. */
export interface Target {
  metric: Metric;
  /** `peer` is the Node peer that does best on the scenario's first metric; `self` is the same adapter. */
  of?: 'peer' | 'redisson' | 'limit' | 'self';
  /** The scenario to take the other figure from, if not this one. */
  in?: string;
  atLeast?: number;
  atMost?: number;
}

export const GROUPS = ['targets', 'variants', 'kinds', 'scale'] as const;

export interface Scenario {
  id: string;
  group: (typeof GROUPS)[number];
  title: string;
  workload: Workload;
  /** Who runs beside Redlatch. */
  rivals: readonly ('peer' | 'redisson' | 'limit')[];
  /** With neither `atLeast` nor `atMost`, a target only shows its ratio. */
  targets: Target[];
}

export function workload(changes: Partial<Workload>): Workload {
  return {
    type: 'cycles',
    topology: 'standalone',
    kind: 'lock',
    processes: 1,
    tasks: 256,
    names: 'distinct',
    body: 'none',
    restMs: 0,
    permits: 1,
    readShare: 0,
    api: 'withLock',
    count: 0,
    ...changes,
  };
}
