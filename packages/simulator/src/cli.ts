import { Command, InvalidArgumentError, Option } from 'commander';
import { loadLua } from './server/index.js';
import { simulate } from './simulate.js';
import { formatSummary } from './summary.js';
import { sweep } from './sweep.js';
import { formatTranscript } from './transcript.js';

interface Flags {
  seeds: number;
  from: number;
  seed?: number;
  jobs: number;
}

function whole(least: number, most = 1_000_000_000): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`Give a whole number from ${least} to ${most}.`);
  };
}

async function main({ seeds, from, seed, jobs }: Flags): Promise<void> {
  if (seed !== undefined) {
    const result = await simulate(await loadLua(), seed);
    console.log(formatTranscript(result));
    if (result.violations.length > 0) process.exitCode = 1;
    return;
  }
  const startedAt = performance.now();
  const summary = await sweep({ from, seeds }, jobs);
  console.log(formatSummary(summary, performance.now() - startedAt));
  if (summary.failures.length > 0) process.exitCode = 1;
}

void new Command('simulate')
  .description('Runs lock clients on virtual time behind a seeded network, and checks what they saw.')
  .option('--seeds <count>', 'how many seeds to run', whole(1), 1000)
  .option('--from <seed>', 'the first seed', whole(0), 1)
  .option('--jobs <count>', 'how many threads to use', whole(1, 256), 1)
  .addOption(
    new Option('--seed <seed>', 'replay one seed and print its history')
      .argParser(whole(0))
      .conflicts(['seeds', 'from', 'jobs']),
  )
  .action(main)
  .parseAsync();
