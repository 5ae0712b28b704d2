import type { Settings } from '../library.js';
import { describeSample, describeSettings } from '../report/format.js';
import { bestFirst, type Row, score } from '../results.js';
import type { Sample, Workload } from '../scenario.js';
import type { Bench } from './bench.js';
import type { Entry } from './plan.js';
import type { Timing } from './trial.js';

export interface SuiteOptions extends Timing {
  repeats: number;
  /** For `held` and `soak`, which take half a minute or more. */
  longRepeats: number;
  /** How many peers of each scenario go on from screening to the repeats. */
  finalists: number;
  smoke: boolean;
}

/** Screening measures for this share of the time of a repeat. */
const SCREENING_SHARE = 0.3;

function shrink(workload: Workload): Workload {
  return workload.type === 'cycles' ? workload : { ...workload, count: workload.count / 50, leaseMs: 1500 };
}

function progress(stage: string, index: number, entries: Entry[], { row }: Entry, text: string): void {
  const elapsed = new Date(process.uptime() * 1000).toISOString().slice(11, 19);
  console.error(
    `${elapsed} ${stage} ${index + 1}/${entries.length}  ${row.scenario}  ${row.library}  ${text}`,
  );
}

async function attempt(measuring: Promise<Sample>): Promise<{ sample?: Sample; error?: string }> {
  try {
    return { sample: await measuring };
  } catch (error) {
    const { message, cause } = error as Error;
    if (typeof cause === 'string') console.error(cause);
    return { error: message };
  }
}

/** Tries each setting in one set of processes, and leaves them on the row, best first. */
async function screen(
  bench: Bench,
  { scenario, row }: Entry,
  candidates: Settings[],
  timing: Timing,
): Promise<string> {
  const outcomes: Row['screening'] = [];
  for (const settings of candidates) {
    const warmupMs = bench.isWarm ? Math.ceil(timing.measureMs / 3) : timing.warmupMs;
    const measuring = bench.measure(row, settings, shrink(scenario.workload), { ...timing, warmupMs });
    outcomes.push({ settings, ...(await attempt(measuring)) });
  }
  await bench.stopNodeWorkers();
  const scoreOf = (sample?: Sample) => score(scenario.workload, (metric) => sample?.[metric]);
  const [best] = outcomes.sort((a, b) => scoreOf(b.sample) - scoreOf(a.sample));
  row.screening = [...outcomes, ...row.screening.filter(({ settings }) => !candidates.includes(settings))];
  // A broken guarantee counts against a library whichever setting showed it.
  row.error = outcomes.find(({ error }) => error?.startsWith('Exclusion'))?.error ?? best?.error;
  row.settings = best?.settings ?? {};
  return row.error ?? `${describeSample(best?.sample)} (${describeSettings(row.settings)})`;
}

/** The best `count` peers of each scenario. */
function bestPeers(entries: Entry[], count: number): Entry[] {
  const peers = entries.filter(({ row }) => row.role === 'peer' && !row.error);
  return peers.filter(({ row, scenario }) => {
    const rivals = peers.filter((each) => each.scenario === scenario).map((each) => each.row);
    return bestFirst(rivals, scenario.workload).indexOf(row) < count;
  });
}

function repeatsOf({ row, scenario: { workload, targets } }: Entry, options: SuiteOptions): number {
  if (workload.type === 'held' || workload.type === 'soak') return options.longRepeats;
  // A limit that no target depends on is only shown for scale.
  return row.role === 'limit' && !targets.some(({ of }) => of === 'limit') ? 1 : options.repeats;
}

/** Fills in each entry's row. Each round visits every entry, so that a slow minute hits all alike. */
export async function runSuite(bench: Bench, entries: Entry[], options: SuiteOptions): Promise<void> {
  const screened = entries.filter(({ candidates, row }) => candidates.length > 1 || row.role === 'peer');
  const glance = { ...options, measureMs: Math.ceil(options.measureMs * SCREENING_SHARE) };
  for (const [index, entry] of screened.entries()) {
    progress('screening', index, screened, entry, await screen(bench, entry, entry.candidates, glance));
  }

  // So that noise neither drops the best peer nor saddles it with its second-best settings.
  const close = bestPeers(entries, options.finalists + 1);
  const closerLook = { ...options, measureMs: 2 * glance.measureMs };
  for (const [index, entry] of close.entries()) {
    const bestTwo = entry.row.screening.slice(0, 2).map(({ settings }) => settings);
    progress('play-off', index, close, entry, await screen(bench, entry, bestTwo, closerLook));
  }

  const winners = bestPeers(close, options.finalists);
  const finalists = entries.filter((entry) => entry.row.role !== 'peer' || winners.includes(entry));
  for (let round = 0; round < Math.max(options.repeats, options.longRepeats); round++) {
    const due = finalists.filter((entry) => !entry.row.error && round < repeatsOf(entry, options));
    if (round % 2 === 1) due.reverse();
    for (const [index, entry] of due.entries()) {
      const { row, scenario } = entry;
      const workload = options.smoke ? shrink(scenario.workload) : scenario.workload;
      const { sample, error } = await attempt(bench.measure(row, row.settings, workload, options));
      await bench.stopNodeWorkers();
      if (sample) row.samples.push(sample);
      row.error = error;
      progress(`round ${round + 1}`, index, due, entry, error ?? describeSample(sample));
    }
  }
}
