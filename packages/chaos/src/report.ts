import { check } from './check/check.js';
import { History } from './check/model.js';
import type { Finding } from './check/model.js';
import { waits } from './check/waits.js';
import { readJournals } from './history.js';

export type Tally = Record<string, number>;

export interface Report {
  /** By kind of lock. Re-entries and downgrades are counted apart. */
  acquisitions: Tally;
  reentries: number;
  /** Times that a name passed from one process to another. */
  handovers: number;
  outcomes: Tally;
  faults: Tally;
  fenced: { writes: number; refused: number };
  longestWaitMs: number;
  violations: Finding[];
  excused: Finding[];
}

const SHOWN_PER_KIND = 5;

export async function reportOn(directory: string): Promise<Report> {
  const history = new History();
  for await (const entries of readJournals(directory)) for (const entry of entries) history.add(entry);

  const findings = [...check(history)];
  const calls = [...history.calls.values()];
  const granted = calls.filter((call) => call.valid);
  const first = granted.filter((call) => call.claim.parent === undefined);
  const counters = history.all('counter');
  let longestWaitMs = 0;
  for (const [, waitedMs] of waits(history)) longestWaitMs = Math.max(longestWaitMs, waitedMs);

  return {
    acquisitions: tally(first.map((call) => call.claim.kind)),
    reentries: granted.length - first.length,
    handovers: sum(
      [...history.holdsByName().values()].map(
        (holds) =>
          holds.filter((hold, index) => index > 0 && holds[index - 1]?.worker !== hold.worker).length,
      ),
    ),
    outcomes: tally(calls.map((call) => call.outcome ?? 'killed')),
    faults: tally(history.all('fault').map((fault) => fault.name)),
    fenced: { writes: sum(counters.map((c) => c.writes)), refused: sum(counters.map((c) => c.refused)) },
    longestWaitMs,
    violations: findings.filter((finding) => finding.excuse === undefined),
    excused: findings.filter((finding) => finding.excuse !== undefined),
  };
}

export function formatReport(report: Report): string {
  const shown: Tally = {};
  const examples = report.violations.filter(
    ({ kind }) => (shown[kind] = (shown[kind] ?? 0) + 1) <= SHOWN_PER_KIND,
  );
  return [
    `acquisitions  ${formatTally(report.acquisitions)}`,
    `              ${report.handovers} handovers between processes; ${report.reentries} re-entries besides`,
    `calls         ${formatTally(report.outcomes)}`,
    `longest wait  ${report.longestWaitMs.toFixed(0)} ms`,
    `fenced store  ${report.fenced.writes} writes; ${report.fenced.refused} stale tokens refused`,
    `faults        ${formatTally(report.faults)}`,
    `excused       ${formatTally(tally(report.excused.map(({ kind, excuse }) => `${kind} because ${excuse}`)))}`,
    `violations    ${formatTally(shown)}`,
    ...examples.map(({ kind, detail }) => `  ${kind}: ${detail}`),
  ]
    .map((line) => `  ${line}`)
    .join('\n');
}

export function sum(numbers: number[]): number {
  return numbers.reduce((total, number) => total + number, 0);
}

function tally(keys: string[]): Tally {
  const counts: Tally = {};
  for (const key of keys) counts[key] = (counts[key] ?? 0) + 1;
  return counts;
}

function formatTally(counts: Tally): string {
  const parts = Object.entries(counts)
    .sort(([, a], [, b]) => b - a)
    .map(([key, count]) => `${count} ${key}`);
  return parts.length === 0 ? '0' : `${sum(Object.values(counts))}: ${parts.join(', ')}`;
}
