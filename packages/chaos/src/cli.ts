import { randomInt } from 'node:crypto';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Command, InvalidArgumentError, Option } from 'commander';
import { run } from './driver/run.js';
import { now } from './history.js';
import { TOPOLOGIES } from './plan.js';
import type { Topology } from './plan.js';
import { formatReport, reportOn, sum } from './report.js';

interface Flags {
  seed: string;
  topology: readonly Topology[];
  acquisitions: number;
  faults: number;
  keep?: boolean;
}

function count(text: string): number {
  if (!/^\d{1,15}$/.test(text)) throw new InvalidArgumentError('Give a whole number in plain digits.');
  return Number(text);
}

async function main({ seed, topology: chosen, acquisitions, faults, keep }: Flags): Promise<void> {
  const topologies = [...new Set(chosen)];
  const started = now();
  const totals = { acquisitions: 0, faults: 0, violations: 0 };
  for (const topology of topologies) {
    console.log(`${topology}, seed ${seed}`);
    const from = now();
    const directory = await mkdtemp(join(tmpdir(), `redlatch-chaos-${topology}-`));
    await run({
      topology,
      seed,
      directory,
      acquisitions: acquisitions / topologies.length,
      faults: faults / topologies.length,
    });
    const report = await reportOn(directory);
    console.log(`${formatReport(report)}\n  time          ${secondsSince(from)} s`);
    if (keep || report.violations.length > 0) console.log(`  history       ${directory}`);
    else await rm(directory, { recursive: true });

    totals.acquisitions += sum(Object.values(report.acquisitions));
    totals.faults += sum(Object.values(report.faults));
    totals.violations += report.violations.length;
  }
  console.log(
    `${totals.acquisitions} acquisitions, ${totals.faults} faults and ${totals.violations} violations ` +
      `in ${secondsSince(started)} s`,
  );
  process.exitCode = totals.violations > 0 ? 1 : 0;
}

function secondsSince(time: number): string {
  return ((now() - time) / 1000).toFixed(0);
}

void new Command('npm run chaos --')
  .description('Runs every kind of lock under faults, and checks what the workers saw.')
  .addOption(
    new Option('--seed <text>', 'picks the faults and the calls').default(String(randomInt(1e6)), 'random'),
  )
  .addOption(
    new Option('--topology <names...>', 'run in turn, each with an equal share of the targets')
      .choices(TOPOLOGIES)
      .default(TOPOLOGIES, 'all'),
  )
  .option('--acquisitions <count>', 'go on until this many locks were granted', count, 60_000)
  .option('--faults <count>', 'go on until this many faults were caused', count, 120)
  .option('--keep', 'keep the history of a run without violations too')
  .action(main)
  .parseAsync();
