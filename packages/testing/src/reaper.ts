import { spawn } from 'node:child_process';
import type { Writable } from 'node:stream';

/** A process id to kill, or a folder to remove. */
type Leftover = number | string;

// Its input closes when this process ends, even by SIGKILL; the last line then clears up what was left behind.
// A shell, because one starts for nearly every server and Node would cost more than the server does.
const REAPER = `newline='
'
while IFS= read -r line; do last=$line; done
remove() { command -p rm -rf -- "$1" || { command -p sleep 1; command -p rm -rf -- "$1"; }; }
eval "$last"`;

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
  const kills = [...leftovers].filter((item) => typeof item === 'number').map((pid) => `kill -9 ${pid}`);
  const removals = [...leftovers]
    .filter((item) => typeof item === 'string')
    .map((folder) => `remove ${quote(folder)}`);
  reaper ??= startReaper();
  reaper.write(`${[...kills, ...removals].join('; ')}\n`);
  if (leftovers.size === 0) {
    reaper.end();
    reaper = undefined;
  }
}

/** One word for the shell, on one line. */
function quote(text: string): string {
  return `'${text.replaceAll("'", `'"'"'`).replaceAll('\n', `'"$newline"'`)}'`;
}

function startReaper(): Writable {
  // Detached, so that a signal to this process's group does not end the reaper with it.
  const child = spawn('/bin/sh', ['-c', REAPER], { detached: true, stdio: ['pipe', 'ignore', 'ignore'] });
  child.unref();
  return child.stdin;
}
