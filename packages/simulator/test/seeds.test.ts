import { FAULTS } from '../src/faults.js';
import { loadLua } from '../src/server/index.js';
import { type Result, simulate } from '../src/simulate.js';
import { addResult, emptySummary } from '../src/summary.js';
import { FIXED_SEEDS } from './fixed-seeds.js';

describe('the fixed seeds', () => {
  const results: Result[] = [];

  beforeAll(async () => {
    const vm = await loadLua();
    for (const seed of FIXED_SEEDS) results.push(await simulate(vm, seed));
  });

  it.each(['mixed', 'busy', 'long'])('find no violation in the %s scenario', (scenario) => {
    const runs = results.filter(({ plan }) => plan.scenario === scenario);
    expect(runs).not.toEqual([]);
    expect(
      runs.flatMap(({ plan, violations }) => violations.map((v) => ({ seed: plan.seed, ...v }))),
    ).toEqual([]);
  });

  it('reach every kind of lock, every outcome and every fault', () => {
    const summary = emptySummary();
    for (const result of results) addResult(summary, result);
    const { seeds, acquisitions, calls, faults } = summary.tallies;
    const sortedKeys = (tally: object): string => Object.keys(tally).sort().join(' ');

    expect(sortedKeys(seeds)).toContain('mixed redlock mixed standalone');
    expect(sortedKeys(acquisitions)).toBe(
      'fair fenced-redisson lock multi read redisson semaphore simple striped write',
    );
    expect(sortedKeys(calls)).toBe('busy cancelled killed lost opened released unavailable');
    expect(sortedKeys(faults)).toBe(FAULTS.toSorted().join(' '));
    expect(summary.totals.virtualMs).toBeGreaterThan(2 * 3_600_000);
  });
});
