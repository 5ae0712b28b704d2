import type { LockClient } from 'redlatch';
import { waitFor, type ClientSpec, type Scope } from '../support/index.js';

/** Resolves once `locks` sees exactly `count` waiters on `name`. */
export function queued(locks: LockClient, name: string, count: number): Promise<void> {
  const check = async () => (await locks.inspect(name)).waiterCount === count;
  return waitFor(check, { message: `${count} waiters on ${name}` });
}

/** Makes a call, and resolves once it stands in the queue in Redis. */
export async function enqueue<T>(observer: LockClient, name: string, call: () => Promise<T>) {
  const { waiterCount } = await observer.inspect(name);
  const granted = call();
  granted.catch(() => {});
  await queued(observer, name, waiterCount + 1);
  return { granted };
}

export async function holderKinds(locks: LockClient, name: string): Promise<string[]> {
  return (await locks.inspect(name)).holders.map(({ kind }) => kind);
}

export function range(count: number): number[] {
  return Array.from({ length: count }, (_, index) => index);
}

/** A client that hears no message, as behind a server that drops them. */
export async function deafClient(scope: Scope, spec?: ClientSpec): Promise<LockClient> {
  const { locks, connections } = await scope.open(spec);
  const { adapter } = connections[0];
  const open = adapter.openSubscriber.bind(adapter);
  adapter.openSubscriber = (listener) => open({ ...listener, onMessage: () => {} });
  return locks;
}
