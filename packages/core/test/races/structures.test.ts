import fc from 'fast-check';
import * as clock from '../../src/engine/clock.js';
import { Watchdog } from '../../src/engine/watchdog.js';
import { matches } from '../../src/store/keys.js';

jest.mock('../../src/engine/clock.js', () => ({ now: () => Date.now() }));

describe('the watchdog', () => {
  beforeEach(() => jest.useFakeTimers());
  afterEach(() => jest.useRealTimers());

  const ALARMS = 40;
  const index = fc.nat(ALARMS - 1);
  const step = fc.oneof(
    { weight: 6, arbitrary: fc.record({ set: index, inMs: fc.oneof(fc.nat(3000), fc.constant(Infinity)) }) },
    { weight: 2, arbitrary: fc.record({ clear: index }) },
    { weight: 1, arbitrary: fc.record({ passMs: fc.nat(1200) }) },
  );

  test('rings each alarm that is set once, in order and on time, whatever is moved or cleared', () => {
    const property = fc.property(fc.array(step, { maxLength: 200, size: 'max' }), (steps) => {
      const watchdog = new Watchdog();
      const dues = new Map<object, number>();
      const alarms = Array.from({ length: ALARMS }, () => ({
        position: -1,
        ring(time: number) {
          expect([dues.get(this), Math.min(...dues.values()), this.position]).toEqual([time, time, -1]);
          dues.delete(this);
        },
      }));
      for (const next of [...steps, { passMs: 3000 }]) {
        if ('set' in next) {
          dues.set(alarms[next.set], clock.now() + next.inMs);
          watchdog.set(alarms[next.set], clock.now() + next.inMs);
        } else if ('clear' in next) {
          dues.delete(alarms[next.clear]);
          watchdog.clear(alarms[next.clear]);
        } else {
          jest.advanceTimersByTime(next.passMs);
          expect(Math.min(...dues.values())).toBeGreaterThan(clock.now());
        }
        expect(alarms.map((alarm) => watchdog.dueOf(alarm)).join()).toBe(
          alarms.map((alarm) => dues.get(alarm) ?? Infinity).join(),
        );
        expect(watchdog.alarms().length).toBe(dues.size);
      }
      for (const alarm of alarms) watchdog.clear(alarm);
      watchdog.rest();
      expect(jest.getTimerCount()).toBe(0);
    });
    fc.assert(property, { seed: 1, numRuns: 60 });
  });
});

describe('matches', () => {
  const textOf = (...units: string[]) => fc.string({ unit: fc.constantFrom(...units), maxLength: 7 });

  function byDefinition(name: string, pattern: string): boolean {
    if (pattern === '') return name === '';
    if (pattern[0] !== '*') return name[0] === pattern[0] && byDefinition(name.slice(1), pattern.slice(1));
    return byDefinition(name, pattern.slice(1)) || (name !== '' && byDefinition(name.slice(1), pattern));
  }

  test('agrees with the definition of a star', () => {
    const agrees = (name: string, pattern: string) => matches(name, pattern) === byDefinition(name, pattern);
    fc.assert(fc.property(textOf('a', 'b'), textOf('a', 'b', '*'), agrees), { seed: 1, numRuns: 5000 });
  });

  test('takes every other character literally', () => {
    const text = textOf('a', '?', '[', ']', '\\', '.', '\n', '🔒');
    const property = fc.property(text, text, text, (head, middle, tail) => {
      expect(matches(head + middle + tail, `${head}*${tail}`)).toBe(true);
      expect(matches(head, middle)).toBe(head === middle);
    });
    fc.assert(property, { seed: 1, numRuns: 1000 });
  });
});
