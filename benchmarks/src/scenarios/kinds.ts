import { type Scenario, type Workload, workload } from '../scenario.js';
import { FLASH_SALE } from './targets.js';

interface KindOfLock {
  id: string;
  title: string;
  changes: Partial<Workload>;
  /** Further changes when contended. */
  contended?: Partial<Workload>;
  namesPerCycle?: number;
}

const KINDS_OF_LOCK: KindOfLock[] = [
  { id: 'lock', title: 'getLock', changes: {} },
  { id: 'fair', title: 'Fair lock', changes: { kind: 'fair' } },
  {
    id: 'read',
    title: 'Read lock (1% writers when contended)',
    changes: { kind: 'read-write', readShare: 1 },
    contended: { readShare: 0.99 },
  },
  { id: 'write', title: 'Write lock', changes: { kind: 'read-write' } },
  { id: 'semaphore', title: 'Semaphore of 1', changes: { kind: 'semaphore' } },
  { id: 'multi', title: 'Multi-lock of 2 names', changes: { kind: 'multi' }, namesPerCycle: 2 },
  { id: 'striped', title: 'Striped lock, with the names as keys', changes: { kind: 'striped' } },
  { id: 'latch', title: 'Latch: set or wait, count down', changes: { kind: 'latch' } },
  { id: 'simple', title: 'Simple lock', changes: { kind: 'simple' } },
  { id: 'redisson', title: 'Redisson lock', changes: { kind: 'redisson' } },
];

/** Each name locked must come at 60% of the rate of getLock. */
const UNCONTENDED_SHARE = 0.6;

export const kinds = (['uncontended', 'contended'] as const).flatMap((load) =>
  KINDS_OF_LOCK.map(({ id, title, changes, contended, namesPerCycle = 1 }): Omit<Scenario, 'group'> => {
    const atLeast = load === 'uncontended' ? UNCONTENDED_SHARE / namesPerCycle : undefined;
    return {
      id: `${load}-${id}`,
      title,
      workload: workload(load === 'contended' ? { ...FLASH_SALE, ...changes, ...contended } : changes),
      rivals: [],
      targets: id === 'lock' ? [] : [{ metric: 'throughput', of: 'self', in: `${load}-lock`, atLeast }],
    };
  }),
);
