import { markdownTable } from 'markdown-table';
import { bestFirst, type Row, spread } from '../results.js';
import { type Metric, METRICS, type Scenario, type Target } from '../scenario.js';
import { describeSettings, formatNumber } from './format.js';
import { findReference, judge, type Verdict } from './verdicts.js';

function describeBound({ of, atLeast, atMost }: Target): string {
  const unit = of ? 'x' : '';
  if (atLeast !== undefined) return `≥ ${formatNumber(atLeast)}${unit}`;
  return atMost === undefined ? '' : `≤ ${formatNumber(atMost)}${unit}`;
}

function describeVerdict({ value, met, reference }: Verdict, target: Target, own: Row): string {
  if (own.error) return '**failed**';
  if (value === undefined) return 'not measured';
  const mark = reference && reference.run.startedAt !== own.run.startedAt ? ' (separate runs)' : '';
  const outcome = met === undefined ? '' : met ? ' met' : ' **missed**';
  return `${formatNumber(value)}${target.of ? 'x' : ''}${outcome}${mark}`;
}

/** A line for each target, a column for each adapter. Empty if there is no target to show. */
export function targetsTable(scenarios: Scenario[], rows: Row[]): string {
  const ours = rows.filter(
    (row) => row.role === 'redlatch' && scenarios.some(({ id }) => id === row.scenario),
  );
  const adapters = [...new Set(ours.map((row) => row.library))].sort();
  const lines = scenarios.flatMap((scenario) =>
    scenario.targets.flatMap((target) => {
      const owns = adapters.map((name) =>
        ours.find((row) => row.scenario === scenario.id && row.library === name),
      );
      const any = owns.find(Boolean);
      if (!any) return [];
      const rival =
        target.of === 'self' ? 'itself' : (findReference(rows, scenario, target, any)?.library ?? target.of);
      const against = [rival, target.in].filter(Boolean).join(' in ');
      const cells = owns.map((own) =>
        own ? describeVerdict(judge(rows, scenario, target, own), target, own) : '',
      );
      return [[scenario.id, METRICS[target.metric], against, describeBound(target), ...cells]];
    }),
  );
  return lines.length > 0
    ? markdownTable([['scenario', 'figure', 'against', 'target', ...adapters], ...lines])
    : '';
}

function describeFigure(row: Row, metric: Metric, withRange: boolean): string {
  const figures = spread(row, metric);
  if (!figures) return '';
  const { median, min, max } = figures;
  return (
    formatNumber(median) + (withRange && min !== max ? ` (${formatNumber(min)}–${formatNumber(max)})` : '')
  );
}

function describeRuns({ error, samples }: Row): string {
  if (error) return `**failed**: ${error.replaceAll('|', '\\|')}`;
  return samples.length > 0 ? String(samples.length) : 'screening';
}

/** The figures of one scenario, a line for each library; or of several, a line for each scenario and library. */
export function figuresTable(scenarios: Scenario[], rows: Row[]): string {
  const lines = scenarios.flatMap((scenario) =>
    bestFirst(
      rows.filter((row) => row.scenario === scenario.id),
      scenario.workload,
    ).map((row) => ({ scenario, row })),
  );
  const metrics = (Object.keys(METRICS) as Metric[]).filter((metric) =>
    lines.some(({ row }) => spread(row, metric)),
  );
  const columns: [string, (line: (typeof lines)[number]) => string][] = [
    ['scenario', ({ scenario }) => (scenarios.length > 1 ? scenario.title : '')],
    ['library', ({ row }) => row.library + (row.role === 'limit' ? ' (limit)' : '')],
    ['settings', ({ row }) => describeSettings(row.settings)],
    ...metrics.map((metric): (typeof columns)[number] => [
      METRICS[metric],
      ({ row }) => describeFigure(row, metric, metric === metrics[0] || metric === 'p99'),
    ]),
    [
      'of the limit',
      ({ scenario, row }) => {
        const { value } = judge(rows, scenario, { metric: 'throughput', of: 'limit' }, row);
        return value === undefined ? '' : `${Math.round(value * 100)}%`;
      },
    ],
    ['runs', ({ row }) => describeRuns(row)],
  ];
  const filled = columns
    .map(([heading, cell]) => [heading, ...lines.map(cell)])
    .filter(([, ...cells]) => cells.some(Boolean));
  return markdownTable(
    Array.from({ length: lines.length + 1 }, (_, line) => filled.map((column) => column[line])),
  );
}
