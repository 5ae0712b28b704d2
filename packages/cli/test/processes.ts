import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { waitFor } from '@redlatch/testing';
import { GC_FLAGS } from '../../core/test/support/gc-flags.js';

export const MAIN = join(__dirname, '../dist/main.js');
export const PATIENT = { timeoutMs: 30_000 };

type Env = Record<string, string | undefined>;
const started: ReturnType<typeof startProcess>[] = [];

/** The developer's own REDIS_URL is never inherited. */
export function startProcess(command: string, args: string[], env: Env = {}) {
  const child = spawn(command, args, {
    env: {
      ...process.env,
      REDIS_URL: undefined,
      REDIS_SENTINEL_PASSWORD: undefined,
      FORCE_COLOR: undefined,
      ...env,
    },
  });
  const output = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (text) => (output.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (output.stderr += text));
  // 'close' also waits for every descendant that shares the pipes.
  const done = once(child, 'close').then(([code]) => ({ code, ...output }));
  const prints = async (pattern: RegExp, stream: 'stdout' | 'stderr' = 'stdout') => {
    await waitFor(() => pattern.test(output[stream]), PATIENT).catch(() => {
      throw new Error(`Expected ${pattern} in ${JSON.stringify(output)}`);
    });
    return pattern.exec(output[stream])!;
  };
  const handle = { child, output, done, prints };
  started.push(handle);
  return handle;
}

export const startNode = (args: string[], env?: Env) =>
  startProcess(process.execPath, [...GC_FLAGS, ...args], env);
export const redlatch = (args: string[], env?: Env) => startNode([MAIN, ...args], env);

export async function stopProcesses() {
  for (const { child, done } of started.splice(0)) {
    child.kill('SIGKILL');
    await done;
  }
}
