import assert from 'node:assert/strict';
import { test } from 'node:test';
import { decodeFromCompressedBase64 } from 'hdr-histogram-js';
import { judge } from '../dist/report/verdicts.js';
import { merge, spread } from '../dist/results.js';
import { checkExclusion, countIntrusions } from '../dist/runner/exclusion.js';
import { workload } from '../dist/scenario.js';
import { runCycles } from '../dist/worker/cycles.js';

const write = (entered, left, name = 0) => [name, 0, entered, left];
const read = (entered, left) => [0, 1, entered, left];

function row(library, role, rates, more = {}) {
  const samples = rates.map((throughput) => ({ throughput }));
  return { run: { node: '20' }, scenario: 'distinct', library, role, samples, screening: [], ...more };
}

function runWith(locker, changes) {
  const job = { namespace: '', workload: workload({ names: 'one', ...changes }) };
  return runCycles(job, locker, undefined, { from: Date.now(), to: Date.now() + 500 });
}

test('overlaps are found on one name only, and only beyond the permits', () => {
  assert.equal(countIntrusions([write(5, 9), write(0, 5), write(1, 8, 1)], 1), 0);
  assert.equal(countIntrusions([write(0, 9), write(1, 2), write(3, 4)], 1), 2);
  assert.equal(countIntrusions([write(0, 9), write(1, 9), write(2, 9)], 2), 1);
});

test('readers may overlap each other but not a writer', () => {
  assert.equal(countIntrusions([read(0, 5), read(1, 6)], 1), 0);
  assert.equal(countIntrusions([read(0, 5), write(1, 6)], 1), 1);
  assert.equal(countIntrusions([write(0, 5), read(1, 6)], 1), 1);
});

test('a lost update fails the check', () => {
  assert.throws(() => checkExclusion([write(0, 1), write(2, 3)], 1, 1), /2 sales were counted as 1/);
});

test('a lock that excludes nobody fails the check', async () => {
  const { sections } = await runWith({ run: async (name, body) => body() }, { tasks: 2, body: 'sleep' });
  assert.throws(() => checkExclusion(sections, 1, undefined), /overlapped/);
});

test('tasks that never get the lock count among the waits', async () => {
  const report = await runWith({ run: () => new Promise(() => {}) }, { tasks: 3 });
  assert.equal(decodeFromCompressedBase64(report.waits).totalCount, 3);
  assert.equal(report.drained, false);
});

test('a target is judged by medians, against the best peer that did not fail', () => {
  const own = row('ours', 'redlatch', [900, 100, 200]);
  const rows = [
    row('slow', 'peer', [10]),
    row('fast', 'peer', [90, 110]),
    row('broken', 'peer', [999], { error: 'Exclusion failed' }),
  ];
  const scenario = { id: 'distinct', workload: workload({}) };
  const verdict = (bound) => judge(rows, scenario, { metric: 'throughput', of: 'peer', ...bound }, own);
  assert.deepEqual(verdict({ atLeast: 2 }), { value: 2, met: true, reference: rows[1] });
  assert.equal(verdict({ atLeast: 2.5 }).met, false);
  assert.equal(verdict({ of: 'redisson', atLeast: 2 }).met, undefined);
});

test('a later run replaces an earlier one of the same Node', () => {
  const rows = merge([
    row('a', 'peer', [1]),
    row('a', 'peer', [2]),
    row('a', 'peer', [3], { run: { node: '24' } }),
  ]);
  assert.deepEqual(
    rows.map((each) => spread(each, 'throughput').median),
    [2, 3],
  );
});
