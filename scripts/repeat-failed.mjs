// Runs the test files that failed in a jest report once more, one at a time, and says so.
// Leases and elections run on real time, which a small machine that runs several files at once can upset.
//
//   node scripts/repeat-failed.mjs REPORT.json
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';

const MAX_FILES = 5;

const { testResults } = JSON.parse(readFileSync(process.argv[2], 'utf8'));
const files = testResults.filter(({ status }) => status === 'failed').map(({ name }) => name);
if (files.length === 0 || files.length > MAX_FILES) process.exit(1);

console.log(`\nREPEATING, alone, the files that failed:\n${files.join('\n')}`);
const jest = createRequire(import.meta.url).resolve('jest/bin/jest');
const args = [jest, '--runInBand', '--runTestsByPath', ...files];
process.exitCode = spawnSync(process.execPath, args, { stdio: 'inherit' }).status ?? 1;
