import { AsyncLocalStorage } from 'node:async_hooks';
import type { Scope } from './ownership/scope.js';

/** One for all clients, because on Node 20 each instance slows every promise of the process. */
export const context = new AsyncLocalStorage<Scope | undefined>();

/** Shared timers and connections start here, or their callbacks would run as if inside some caller's lock. */
export function outsideLocks<T>(fn: () => T): T {
  return context.run(undefined, fn);
}
