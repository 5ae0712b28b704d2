// Checks model/locks.pml with Spin: every property holds, and each safeguard is needed for one of them.
import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const ALL = 'EXCLUSION+RISING_TOKENS+KEPT';
/** The safeguard, the number of replicas, and the property that must fail without it. */
const SAFEGUARDS = [
  ['GRACE', 0, 'EXCLUSION'],
  ['INCARNATION', 0, 'EXCLUSION'],
  ['INCARNATION', 1, 'EXCLUSION'],
  ['MEMORY', 0, 'EXCLUSION'],
  ['SILENCE', 0, 'EXCLUSION'],
  ['NOTES', 0, 'EXCLUSION'],
  ['FRESH_REPLY', 0, 'EXCLUSION'],
  ['WORD', 1, 'EXCLUSION'],
  ['EVERY_REPLICA', 2, 'EXCLUSION'],
  ['CLOCK_IN_TOKENS', 0, 'RISING_TOKENS'],
  ['RECLAIM', 0, 'KEPT'],
  ['HIGHER_TOKEN_WINS', 0, 'KEPT'],
];

const cwd = mkdtempSync(join(tmpdir(), 'redlatch-model-'));
process.on('exit', () => rmSync(cwd, { recursive: true }));
copyFileSync(new URL('../model/locks.pml', import.meta.url), join(cwd, 'locks.pml'));

function verify(replicas, properties, without) {
  const run = (command, ...args) => execFileSync(command, args, { cwd, encoding: 'utf8' });
  const removal = without ? [`-DWITHOUT_${without}`] : [];
  run('spin', `-DREPLICAS=${replicas}`, `-DPROPERTIES=${properties}`, ...removal, '-a', 'locks.pml');
  run('gcc', without ? '-O0' : '-O1', '-w', '-DSAFETY', '-DMEMLIM=2000', '-o', 'pan', 'pan.c');
  const report = run('./pan', '-n');
  const isViolated = report.includes('assertion violated');
  const isProven = /errors: 0$/m.test(report) && !/Search not completed|depth too small/.test(report);
  const states = /(\S+) states, stored/.exec(report)?.[1];
  const isExpected = without ? isViolated : isProven;
  const claim = without ? `fails without ${without}` : 'holds';
  console.log(
    `${isExpected ? 'ok' : 'NOT OK'}  ${replicas} replicas: ${properties} ${claim} (${states} states)`,
  );
  if (isExpected) return;
  console.log(report);
  process.exitCode = 1;
}

for (const replicas of [0, 1, 2]) verify(replicas, ALL);
for (const [safeguard, replicas, property] of SAFEGUARDS) verify(replicas, property, safeguard);
