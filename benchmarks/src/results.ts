import type { Library, Settings } from './library.js';
import type { Metric, Sample, Workload } from './scenario.js';

/** One use of the command. */
export interface Run {
  startedAt: string;
  node: string;
  redis: string;
  java?: string;
  machine: string;
  seconds: number;
  warmup: number;
  /** Smoke runs and profiled runs, whose figures mean nothing. */
  unrepresentative: boolean;
}

/** One library in one scenario. */
export interface Row {
  run: Run;
  scenario: string;
  library: string;
  role: Library['role'];
  version?: string;
  settings: Settings;
  /** The repeats. Empty if the library lost at screening. */
  samples: Sample[];
  /** Every setting that was screened, best first. */
  screening: { settings: Settings; sample?: Sample; error?: string }[];
  error?: string;
}

/** A row of a later file replaces that of an earlier one for the same scenario, library and Node. */
export function merge(rows: Row[]): Row[] {
  return [...new Map(rows.map((row) => [`${row.run.node} ${row.scenario} ${row.library}`, row])).values()];
}

export interface Spread {
  median: number;
  min: number;
  max: number;
}

/** Over the repeats or, without any, from the best screened setting. A failed row has no figures. */
export function spread(row: Row, metric: Metric): Spread | undefined {
  if (row.error) return undefined;
  const repeated = row.samples.length > 0;
  // Screening is too short for a long wait to show.
  if (!repeated && (metric === 'p50' || metric === 'p99' || metric === 'max')) return undefined;
  const samples = repeated ? row.samples : [row.screening[0]?.sample];
  const values = samples.flatMap((sample) => sample?.[metric] ?? []).sort((a, b) => a - b);
  if (values.length === 0) return undefined;
  const middle = values.slice(Math.floor((values.length - 1) / 2), Math.floor(values.length / 2) + 1);
  const median = middle.reduce((sum, value) => sum + value) / middle.length;
  return { median, min: Math.min(...values), max: Math.max(...values) };
}

/** Higher is better. It picks each library's best settings, and the best peer. */
export function score({ type }: Workload, figure: (metric: Metric) => number | undefined): number {
  return type === 'held' ? -(figure('roundCpu') ?? Number.MAX_VALUE) : (figure('throughput') ?? -1);
}

export function bestFirst(rows: Row[], workload: Workload): Row[] {
  const scoreOf = (row: Row) => score(workload, (metric) => spread(row, metric)?.median);
  return rows.toSorted((a, b) => scoreOf(b) - scoreOf(a));
}
