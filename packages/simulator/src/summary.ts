import type { Violation } from './check/violation.js';
import type { Result } from './simulate.js';

type Tally = Record<string, number>;

const GROUPS = ['seeds', 'acquisitions', 'calls', 'faults', 'violations'] as const;
const SHOWN_SEEDS = 20;

/** Counts over many seeds. Plain data, so that a thread can send it. */
export interface Summary {
  readonly tallies: Record<(typeof GROUPS)[number], Tally>;
  readonly totals: { virtualMs: number; events: number; scripts: number };
  /** The first violation of each seed that has any. */
  readonly failures: { seed: number; violation: Violation }[];
}

export function emptySummary(): Summary {
  return {
    tallies: { seeds: {}, acquisitions: {}, calls: {}, faults: {}, violations: {} },
    totals: { virtualMs: 0, events: 0, scripts: 0 },
    failures: [],
  };
}

export function addResult({ tallies, totals, failures }: Summary, result: Result): void {
  const { plan, history, violations, virtualMs, events, scripts } = result;
  add(tallies.seeds, { [`${plan.scenario} ${plan.topology}`]: 1 });
  for (const { claim, valid, outcome } of history.calls.values()) {
    if (valid) add(tallies.acquisitions, { [claim.kind]: 1 });
    add(tallies.calls, { [outcome ?? 'killed']: 1 });
  }
  add(tallies.faults, result.faults);
  for (const { kind } of violations) add(tallies.violations, { [kind]: 1 });
  add(totals, { virtualMs, events, scripts });
  if (violations[0]) failures.push({ seed: plan.seed, violation: violations[0] });
}

export function addSummary(summary: Summary, other: Summary): void {
  for (const group of GROUPS) add(summary.tallies[group], other.tallies[group]);
  add(summary.totals, other.totals);
  summary.failures.push(...other.failures);
}

export function formatSummary({ tallies, totals, failures }: Summary, elapsedMs: number): string {
  const rate = (1000 * sum(tallies.seeds)) / elapsedMs;
  const hours = totals.virtualMs / 3_600_000;
  const shown = failures.toSorted((a, b) => a.seed - b.seed).slice(0, SHOWN_SEEDS);
  return [
    `speed         ${rate.toFixed(1)} seeds/s for ${(elapsedMs / 1000).toFixed(1)} s`,
    `simulated     ${hours.toFixed(2)} hours, ${totals.events} events, ${totals.scripts} scripts`,
    ...GROUPS.map((group) => group.padEnd(14) + formatTally(tallies[group])),
    `failed seeds  ${failures.length}`,
    ...shown.map(({ seed, violation }) => `  seed ${seed}: ${violation.kind}: ${violation.detail}`),
  ].join('\n');
}

function add(tally: Tally, counts: Tally): void {
  for (const [key, count] of Object.entries(counts)) tally[key] = (tally[key] ?? 0) + count;
}

function sum(tally: Tally): number {
  return Object.values(tally).reduce((total, count) => total + count, 0);
}

function formatTally(tally: Tally): string {
  const parts = Object.entries(tally)
    .sort(([, a], [, b]) => b - a)
    .map(([key, count]) => `${count} ${key}`);
  return parts.length === 0 ? '0' : `${sum(tally)}: ${parts.join(', ')}`;
}
