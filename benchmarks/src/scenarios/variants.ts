import { type Scenario, type Target, type Workload, workload } from '../scenario.js';
import { FLASH_SALE } from './targets.js';

function ratios({ names }: Workload, source?: string): Target[] {
  const metrics = names === 'distinct' ? (['throughput'] as const) : (['throughput', 'p99'] as const);
  return metrics.map((metric) => ({ metric, of: 'peer', in: source }));
}

function variant(id: string, title: string, changes: Partial<Workload>): Omit<Scenario, 'group'> {
  const changed = workload(changes);
  return { id, title, workload: changed, rivals: ['peer', 'limit'], targets: ratios(changed) };
}

/** Peers always run through acquire and release, their cheapest path, so their figures in `base` stand. */
function throughLock(base: string, title: string, changes: Partial<Workload>): Omit<Scenario, 'group'> {
  const changed = workload({ ...changes, api: 'lock' });
  return {
    id: `${base}-lock-unlock`,
    title: `${title}, through lock() and unlock()`,
    workload: changed,
    rivals: [],
    targets: [...ratios(changed, base), { metric: 'throughput', of: 'limit', in: base }],
  };
}

export const variants = [
  variant('distinct-delay', '256 tasks, distinct names, 1 ms of delay added each way', { delayMs: 1 }),
  variant('flash-sale-delay', 'Flash sale, 1 ms of delay added each way', { ...FLASH_SALE, delayMs: 1 }),
  variant('distinct-16', '16 tasks, distinct names', { tasks: 16 }),
  variant('distinct-4096', '4,096 tasks, distinct names', { tasks: 4096 }),
  variant('flash-sale-16', 'Flash sale, 4 processes × 4 tasks', { ...FLASH_SALE, tasks: 4 }),
  variant('flash-sale-4096', 'Flash sale, 4 processes × 1,024 tasks', { ...FLASH_SALE, tasks: 1024 }),
  variant('skewed', '4 processes × 64 tasks, 1,000 skewed names, GET and SET inside', {
    ...FLASH_SALE,
    tasks: 64,
    names: 'skewed',
  }),
  throughLock('distinct', '256 tasks, distinct names', {}),
  throughLock('single', 'One task', { tasks: 1 }),
  throughLock('flash-sale', 'Flash sale', FLASH_SALE),
];
