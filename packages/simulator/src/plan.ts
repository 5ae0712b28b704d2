import { Random, WATCHDOG_MS } from '@redlatch/chaos';
import { FAULTS } from './faults.js';
import type { NetworkOptions } from './network/network.js';

/** All that a seed decides before its run begins. */
export interface Plan extends NetworkOptions {
  readonly seed: number;
  readonly scenario: 'mixed' | 'busy' | 'long';
  readonly topology: 'standalone' | 'redlock';
  readonly kinds: readonly string[];
  readonly processes: number;
  readonly callersPerProcess: number;
  /** Names of each kind. */
  readonly names: number;
  readonly watchdogMs: number;
  /** When the faults stop, and with them the long holds. */
  readonly calmAt: number;
  /** How long a client that keeps asking may go unserved after `calmAt`. */
  readonly recoveryMs: number;
}

/** Kinds that contend with each other stand together. */
const MAJORITY_KINDS = [['lock'], ['lock', 'multi'], ['read', 'write'], ['simple']];
const ALL_KINDS = [
  ...MAJORITY_KINDS,
  ['fair'],
  ['lock', 'fair', 'multi'],
  ['semaphore'],
  ['striped'],
  ['redisson', 'fenced-redisson'],
  ['latch'],
];
/** A queue keeps the place of a dead waiter for about this long. */
const DEAD_WAITER_MS = 5000;
const HOUR_MS = 3_600_000;

/** The number fixes the scenario, so that every range of seeds has the same share of each. */
export function planFor(seed: number): Plan {
  const random = new Random(`${seed}/plan`);
  const topology = random.oneIn(5) ? 'redlock' : 'standalone';
  const families = random.shuffled(topology === 'redlock' ? MAJORITY_KINDS : ALL_KINDS);
  const mixed: Plan = {
    seed,
    scenario: 'mixed',
    topology,
    kinds: [...new Set(families.slice(0, random.oneIn(4) ? 2 : 1).flat())],
    processes: random.between(2, 3),
    callersPerProcess: random.between(1, 3),
    names: random.between(1, 2),
    watchdogMs: WATCHDOG_MS,
    calmAt: random.between(1000, 3000),
    recoveryMs: 2 * (DEAD_WAITER_MS + WATCHDOG_MS),
    faults: FAULTS.filter(() => random.oneIn(2)),
    faultOneIn: random.pick([6, 20, 60]),
    latencyMs: random.pick([0.3, 2, 10]),
  };

  if (seed % 50 === 25) {
    const calm = { faults: [], latencyMs: 1, calmAt: 2000, recoveryMs: 2000 };
    return { ...mixed, ...calm, scenario: 'busy', topology: 'standalone', kinds: ['lock'], processes: 5 };
  }
  if (seed % 200 === 100) {
    const watchdogMs = 30_000;
    const slow = { watchdogMs, calmAt: 2 * HOUR_MS, recoveryMs: 2 * (DEAD_WAITER_MS + watchdogMs) };
    return { ...mixed, ...slow, scenario: 'long', callersPerProcess: 1 };
  }
  return mixed;
}
