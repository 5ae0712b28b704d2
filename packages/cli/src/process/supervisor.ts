// The command's parent. It is a process of its own so that the command is dead before the lease ends even if
// the CLI has been killed or frozen: it lets the command live only until the last deadline that it was given.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { ProcessTree, signalGroup } from './process-tree.js';
import { exitCodeOfSignal, FORWARDED_SIGNALS, monotonicMs, type Order, type Report } from './protocol.js';

const POLL_MS = 20;

let deadline = 0;
let stopOrdered = false;
let leader: number | undefined;

function report(message: Report): void {
  // The callback takes the error of a CLI that is gone.
  process.send?.(message, () => undefined);
}

async function stop(tree: ProcessTree, graceMs: number): Promise<void> {
  const killAt = Math.min(monotonicMs() + graceMs, deadline);
  if (!tree.signal('SIGTERM')) return;
  while (tree.signal(monotonicMs() < killAt ? 0 : 'SIGKILL')) await sleep(POLL_MS);
}

async function supervise({ command, args, env, graceMs }: Order & { type: 'start' }): Promise<Report> {
  // A session of its own: a terminal's Ctrl-C arrives once, through the CLI, and its stdin stays readable.
  const child = spawn(command, args, { env, stdio: 'inherit', detached: true });
  leader = child.pid;
  if (leader === undefined) throw (await once(child, 'error'))[0];
  report({ type: 'started', pid: leader });

  const exited = once(child, 'exit') as Promise<[number, null] | [null, NodeJS.Signals]>;
  const running = (): boolean => child.exitCode === null && child.signalCode === null;
  while (running() && !stopOrdered && process.connected && monotonicMs() < deadline - graceMs) {
    await sleep(POLL_MS);
  }
  const stopped = running();
  await stop(new ProcessTree(leader), graceMs);
  const [code, signal] = await exited;
  return { type: 'ended', exitCode: signal === null ? code : exitCodeOfSignal(signal), stopped };
}

// A service manager signals every process of a unit; this one must outlast the command.
for (const signal of FORWARDED_SIGNALS) process.on(signal, () => undefined);

process.on('message', (order: Order) => {
  switch (order.type) {
    case 'start':
      supervise(order).then(report, (error: unknown) => {
        report({ type: 'unstartable', code: (error as NodeJS.ErrnoException).code });
      });
      break;
    case 'deadline':
      deadline = order.at;
      break;
    case 'signal':
      if (leader !== undefined) signalGroup(leader, order.signal);
      break;
    case 'stop':
      stopOrdered = true;
  }
});
report({ type: 'ready' });
