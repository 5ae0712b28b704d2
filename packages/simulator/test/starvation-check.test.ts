import { History } from '@redlatch/chaos';
import { checkStarvation } from '../src/check/starvation.js';

/** One client asks every `everyMs` for ten seconds, and waits 500 ms each time. */
function violationsOf(everyMs: number, isServedAt: (time: number) => boolean): string[] {
  const history = new History();
  for (let at = 0; at < 10_000; at += everyMs) {
    const id = String(at);
    history.add({ type: 'call', id, at, worker: 'p1', claim: { kind: 'lock', names: ['a'] }, limitMs: 500 });
    if (isServedAt(at)) history.add({ type: 'grant', id, at: at + 490, until: at + 1000, tokens: [] });
    history.add({ type: 'end', id, at: at + 500, outcome: isServedAt(at) ? 'released' : 'busy' });
  }
  return [...checkStarvation(history, { calmAt: 5000, recoveryMs: 2000 })].map(({ detail }) => detail);
}

it('finds a client that keeps asking in vain after the faults', () => {
  expect(violationsOf(500, () => false)).toEqual(['a: p1 asked in vain from 5000.0 to 10000.0']);
});

it('finds a client that is served once and then no more', () => {
  expect(violationsOf(500, (time) => time === 5500)).toEqual(['a: p1 asked in vain from 5990.0 to 10000.0']);
});

it('accepts a client that goes unserved only during the faults', () => {
  expect(violationsOf(500, (time) => time >= 6000)).toEqual([]);
});

it('accepts a client that asks only now and then', () => {
  expect(violationsOf(1500, () => false)).toEqual([]);
});
