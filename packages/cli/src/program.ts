import { createRequire } from 'node:module';
import { Command, Option } from 'commander';
import { durationOfAtLeast, parseByte, parseDuration, parseWait } from './arguments.js';
import { doctor } from './commands/doctor.js';
import { forceUnlock } from './commands/force-unlock.js';
import { inspect } from './commands/inspect.js';
import { ls } from './commands/ls.js';
import { run } from './commands/run.js';
import { CliError, EXIT } from './exit.js';
import { CLIENT_NAMES } from './redis/load-driver.js';

const { version } = createRequire(__filename)('../package.json') as { version: string };

const EXIT_CODES = `
Exit codes:
  0    done; for run, the command's own code, or 128 + the signal that ended it
  1    doctor found a failure, or force-unlock found nothing held
  64   bad usage
  65   the name is in use by another kind of lock
  69   Redis is unreachable or refused
  70   internal error
  75   the lock is busy
  76   the lock was lost, and the command stopped
  126  the command cannot be executed
  127  the command was not found`;

function duration(flags: string, help: string, parse: (text: string) => number, preset: string): Option {
  return new Option(flags, help).argParser(parse).default(parse(preset), preset);
}

/** Each command gives its exit code to `onResult`. */
export function createProgram(argv: readonly string[], onResult: (exitCode: number) => void): Command {
  const program = new Command('redlatch')
    .description('Run commands under a lock in Redis, and see who holds what.')
    .version(version)
    .option(
      '--url <url>',
      'redis:// or rediss:// URL; repeat it for Redlock (default: $REDIS_URL)',
      (url, urls: string[] | undefined) => [...(urls ?? []), url],
    )
    .addOption(new Option('--cluster', 'the URLs are seed nodes of a Cluster').conflicts('sentinel'))
    .option('--sentinel <name>', 'the URLs are Sentinels that watch the primary of this name')
    .option('--prefix <prefix>', 'the key prefix of the locks', 'redlatch')
    .option('--replicas <count>', 'replicas that must confirm a grant (default: 1, if any)', parseByte)
    .addOption(new Option('--client <name>', 'the Redis client, if both are installed').choices(CLIENT_NAMES))
    .option('--json', 'print results and errors as JSON')
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ outputError: () => undefined })
    .addHelpText('afterAll', EXIT_CODES)
    .exitOverride();

  program
    .command('run')
    .description('run a command while holding a lock')
    .usage('<name> [options] -- <command...>')
    .argument('<name>', 'the lock')
    .argument('<command...>', 'the program and its arguments; no shell reads them')
    .addOption(duration('--wait <duration>', 'how long to wait for the lock, or "forever"', parseWait, '0'))
    .option('--min-hold <duration>', 'keep the lock this long even if the command ends sooner', parseDuration)
    .option('--fair', 'wait in strict arrival order')
    .option('--label <text>', "shown by ls (default: the program's name)")
    .addOption(duration('--watchdog <duration>', 'the lease that is kept up', durationOfAtLeast('1s'), '30s'))
    .option('--grace <duration>', 'from SIGTERM to SIGKILL when stopping (default: 2s)', parseDuration)
    .option('--busy-exit-code <code>', 'the exit code when busy; 0 is also silent', parseByte, EXIT.busy)
    .action(async (name: string, words: string[], _options, command: Command) => {
      // Without the separator, the command's own --json or --url would be taken for ours, and without a
      // name before it, the program would be taken for the name.
      if (argv.at(-words.length - 1) !== '--') {
        throw new CliError(
          'USAGE',
          'Give one lock name, then -- and the command: redlatch run NAME -- COMMAND',
        );
      }
      onResult(await run(name, words, command.optsWithGlobals()));
    });

  program
    .command('ls')
    .description('list the locks that are held or awaited')
    .argument('[pattern]', 'names to list; * matches any text')
    .option('--watch', 'list again and again')
    .addOption(duration('--interval <duration>', 'the pause for --watch', durationOfAtLeast('100ms'), '2s'))
    .action(async (pattern: string | undefined, _options, command: Command) => {
      onResult(await ls(pattern, command.optsWithGlobals()));
    });

  for (const [verb, action, description] of [
    ['inspect', inspect, "show a lock's holders and waiters"],
    ['force-unlock', forceUnlock, 'take a lock from its holders'],
  ] as const) {
    program
      .command(verb)
      .description(description)
      .argument('<name>', 'the lock')
      .action(async (name: string) => {
        onResult(await action(name, program.opts()));
      });
  }

  program
    .command('doctor')
    .description('check that the servers are fit to hold locks')
    .action(async () => {
      onResult(await doctor(program.opts()));
    });

  return program;
}
