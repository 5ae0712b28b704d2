import fc from 'fast-check';
import { NODE_RUNTIME } from '../../src/runtime/runtime.js';
import { Scheduler } from '../../src/runtime/scheduler.js';
import { matches } from '../../src/store/keys.js';

const runtime = {
  ...NODE_RUNTIME,
  now: () => Date.now(),
  setTimer(callback: () => void, delayMs: number) {
    const timer = setTimeout(callback, delayMs);
    return { cancel: () => clearTimeout(timer), keepAlive: () => {} };
  },
};

describe('the scheduler', () => {
  beforeEach(() => jest.useFakeTimers());
  afterEach(() => jest.useRealTimers());

  const TIMERS = 40;
  const index = fc.nat(TIMERS - 1);
  const step = fc.oneof(
    { weight: 6, arbitrary: fc.record({ set: index, inMs: fc.oneof(fc.nat(3000), fc.constant(Infinity)) }) },
    { weight: 2, arbitrary: fc.record({ clear: index }) },
    { weight: 1, arbitrary: fc.record({ passMs: fc.nat(1200) }) },
  );

  test('fires each timer that is set once, in order and on time, whatever is moved or cleared', () => {
    const property = fc.property(fc.array(step, { maxLength: 200, size: 'max' }), (steps) => {
      const scheduler = new Scheduler(runtime);
      const dues = new Map<object, number>();
      const timers = Array.from({ length: TIMERS }, () => ({
        position: -1,
        fire(time: number) {
          expect([dues.get(this), Math.min(...dues.values()), this.position]).toEqual([time, time, -1]);
          dues.delete(this);
        },
      }));
      for (const next of [...steps, { passMs: 3000 }]) {
        if ('set' in next) {
          dues.set(timers[next.set], Date.now() + next.inMs);
          scheduler.set(timers[next.set], Date.now() + next.inMs);
        } else if ('clear' in next) {
          dues.delete(timers[next.clear]);
          scheduler.clear(timers[next.clear]);
        } else {
          jest.advanceTimersByTime(next.passMs);
          expect(Math.min(...dues.values())).toBeGreaterThan(Date.now());
        }
        expect(timers.map((timer) => scheduler.dueOf(timer)).join()).toBe(
          timers.map((timer) => dues.get(timer) ?? Infinity).join(),
        );
        expect(timers.filter(({ position }) => position >= 0).length).toBe(dues.size);
      }
      for (const timer of timers) scheduler.clear(timer);
      scheduler.rest();
      expect(jest.getTimerCount()).toBe(0);
    });
    fc.assert(property, { seed: 1, numRuns: 60 });
  });

  test('goes on after a task has thrown', () => {
    const scheduler = new Scheduler(runtime);
    const [next, later] = [jest.fn(), jest.fn()];
    scheduler.after(10, () => JSON.parse('broken'));
    scheduler.after(11, next);
    expect(() => jest.advanceTimersByTime(10)).toThrow(SyntaxError);
    scheduler.after(5000, later);
    jest.advanceTimersByTime(5000);
    expect([next, later].map(({ mock }) => mock.calls.length)).toEqual([1, 1]);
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
