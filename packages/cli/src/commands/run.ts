import { basename } from 'node:path';
import { LockTimeoutError } from 'redlatch';
import { CliError, EXIT } from '../exit.js';
import { printError } from '../output.js';
import { ENDING_SIGNALS, exitCodeOfSignal } from '../process/protocol.js';
import { startSupervisor } from '../process/supervised.js';
import { connect, type GlobalOptions } from '../redis/connect.js';

export interface RunOptions extends GlobalOptions {
  wait: number;
  minHold?: number;
  fair?: boolean;
  label?: string;
  watchdog: number;
  grace?: number;
  busyExitCode: number;
}

export async function run(name: string, [command, ...args]: string[], options: RunOptions): Promise<number> {
  const { wait, watchdog, busyExitCode, json } = options;
  const graceMs = options.grace ?? Math.min(2000, watchdog / 5);
  if (process.platform === 'win32') throw new CliError('USAGE', '"run" needs POSIX signals. Use WSL.');
  if (!command) throw new CliError('USAGE', 'The command is empty.');
  // A healthy lease falls to two thirds before each renewal, which must not look like its end.
  if (graceMs > watchdog / 3) throw new CliError('USAGE', '--grace can be at most a third of --watchdog.');

  const [{ locks }, runJob] = await Promise.all([connect(options, watchdog), startSupervisor()]);
  const lock = options.fair ? 'getFairLock' in locks && locks.getFairLock(name) : locks.getLock(name);
  if (!lock) throw new CliError('USAGE', 'Redlock has no fair lock. Leave out --fair, or name one server.');

  const waiting = new AbortController();
  for (const signal of ENDING_SIGNALS) {
    process.on(signal, () => {
      waiting.abort(signal);
    });
  }
  locks.on('released', ({ error }) => {
    if (error) printError(error, json);
  });
  const job = { command, args, graceMs, tickMs: Math.min(250, watchdog / 20) };
  try {
    return await lock.withLock((hold) => runJob(job, hold), {
      waitMs: wait === Infinity ? undefined : wait,
      minHoldMs: options.minHold,
      // Never the arguments: they may hold secrets, and anyone who lists the locks sees the label.
      label: options.label ?? (/\s/.test(command) ? undefined : basename(command)),
      signal: waiting.signal,
    });
  } catch (error) {
    if (error === waiting.signal.reason) return exitCodeOfSignal(error as NodeJS.Signals);
    if (!(error instanceof LockTimeoutError)) throw error;
    if (busyExitCode !== EXIT.ok) printError(error, json);
    return busyExitCode;
  } finally {
    await locks.close();
  }
}
