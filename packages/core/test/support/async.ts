import { once } from 'node:events';

export { setTimeout as sleep } from 'node:timers/promises';

/** A promise that the test resolves. */
export function gate(): { opened: Promise<void>; open: () => void } {
  let open!: () => void;
  return { opened: new Promise<void>((resolve) => (open = resolve)), open };
}

/** Resolves to what `promise` rejects with, and fails if it resolves. */
export function failureOf(promise: Promise<unknown>): Promise<Error> {
  const failure = promise.then(
    () => Promise.reject(new Error('Expected a rejection, but the call succeeded')),
    (error: Error) => error,
  );
  failure.catch(() => {});
  return failure;
}

export async function aborted(signal: AbortSignal): Promise<void> {
  if (!signal.aborted) await once(signal, 'abort');
}

/** Races a timer on the same event loop, so a stall of the whole process delays both alike. */
export function settlesWithin(promise: Promise<unknown>, ms: number): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = setTimeout(() => setImmediate(resolve, false), ms);
    const settled = (): void => {
      clearTimeout(timer);
      resolve(true);
    };
    promise.then(settled, settled);
  });
}

export function times<T>(count: number, task: (index: number) => T): Promise<Awaited<T>[]> {
  return Promise.all(Array.from({ length: count }, (_, index) => task(index)));
}
