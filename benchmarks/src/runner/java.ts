import { spawnSync } from 'node:child_process';
import { readdirSync, rmSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { WorkerProcess } from './worker-process.js';

const PROJECT = fileURLToPath(new URL('../../redisson', import.meta.url));
const JARS = join(PROJECT, 'target/dependency');

/** Builds the Redisson worker. Throws, with the reason, where Java 17 or Maven is missing. */
export function buildRedisson(): { java: string; redisson: string | undefined } {
  function run(command: string, ...args: string[]): string {
    const { status, stdout, error } = spawnSync(command, args, { cwd: PROJECT, encoding: 'utf8' });
    if (status !== 0) throw new Error(`${command} failed: ${error?.message ?? stdout}`);
    return stdout;
  }
  const [java = ''] = run('java', '--version').split('\n');
  rmSync(JARS, { recursive: true, force: true });
  run('mvn', '--quiet', '--batch-mode', 'compile', 'dependency:copy-dependencies');
  return { java, redisson: /redisson-([\d.]+)\.jar/.exec(readdirSync(JARS).join())?.[1] };
}

export function startJvm(): WorkerProcess {
  const classPath = [join(PROJECT, 'target/classes'), join(JARS, '*')].join(delimiter);
  return new WorkerProcess('java', ['-XX:+UseParallelGC', '-Xms512m', '-cp', classPath, 'Worker']);
}
