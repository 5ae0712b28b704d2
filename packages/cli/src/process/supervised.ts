import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { LockLostError, type Hold } from 'redlatch';
import { CliError } from '../exit.js';
import { ProcessTree } from './process-tree.js';
import { FORWARDED_SIGNALS, monotonicMs, type Order, type Report } from './protocol.js';

export interface Job {
  command: string;
  args: string[];
  graceMs: number;
  /** How often the supervisor is told of the lease, and how long before its end the command is killed. */
  tickMs: number;
}

/** Runs the job and resolves to its exit code once it and all its children are gone. */
type RunJob = (job: Job, hold: Hold) => Promise<number>;

export async function startSupervisor(): Promise<RunJob> {
  const supervisor = fork(join(__dirname, 'supervisor.js'), { detached: true, execArgv: [] });
  // The callback takes the error of a supervisor that is gone, which `died` reports.
  const send = (order: Order): boolean => supervisor.send(order, () => undefined);
  let tree: ProcessTree | undefined;
  const died = once(supervisor, 'exit').then(() => {
    tree?.signal('SIGKILL');
    throw new Error('The process that supervises the command died, so the command was killed.');
  });
  await Promise.race([once(supervisor, 'message'), died]);

  return async ({ command, args, graceMs, tickMs }, hold) => {
    const tellDeadline = (): void => {
      const now = monotonicMs();
      const { remainingMs } = hold;
      if (remainingMs > 0) send({ type: 'deadline', at: now + remainingMs - tickMs });
      else send({ type: 'stop' });
    };
    const outcome = new Promise<Report & { type: 'ended' | 'unstartable' }>((resolve) => {
      supervisor.on('message', (report: Report) => {
        if (report.type === 'started') tree = new ProcessTree(report.pid);
        else if (report.type !== 'ready') resolve(report);
      });
    });
    for (const signal of FORWARDED_SIGNALS) process.on(signal, () => send({ type: 'signal', signal }));
    // Ctrl-Z would suspend the renewals and not the command.
    process.on('SIGTSTP', () => undefined);
    hold.signal.addEventListener('abort', tellDeadline);

    const env = {
      ...process.env,
      REDLATCH_NAME: hold.name,
      REDLATCH_FENCING_TOKEN: String(hold.fencingToken),
    };
    tellDeadline();
    hold.signal.throwIfAborted();
    send({ type: 'start', command, args, env, graceMs });
    const ticker = setInterval(tellDeadline, tickMs);
    const report = await Promise.race([outcome, died]).finally(() => {
      clearInterval(ticker);
      tree = undefined;
    });

    if (report.type === 'unstartable') {
      throw report.code === 'ENOENT'
        ? new CliError('COMMAND_NOT_FOUND', `Command not found: ${command}. For shell syntax, use sh -c.`)
        : new CliError('COMMAND_NOT_EXECUTABLE', `Cannot execute ${command} (${String(report.code)}).`);
    }
    if (report.stopped) {
      hold.signal.throwIfAborted();
      throw new LockLostError('its lease was not renewed in time, so the command was stopped.', {
        lockName: hold.name,
      });
    }
    return report.exitCode;
  };
}
