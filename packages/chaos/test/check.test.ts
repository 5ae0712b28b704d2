import { appendFileSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { check } from '../src/check/check.js';
import { History } from '../src/check/model.js';
import { Journal } from '../src/history.js';
import type { Claim, Entry } from '../src/history.js';
import { reportOn } from '../src/report.js';

interface Details extends Partial<Claim> {
  asked?: number;
  until?: number;
  tokens?: number[];
}

/** A hold by the worker `id`. Without `to`, that worker was killed. */
function hold(id: string, from: number, to: number | undefined, details: Details = {}): Entry[] {
  const { asked = from - 1, until = to ?? from, tokens = [], ...claim } = details;
  return [
    { type: 'call', id, worker: id, at: asked, claim: { kind: 'lock', names: ['a'], ...claim } },
    { type: 'grant', id, at: from, until, tokens },
    ...(to === undefined ? [] : [{ type: 'end', id, at: to, outcome: 'released' } as const]),
  ];
}

function wait(limitMs: number | undefined, endedAt?: number): Entry[] {
  return [
    { type: 'call', id: 'w', worker: 'w', at: 0, claim: { kind: 'lock', names: ['a'] }, limitMs },
    ...(endedAt === undefined ? [] : [{ type: 'end', id: 'w', at: endedAt, outcome: 'busy' } as const]),
  ];
}

function findings(...entries: (Entry | Entry[])[]): string[] {
  const history = new History();
  for (const entry of entries.flat()) history.add(entry);
  return [...check(history)].map(({ kind, excuse }) => (excuse ? `excused ${kind}` : kind));
}

const shared = { shared: true };
const loss: Entry = { type: 'dataLoss', from: 100, to: 110 };

describe('exclusion', () => {
  test('holds may follow each other, but not overlap', () => {
    expect(findings(hold('x', 0, 10), hold('y', 10, 20))).toEqual([]);
    expect(findings(hold('x', 0, 10), hold('y', 9, 20))).toEqual(['overlap']);
  });

  test('a multi-lock stands on each of its names', () => {
    expect(findings(hold('x', 0, 10, { names: ['b', 'c'] }), hold('y', 5, 20))).toEqual([]);
    expect(findings(hold('x', 0, 10, { names: ['b', 'a'] }), hold('y', 5, 20))).toEqual(['overlap']);
  });

  test('readers stand beside readers only', () => {
    expect(findings(hold('x', 0, 10, shared), hold('y', 5, 20, shared))).toEqual([]);
    expect(findings(hold('x', 0, 10, shared), hold('y', 5, 20))).toEqual(['overlap']);
    expect(findings(hold('x', 0, 10), hold('y', 5, 20, shared))).toEqual(['overlap']);
  });

  test('a re-entry stands beside its parent, but not beside its sibling', () => {
    const nested = [hold('x', 0, 10), hold('y', 2, 5, { parent: 'x' })].flat();
    expect(findings(nested)).toEqual([]);
    expect(findings(nested, hold('z', 4, 6, { parent: 'x' }))).toEqual(['overlap']);
  });

  test.each([
    ['killed', undefined],
    ['paused', 900],
  ])('the hold of a %s worker lasts until its last known validity', (_, to) => {
    const [call, grant, ...end] = hold('x', 0, to, { until: 100 });
    const renewed = [call, grant, { type: 'valid', id: 'x', at: 50, until: 150 }, ...end] as Entry[];
    expect(findings(renewed, hold('y', 149, 160))).toEqual(['overlap']);
    expect(findings(renewed, hold('y', 150, 160))).toEqual([]);
  });

  test('permits are added up', () => {
    const taking = (taken: number) => ({ permits: { taken, limit: 3 } });
    expect(findings(hold('x', 0, 10, taking(2)), hold('y', 5, 20, taking(1)))).toEqual([]);
    expect(findings(hold('x', 0, 10, taking(2)), hold('y', 5, 20, taking(2)))).toEqual(['exceeded-permits']);
  });

  test('a loss of data excuses only a hold that it can have erased', () => {
    expect(findings(loss, hold('x', 90, 500), hold('y', 120, 130))).toEqual(['excused overlap']);
    expect(findings(loss, hold('x', 80, 500), hold('y', 90, 130))).toEqual(['overlap']);
    expect(findings(loss, hold('x', 115, 500), hold('y', 120, 130))).toEqual(['overlap']);
    expect(findings(loss, hold('x', 90, 2000), hold('y', 120, 130))).toEqual(['overlap']);
    expect(findings(loss, hold('x', 90, 500), hold('y', 120, 130), hold('z', 125, 140))).toEqual([
      'excused overlap',
      'overlap',
    ]);
  });
});

describe('tokens', () => {
  const first = hold('x', 0, 10, { tokens: [5] });

  test.each([
    [6, []],
    [5, ['falling-token']],
    [4, ['falling-token']],
  ])('after 5, %d gives %j', (token, expected) => {
    expect(findings(first, hold('y', 20, 30, { tokens: [token] }))).toEqual(expected);
    expect(findings(first, hold('y', 20, 30, { tokens: [token], asked: -5 }))).toEqual(expected);
  });

  test('each name of a multi-lock has its own', () => {
    expect(findings(first, hold('y', 20, 30, { names: ['b', 'a'], tokens: [1, 6] }))).toEqual([]);
    expect(findings(first, hold('y', 20, 30, { names: ['b', 'a'], tokens: [6, 1] }))).toEqual([
      'falling-token',
    ]);
  });

  test('readers that asked together may learn of their grants in any order', () => {
    const reader = hold('x', 0, 10, { ...shared, tokens: [5] });
    expect(findings(reader, hold('y', 20, 30, { ...shared, tokens: [4], asked: -5 }))).toEqual([]);
    expect(findings(reader, hold('y', 20, 30, { ...shared, tokens: [4] }))).toEqual(['falling-token']);
  });

  test('re-entry keeps the token', () => {
    expect(findings(first, hold('y', 2, 5, { parent: 'x', tokens: [5] }))).toEqual([]);
    expect(findings(first, hold('y', 2, 5, { parent: 'x', tokens: [6] }))).toEqual(['changed-token']);
  });

  test('a loss of data excuses a grant that arrived late, and no token issued after it', () => {
    const later = hold('y', 120, 130, { tokens: [9] });
    expect(findings(loss, later, hold('z', 140, 150, { asked: 90, tokens: [8] }))).toEqual([
      'excused falling-token',
    ]);
    expect(findings(loss, first, hold('z', 140, 150, { asked: 105, tokens: [1] }))).toEqual([
      'falling-token',
    ]);
  });
});

describe('waiters', () => {
  test('a wait ends near its deadline, not counting the time that its process was stopped', () => {
    expect(findings(wait(100, 200))).toEqual([]);
    expect(findings(wait(100, 5000))).toEqual(['stuck-waiter']);
    expect(findings(wait(100, 5000), { type: 'stopped', worker: 'w', from: 50, to: 4900 })).toEqual([]);
  });

  test('a wait without a deadline must end too, unless its process is killed first', () => {
    const exit = (at: number, hung = false): Entry => ({ type: 'exit', worker: 'w', at, hung });
    expect(findings(wait(undefined), exit(5000))).toEqual([]);
    expect(findings(wait(undefined), exit(60_000))).toEqual(['stuck-waiter']);
    expect(findings(wait(undefined), exit(5000, true))).toEqual(['stuck-waiter', 'stuck-waiter']);
  });

  test('a slow queue explains a long wait, but a stream of later holders does not', () => {
    const served = (count: number) =>
      Array.from({ length: count }, (_, index) => hold(`h${index}`, 10 + index * 10, 15 + index * 10)).flat();
    expect(findings(wait(undefined, 40_000), served(5))).toEqual(['stuck-waiter']);
    expect(findings(wait(undefined, 40_000), served(20))).toEqual([]);
    expect(findings(wait(undefined, 40_000), served(300))).toEqual(['stuck-waiter']);
  });

  test('a server fault explains a long wait, but not a missed deadline', () => {
    const outage: Entry = {
      type: 'fault',
      lane: 'servers',
      name: 'kill-primary',
      target: '',
      from: 0,
      to: 20_000,
    };
    expect(findings(wait(undefined, 40_000), outage)).toEqual([]);
    expect(findings(wait(100, 10_000), outage)).toEqual(['stuck-waiter']);
  });

  test("its own process's partition explains a long wait only if the call then reports the outage", () => {
    const cut = (target: string): Entry => ({
      type: 'fault',
      lane: 'network',
      name: 'partition',
      target,
      from: 1000,
      to: 40_000,
    });
    const unavailable: Entry[] = [
      ...wait(undefined),
      { type: 'end', id: 'w', at: 31_500, outcome: 'unavailable' },
    ];
    expect(findings(unavailable, cut('w'))).toEqual([]);
    expect(findings(unavailable, cut('other'))).toEqual(['stuck-waiter']);
    expect(findings(wait(undefined, 31_500), cut('w'))).toEqual(['stuck-waiter']);
  });

  test('a latch opens only after its last countDown has begun', () => {
    const opened = (at: number): Entry[] => [
      { type: 'latch', name: 'l', at: 0, count: 2, ttlMs: 3000 },
      { type: 'countDown', name: 'l', at: 10 },
      { type: 'countDown', name: 'l', at: 200 },
      { type: 'call', id: 'w', worker: 'w', at: 1, claim: { kind: 'latch', names: ['l'] } },
      { type: 'end', id: 'w', at, outcome: 'opened' },
    ];
    expect(findings(opened(201))).toEqual([]);
    expect(findings(opened(199))).toEqual(['early-latch']);
    expect(findings(opened(199), loss)).toEqual(['excused early-latch']);
    expect(findings(opened(50), loss)).toEqual(['early-latch']);
  });
});

test('nothing excuses a lost update, a leftover key or an unexpected error', () => {
  expect(
    findings(
      loss,
      { type: 'counter', name: 'a', value: 7, writes: 7, refused: 2 },
      { type: 'counter', name: 'b', value: 6, writes: 7, refused: 0 },
      { type: 'leftover', key: 'k', server: 's', ttlMs: -1 },
      { type: 'error', worker: 'w', at: 105, message: 'TypeError' },
    ),
  ).toEqual(['lost-update', 'leftover-key', 'error']);
});

test('journals are merged, and a last line cut short by SIGKILL is dropped', async () => {
  const directory = mkdtempSync(join(tmpdir(), 'redlatch-chaos-test-'));
  const write = (writer: string, entries: Entry[]) => {
    const journal = new Journal(directory, writer);
    for (const entry of entries) journal.add(entry);
    return journal.written();
  };
  await write('x', hold('x', 0, undefined, { until: 100 }));
  appendFileSync(join(directory, 'x.jsonl'), '{"type":"valid","id":"x","at":5');
  await write('y', hold('y', 50, 60));
  const report = await reportOn(directory);
  rmSync(directory, { recursive: true });
  expect(report).toMatchObject({
    acquisitions: { lock: 2 },
    handovers: 1,
    violations: [{ kind: 'overlap' }],
  });
});
