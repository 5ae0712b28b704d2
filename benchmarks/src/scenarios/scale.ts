import { type Metric, type Scenario, type Target, type Workload, workload } from '../scenario.js';
import { FLASH_SALE } from './targets.js';

/** Linear means that each lock or waiter costs at most this many times what it did in the smaller run. */
const SLACK = 1.5;

function grows(base: string, times: number, ...metrics: Metric[]): Target[] {
  return metrics.map((metric) => ({ metric, of: 'self', in: base, atMost: times * SLACK }));
}

function check(
  id: string,
  title: string,
  changes: Partial<Workload>,
  targets: Target[] = [],
): Omit<Scenario, 'group'> {
  return { id, title, workload: workload(changes), rivals: [], targets };
}

const FAIR_QUEUE: Partial<Workload> = { ...FLASH_SALE, kind: 'fair', minWarmupMs: 2000 };

export const scale = [
  check('held-1m', '1,000,000 held locks', { type: 'held', count: 1_000_000 }, [
    ...grows('held', 10, 'roundCpu', 'roundRedisCpu'),
    ...grows('held', 1, 'heapEach'),
    { metric: 'lost', atMost: 0 },
  ]),
  check('waiters-10k', '10,000 waiters on one name', { type: 'waiters', count: 10_000 }),
  check(
    'waiters-100k',
    '100,000 waiters on one name',
    { type: 'waiters', count: 100_000 },
    grows('waiters-10k', 1, 'clientCpu', 'heapEach'),
  ),
  check('soak', 'Heap over 10 million cycles', { type: 'soak', count: 10_000_000 }, [
    { metric: 'heapGrowth', atMost: 2 },
  ]),
  check('fair-queue-100', 'Fair lock with 100 waiters', { ...FAIR_QUEUE, tasks: 25 }),
  check('fair-queue-10k', 'Fair lock with 10,000 waiters', { ...FAIR_QUEUE, tasks: 2500 }, [
    ...grows('fair-queue-100', 1, 'redisCpu'),
    { metric: 'throughput', of: 'self', in: 'fair-queue-100' },
  ]),
];
