import { spawn } from 'node:child_process';
import type { Writable } from 'node:stream';

/** A process id to kill, or a folder to remove. */
type Leftover = number | string;

// Its input closes when this process ends, even by SIGKILL; the last line then lists what was left behind.
const REAPER = `
let leftovers = [];
require('readline').createInterface({ input: process.stdin })
  .on('line', (line) => (leftovers = JSON.parse(line)))
  .on('close', () => {
    for (const pid of leftovers.filter(Number.isInteger)) try { process.kill(pid, 'SIGKILL'); } catch {}
    for (const folder of leftovers.filter((item) => typeof item === 'string'))
      require('fs').rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  });`;

const leftovers = new Set<Leftover>();
let reaper: Writable | undefined;

/** Has a process killed, or a folder removed, when this process ends. Returns a function that calls it off. */
export function reapAtExit(leftover: Leftover): () => void {
  leftovers.add(leftover);
  report();
  return () => {
    if (leftovers.delete(leftover)) report();
  };
}

function report(): void {
  reaper ??= startReaper();
  reaper.write(`${JSON.stringify([...leftovers])}\n`);
  if (leftovers.size === 0) {
    reaper.end();
    reaper = undefined;
  }
}

function startReaper(): Writable {
  // Detached, so that a signal to this process's group does not end the reaper with it.
  const child = spawn(process.execPath, ['--eval', REAPER], {
    detached: true,
    env: { ...process.env, NODE_OPTIONS: '' },
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  child.unref();
  return child.stdin;
}
