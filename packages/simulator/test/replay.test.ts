import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { planFor } from '../src/plan.js';
import { loadLua } from '../src/server/index.js';
import { simulate } from '../src/simulate.js';
import { formatTranscript } from '../src/transcript.js';
import { FIXED_SEEDS } from './fixed-seeds.js';

function cli(...args: string[]): { status: number | null; stdout: string; stderr: string } {
  return spawnSync(process.execPath, [join(__dirname, '../dist/cli.js'), ...args], { encoding: 'utf8' });
}

it('gives the same history each time that a seed runs', async () => {
  const vm = await loadLua();
  for (const seed of FIXED_SEEDS.slice(0, 10)) {
    const [first, second] = [await simulate(vm, seed), await simulate(vm, seed)];
    expect(first.entries).not.toEqual([]);
    expect(second.entries).toEqual(first.entries);
    expect(second.events).toBe(first.events);
  }
});

it.each(['standalone', 'redlock'])('gives the same %s history in another process', async (topology) => {
  const seed = FIXED_SEEDS.find((each) => {
    const plan = planFor(each);
    return plan.topology === topology && plan.faults.length >= 4;
  }) as number;
  const transcript = formatTranscript(await simulate(await loadLua(), seed));
  expect(cli('--seed', String(seed))).toMatchObject({ status: 0, stdout: `${transcript}\n` });
});

it('runs each seed of a range once on several threads', async () => {
  const vm = await loadLua();
  let events = 0;
  for (const seed of [3, 4, 5, 6]) events += (await simulate(vm, seed)).events;
  const { status, stdout } = cli('--from', '3', '--seeds', '4', '--jobs', '2');
  expect(stdout).toContain(` ${events} events`);
  expect(status).toBe(0);
});

it('refuses a count that is not a whole number', () => {
  const { status, stderr } = cli('--seeds', '1e3');
  expect(stderr).toContain('Give a whole number');
  expect(status).toBe(1);
});
