import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { format, resolveConfig } from 'prettier';
import type { Row, Run } from '../results.js';
import { GROUPS, type Metric, type Scenario } from '../scenario.js';
import { SCENARIOS } from '../scenarios/index.js';
import { barChart } from './chart.js';
import { figuresTable, targetsTable } from './tables.js';

const LEGEND =
  'Figures are medians, with the lowest and highest repeat in brackets. A peer marked `screening` was not among ' +
  'the fastest in the short first pass, and shows its best figure from that pass. Waits include those still ' +
  'pending when a run ended, so none can be longer than its run. Every contended run was checked for exclusion.';

const unique = <T>(items: T[]) => [...new Set(items)];

function describeRun({ machine, redis, java, seconds, warmup, unrepresentative }: Run): string {
  const caveat = unrepresentative ? ' **A smoke or profiled run: its figures mean nothing.**' : '';
  return `- ${[machine, redis, java].filter(Boolean).join('; ')}. Repeats of ${seconds} s after ${warmup} s of warm-up.${caveat}`;
}

/** Each kind of lock is one line of a shared table; any other scenario has a table of its own. */
function figureSets(scenarios: Scenario[]): { id: string; title: string; members: Scenario[] }[] {
  const keyOf = ({ id, group, workload }: Scenario) =>
    group !== 'kinds' ? id : workload.names === 'distinct' ? 'kinds-uncontended' : 'kinds-contended';
  const titles: Record<string, string> = {
    'kinds-uncontended': 'Each kind of lock: 256 tasks, distinct names',
    'kinds-contended': 'Each kind of lock: 4 processes × 32 tasks, one name, GET and SET inside',
  };
  return unique(scenarios.map(keyOf)).map((id) => {
    const members = scenarios.filter((scenario) => keyOf(scenario) === id);
    return { id, title: titles[id] ?? members[0]?.title ?? id, members };
  });
}

function chartedMetrics({ workload, rivals, group }: Scenario): Metric[] {
  if (group === 'kinds') return ['throughput'];
  if (rivals.length === 0) return [];
  if (workload.type === 'held') return ['roundCpu'];
  return workload.names === 'distinct' ? ['throughput'] : ['throughput', 'p99'];
}

/** The Markdown of one Node version, in blocks. Its charts are added to `charts`. */
function section(rows: Row[], chartSuffix: string, charts: Map<string, string>): string[] {
  const measured = SCENARIOS.filter(({ id }) => rows.some((row) => row.scenario === id));
  const details = figureSets(measured).flatMap(({ id, title, members }) => {
    const charted = rows.filter((row) => members.some((member) => member.id === row.scenario));
    const severalLibraries = unique(charted.map((row) => row.library)).length > 1;
    function label({ library, role, scenario }: Row): string {
      if (members.length === 1) return library + (role === 'limit' ? ' (limit)' : '');
      return severalLibraries
        ? `${scenario}, ${library}`
        : (members.find((each) => each.id === scenario)?.title ?? '');
    }
    const images = unique(members.flatMap(chartedMetrics)).flatMap((metric) => {
      const svg = barChart(title, metric, charted, label);
      if (!svg) return [];
      const file = `${id}-${metric}${chartSuffix}.svg`;
      charts.set(file, svg);
      return [`![${title}](${file})`];
    });
    return [`### ${title} (\`${id}\`)`, figuresTable(members, rows), ...images];
  });
  const verdicts = GROUPS.flatMap((group) => {
    const table = targetsTable(
      measured.filter((scenario) => scenario.group === group),
      rows,
    );
    return table ? [`### Summary: ${group}`, table] : [];
  });
  const versions = unique(rows.filter((row) => row.version).map((row) => `${row.library} ${row.version}`));
  return [
    [...unique(rows.map((row) => describeRun(row.run))), `- ${versions.join(', ')}.`].join('\n'),
    ...details,
    ...verdicts,
  ];
}

/** In the repository's style, so that a report passes its format check. */
async function writeFormatted(filepath: string, text: string): Promise<void> {
  writeFileSync(filepath, await format(text, { ...(await resolveConfig(import.meta.url)), filepath }));
}

/** Writes results.md, results.json and the charts, and returns the Markdown without its images. */
export async function writeReport(rows: Row[], directory: string): Promise<string> {
  mkdirSync(directory, { recursive: true });
  await writeFormatted(join(directory, 'results.json'), JSON.stringify(rows));
  const charts = new Map<string, string>();
  const sections = unique(rows.map((row) => row.run.node)).flatMap((node, index) => [
    `## Node ${node}`,
    ...section(
      rows.filter((row) => row.run.node === node),
      index === 0 ? '' : `-node-${node}`,
      charts,
    ),
  ]);
  const blocks = ['# Benchmark results', `Written by \`npm run bench\`. ${LEGEND}`, ...sections];
  await writeFormatted(join(directory, 'results.md'), blocks.join('\n\n'));
  for (const [name, text] of charts) writeFileSync(join(directory, name), text);
  return blocks.filter((block) => !block.startsWith('![')).join('\n\n');
}
