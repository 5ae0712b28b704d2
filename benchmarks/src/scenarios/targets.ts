import { type Scenario, type Workload, workload } from '../scenario.js';

export const FLASH_SALE: Partial<Workload> = { processes: 4, tasks: 32, names: 'one', body: 'sale' };

export const targets: Omit<Scenario, 'group'>[] = [
  {
    id: 'distinct',
    title: '256 tasks, distinct names',
    workload: workload({}),
    rivals: ['peer', 'redisson', 'limit'],
    targets: [
      { metric: 'throughput', of: 'peer', atLeast: 2.5 },
      { metric: 'redisCpu', of: 'peer', atMost: 1 },
      { metric: 'throughput', of: 'redisson', atLeast: 2 },
    ],
  },
  {
    id: 'redlock',
    title: '256 tasks, distinct names, 5 Redlock nodes',
    workload: workload({ topology: 'redlock' }),
    rivals: ['peer', 'limit'],
    targets: [{ metric: 'throughput', of: 'peer', atLeast: 3 }],
  },
  {
    id: 'redlock-silent',
    title: '256 tasks, distinct names, 5 Redlock nodes with one silent',
    workload: workload({ topology: 'redlock', silentNode: true }),
    rivals: ['limit'],
    targets: [{ metric: 'throughput', of: 'self', in: 'redlock', atLeast: 0.9 }],
  },
  {
    id: 'cluster',
    title: '256 tasks, distinct names, a Cluster of 3 primaries',
    workload: workload({ topology: 'cluster' }),
    rivals: ['peer', 'limit'],
    targets: [{ metric: 'throughput', of: 'peer', atLeast: 1.5 }],
  },
  {
    id: 'single',
    title: 'One task, lock then unlock',
    workload: workload({ tasks: 1 }),
    rivals: ['peer', 'limit'],
    targets: [{ metric: 'throughput', of: 'peer', atLeast: 0.9 }],
  },
  {
    id: 'flash-sale',
    title: 'Flash sale: 4 processes × 32 tasks, one name, GET and SET inside',
    workload: workload(FLASH_SALE),
    rivals: ['peer', 'redisson', 'limit'],
    targets: [
      { metric: 'throughput', of: 'peer', atLeast: 2 },
      { metric: 'p99', of: 'peer', atMost: 0.1 },
      { metric: 'throughput', of: 'redisson', atLeast: 2 },
    ],
  },
  {
    id: 'hand-over',
    title: '4 processes × 2 tasks, one name, hold 1 ms, rest 1 ms',
    workload: workload({ processes: 4, tasks: 2, names: 'one', body: 'sleep', restMs: 1 }),
    rivals: ['peer', 'limit'],
    targets: [
      { metric: 'throughput', of: 'limit', atLeast: 0.85 },
      { metric: 'p99', of: 'peer', atMost: 0.25 },
    ],
  },
  {
    id: 'semaphore',
    title: 'Semaphore of 10: 4 processes × 32 tasks, hold 1 ms',
    workload: workload({ ...FLASH_SALE, kind: 'semaphore', permits: 10, body: 'sleep' }),
    rivals: ['peer', 'limit'],
    targets: [
      { metric: 'throughput', of: 'peer', atLeast: 1.2 },
      { metric: 'p99', of: 'peer', atMost: 0.1 },
    ],
  },
  {
    id: 'held',
    title: '100,000 held locks',
    workload: workload({ type: 'held', count: 100_000 }),
    rivals: ['peer'],
    targets: [
      { metric: 'roundCpu', of: 'peer', atMost: 0.1 },
      { metric: 'heapEach', atMost: 1000 },
      { metric: 'stall', atMost: 20 },
      { metric: 'lost', atMost: 0 },
    ],
  },
  {
    id: 'reentry',
    title: '100,000 nested re-entries',
    workload: workload({ type: 'reentry', count: 100_000 }),
    rivals: [],
    targets: [{ metric: 'commands', atMost: 0 }],
  },
  {
    id: 'fair',
    title: 'Fair lock: 4 processes × 32 tasks, GET and SET inside',
    workload: workload({ ...FLASH_SALE, kind: 'fair' }),
    rivals: ['redisson', 'limit'],
    targets: [{ metric: 'throughput', of: 'redisson', atLeast: 2 }],
  },
  {
    id: 'read-write',
    title: 'Read-write lock at 95% reads: 4 processes × 32 tasks',
    workload: workload({ ...FLASH_SALE, kind: 'read-write', readShare: 0.95 }),
    rivals: ['redisson', 'limit'],
    targets: [{ metric: 'throughput', of: 'redisson', atLeast: 2 }],
  },
];
