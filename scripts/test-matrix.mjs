// Runs the suites on the servers and Node versions that `npm test` does not. Needs micromamba.
//
//   npm run test:matrix -- [ROW...] [JEST ARGUMENT...]
import { spawnSync } from 'node:child_process';
import { createRequire } from 'node:module';
import { delimiter, dirname, join } from 'node:path';
import { installFromConda } from '@redlatch/testing';

// Servers and Node versions fail independently of each other, so each appears once, not in every pairing.
const ROWS = {
  'redis-6': { server: 'redis-server=6.2', node: 'nodejs=22' },
  'redis-7': { server: 'redis-server=7.0', node: 'nodejs=24' },
  valkey: { server: 'valkey-server=9', node: 'nodejs=26' },
};

const args = process.argv.slice(2);
const chosen = args.filter((arg) => Object.hasOwn(ROWS, arg));
const jest = [
  createRequire(import.meta.url).resolve('jest/bin/jest'),
  ...args.filter((arg) => !chosen.includes(arg)),
];
const results = [];

for (const row of chosen.length > 0 ? chosen : Object.keys(ROWS)) {
  const { server, node } = ROWS[row];
  const binary = join(await installFromConda(server), server.split('=')[0]);
  const runtime = node ? join(await installFromConda(node), 'node') : process.execPath;
  const versions = { server, node: spawnSync(runtime, ['--version'], { encoding: 'utf8' }).stdout.trim() };
  console.log(`\n== ${server} on Node ${versions.node}`);

  const env = {
    ...process.env,
    REDLATCH_REDIS_BINARY: binary,
    REDLATCH_MATRIX_ROW: row,
    REDLATCH_EVERY_PAIR: '1',
    PATH: dirname(runtime) + delimiter + process.env.PATH,
  };
  const startedAt = Date.now();
  const passed = spawnSync(runtime, jest, { env, stdio: 'inherit' }).status === 0;
  results.push({ ...versions, passed, seconds: Math.round((Date.now() - startedAt) / 1000) });
}

console.table(results);
if (!results.every(({ passed }) => passed)) process.exitCode = 1;
