import { constants } from 'node:os';

/** From the CLI to the supervisor. Times are on the `monotonicMs` clock. */
export type Order =
  | { type: 'start'; command: string; args: string[]; env: NodeJS.ProcessEnv; graceMs: number }
  | { type: 'deadline'; at: number }
  | { type: 'signal'; signal: NodeJS.Signals }
  | { type: 'stop' };

export type Report =
  | { type: 'ready' }
  | { type: 'started'; pid: number }
  | { type: 'unstartable'; code: string | undefined }
  /** The command and its children are all gone. `stopped`: the command did not end by itself. */
  | { type: 'ended'; exitCode: number; stopped: boolean };

export const ENDING_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT'] as const;
export const FORWARDED_SIGNALS = [...ENDING_SIGNALS, 'SIGUSR1', 'SIGUSR2', 'SIGWINCH'] as const;

/** Unlike `performance.now()`, it reads the same in every process of a machine. */
export function monotonicMs(): number {
  return Number(process.hrtime.bigint() / 1_000_000n);
}

export function exitCodeOfSignal(signal: NodeJS.Signals): number {
  return 128 + constants.signals[signal];
}
