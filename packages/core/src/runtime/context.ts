import { AsyncLocalStorage } from 'node:async_hooks';

/** One for all clients, because on Node 20 each instance slows every promise of the process. `ownership/` fills it. */
export const context = new AsyncLocalStorage<object | undefined>();

/** Shared timers and connections start here, or their callbacks would run as if inside some caller's lock. */
export function outsideLocks<T>(fn: () => T): T {
  return context.run(undefined, fn);
}
