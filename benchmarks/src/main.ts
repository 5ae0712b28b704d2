import { execFileSync } from 'node:child_process';
import { readFileSync, rmSync, statSync } from 'node:fs';
import { availableParallelism, cpus, type } from 'node:os';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { type Options, parseOptions } from './options.js';
import { infoField } from './redis-info.js';
import { writeReport } from './report/report.js';
import { merge, type Row, type Run } from './results.js';
import { Bench } from './runner/bench.js';
import { buildRedisson } from './runner/java.js';
import { type Entry, loadLibraries, plan } from './runner/plan.js';
import { runSuite } from './runner/suite.js';
import { SCENARIOS } from './scenarios/index.js';

const RESULTS = fileURLToPath(new URL('../results', import.meta.url));
const DOCS = fileURLToPath(new URL('../../docs/benchmarks', import.meta.url));

/** Builds Redisson's worker or, where it cannot be built, leaves Redisson out and says so. */
function withRedissonIfPossible(entries: Entry[], run: Run): Entry[] {
  const onJvm = entries.filter(({ row }) => row.role === 'redisson');
  if (onJvm.length === 0) return entries;
  try {
    const { java, redisson } = buildRedisson();
    run.java = java;
    for (const { row } of onJvm) row.version = redisson;
    return entries;
  } catch (error) {
    console.error(`Leaving Redisson out, as it needs Java 17 and Maven. ${(error as Error).message}`);
    return entries.filter((entry) => !onJvm.includes(entry));
  }
}

async function measure(options: Options, directory: string): Promise<Row[]> {
  const { node, seconds, warmup, profile, smoke = false } = options;
  const run: Run = {
    startedAt: new Date().toISOString(),
    node: execFileSync(node, ['--print', 'process.versions.node'], { encoding: 'utf8' }).trim(),
    redis: '',
    machine: `${availableParallelism()} cores of ${cpus()[0]?.model}, ${type()}`,
    seconds,
    warmup,
    unrepresentative: smoke || Boolean(profile),
  };
  const entries = withRedissonIfPossible(await plan(options, run), run);
  const profileDir = profile ? directory : undefined;
  const bench = new Bench({ node, profileDir, jvmWarmupMs: Math.ceil(options.jvmWarmup * 1000) });
  try {
    const [server] = await bench.servers.of('standalone');
    run.redis = `Redis ${infoField(await server.command('INFO', 'server'), 'redis_version')}`;
    const timing = { warmupMs: Math.ceil(warmup * 1000), measureMs: Math.ceil(seconds * 1000) };
    await runSuite(bench, entries, { ...options, ...timing, smoke });
  } finally {
    await bench.stop();
  }
  return entries.map(({ row }) => row);
}

function readRows(path: string): Row[] {
  const file = statSync(path).isDirectory() ? join(path, 'results.json') : path;
  const rows: unknown = JSON.parse(readFileSync(file, 'utf8'));
  if (!Array.isArray(rows)) throw new Error(`${file} does not hold benchmark results.`);
  return rows as Row[];
}

async function main(options: Options): Promise<void> {
  if (options.list) {
    for (const { group, id, title } of SCENARIOS) console.log(group.padEnd(10) + id.padEnd(26) + title);
    console.log();
    for (const { role, name } of await loadLibraries()) console.log(role.padEnd(10) + name);
    return;
  }
  const directory = resolve(
    options.out ?? join(RESULTS, new Date().toISOString().slice(0, 19).replaceAll(':', '-')),
  );
  const rows = options.merge ? merge(options.merge.flatMap(readRows)) : await measure(options, directory);
  console.log(`${await writeReport(rows, directory)}\n\nWritten to ${directory}`);
  if (options.docs) {
    if (rows.some((row) => row.run.unrepresentative))
      throw new Error('--docs takes no smoke or profiled run.');
    rmSync(DOCS, { recursive: true, force: true });
    await writeReport(rows, DOCS);
    console.log(`Written to ${DOCS}`);
  }
  // A missed target is a result. A Redlatch run that broke is a fault.
  if (rows.some((row) => row.role === 'redlatch' && row.error)) process.exitCode = 1;
}

await main(parseOptions()).catch((error: unknown) => {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
});
