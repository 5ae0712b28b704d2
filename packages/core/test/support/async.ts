import { once } from 'node:events';
import type { LockClient, UnfencedHold } from 'redlatch';
import { now, sleep, waitFor } from './time.js';

/** A promise that the test resolves. */
export function gate(): { opened: Promise<void>; open: () => void } {
  let open!: () => void;
  return { opened: new Promise<void>((resolve) => (open = resolve)), open };
}

/** Resolves to what `promise` rejects with, and fails if it resolves. */
export function failureOf(promise: Promise<unknown>): Promise<Error> {
  const failure: Promise<Error> = promise.then(
    () => {
      // Only now, because a second listener would hide from Redlatch who awaits the call.
      failure.catch(() => {});
      throw new Error('Expected a rejection, but the call succeeded');
    },
    (error: Error) => error,
  );
  return failure;
}

export async function aborted(signal: AbortSignal): Promise<void> {
  if (!signal.aborted) await once(signal, 'abort');
}

/** Resolves once the hold's lease ends later than it does now. */
export function renewed(hold: UnfencedHold): Promise<void> {
  const latestEnd = hold.remainingMs + now();
  return waitFor(() => now() + hold.remainingMs > latestEnd + 100 && hold.remainingMs > 0, {
    message: 'a renewal',
  });
}

export function times<T>(count: number, task: (index: number) => T): Promise<Awaited<T>[]> {
  return Promise.all(Array.from({ length: count }, (_, index) => task(index)));
}

/** Resolves when a call of this client next finds a name busy. */
export function contention(locks: LockClient): Promise<void> {
  return new Promise((resolve) => locks.on('contended', () => resolve()));
}

/** A critical section that lasts a few turns of the event loop and records how many were in it at once. */
export function section() {
  let inside = 0;
  const record = {
    peak: 0,
    entries: 0,
    enter: async (): Promise<void> => {
      record.entries++;
      record.peak = Math.max(record.peak, ++inside);
      await sleep(5);
      inside--;
    },
  };
  return record;
}

export function expectRising(tokens: number[]): void {
  expect(tokens.length).toBeGreaterThan(1);
  expect(tokens.filter((token) => !Number.isSafeInteger(token))).toEqual([]);
  expect(tokens).toEqual([...new Set(tokens)].sort((a, b) => a - b));
}
