import { Command, InvalidArgumentError } from 'commander';
import type { Filters } from './runner/plan.js';

export interface Options extends Filters {
  repeats: number;
  longRepeats: number;
  seconds: number;
  warmup: number;
  jvmWarmup: number;
  finalists: number;
  node: string;
  profile?: boolean;
  smoke?: boolean;
  out?: string;
  merge?: string[];
  docs?: boolean;
  list?: boolean;
}

const SMOKE = { repeats: 1, seconds: 0.3, warmup: 0.2, jvmWarmup: 1 };

function positive(text: string): number {
  const value = Number(text);
  if (!(value > 0 && value <= 3600))
    throw new InvalidArgumentError('Expected a number above 0, at most 3600.');
  return value;
}

function whole(text: string): number {
  if (!Number.isInteger(Number(text))) throw new InvalidArgumentError('Expected a whole number.');
  return positive(text);
}

const list = (text: string, earlier: string[] = []) => [...earlier, ...text.split(/[\s,]+/).filter(Boolean)];

export function parseOptions(): Options {
  const command = new Command('npm run bench --')
    .option(
      '-s, --scenario <names...>',
      'scenarios or groups: targets (default), variants, kinds, scale, all',
      list,
    )
    .option('-l, --library <names...>', 'libraries or roles: redlatch, peer, redisson, limit', list)
    .option('--list', 'show the scenarios and libraries')
    .option('--repeats <n>', 'interleaved repeats', whole, 3)
    .option('--long-repeats <n>', 'repeats of the held and soak scenarios', whole, 1)
    .option('--seconds <s>', 'measured time of a repeat', positive, 1.5)
    .option('--warmup <s>', 'warm-up before each repeat', positive, 1.5)
    .option(
      '--jvm-warmup <s>',
      "further warm-up of Redisson's JVMs, once for each scenario and setting",
      positive,
      6,
    )
    .option('--finalists <n>', 'peers of each scenario that go on from screening to the repeats', whole, 1)
    .option('--both-adapters', 'run the kinds and scale groups on node-redis too')
    .option('--node <path>', 'the Node that runs the workers', process.execPath)
    .option('--profile', "write CPU profiles of Redlatch's workers")
    .option('--smoke', 'only prove that everything runs')
    .option('--out <directory>', 'where to write (default: benchmarks/results/<time>)')
    .option(
      '--merge <results...>',
      'run nothing: report these directories or JSON files together, later ones winning',
    )
    .option('--docs', 'also replace docs/benchmarks with this report')
    .parse();
  if (command.getOptionValue('smoke')) {
    for (const [name, value] of Object.entries(SMOKE)) {
      if (command.getOptionValueSource(name) === 'default') command.setOptionValue(name, value);
    }
  }
  return command.opts<Options>();
}
