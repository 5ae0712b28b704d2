import type { RedisServer } from '@redlatch/testing';
import type { Lock, LockClient } from 'redlatch';
import { getters, scenario, simulated, waitFor, type Scope } from '../support/index.js';

export const EXCLUSIVE_KINDS = ['lock', 'write', 'multi', 'simple'] as const;
export const FENCED_KINDS = ['lock', 'write', 'multi'] as const;

type Body = (scope: Scope) => Promise<unknown>;
/** `get` gives a client's lock of the kind under test, on the scope's name. */
type KindBody = (scope: Scope, get: (locks: LockClient, options?: object) => Lock) => Promise<unknown>;

export function onNodes(count: number, title: string, body: Body): void {
  scenario(`${title}, on ${count} nodes`, body, { servers: count });
}

export function onSimulatedNodes(count: number, title: string, body: Body): void {
  simulated(`${title}, on ${count} nodes`, body, { servers: count });
}

function eachKind(declare: typeof scenario) {
  return (kinds: readonly string[], title: string, body: KindBody): void => {
    for (const kind of kinds) {
      const run: Body = (scope) => body(scope, (locks, options) => getters[kind](locks, scope.name, options));
      declare(`${title} [${kind}]`, run, { servers: 3 });
    }
  };
}

/** Declares the test for each kind, on three nodes. */
export const forKinds = eachKind(scenario);
export const forSimulatedKinds = eachKind(simulated);

export async function keysOn(scope: Scope, node: RedisServer): Promise<string[]> {
  return (await node.command('KEYS', `*${scope.name}*`)) as string[];
}

/** Waits until each of the nodes has a key of the scope's name. */
export function takenOn(scope: Scope, nodes = scope.servers): Promise<void> {
  return waitFor(async () => (await Promise.all(nodes.map((n) => keysOn(scope, n)))).every((k) => k.length), {
    message: 'the lock to reach the nodes',
  });
}

export function freeOn(scope: Scope, nodes = scope.servers): Promise<void> {
  return waitFor(async () => (await Promise.all(nodes.map((n) => keysOn(scope, n)))).flat().length === 0, {
    message: 'the nodes to drop the lock',
  });
}

export async function eraseOn(scope: Scope, node: RedisServer): Promise<void> {
  await node.command('DEL', scope.name, ...(await keysOn(scope, node)));
}

/** Waits until a client has admitted the nodes to the quorum, though perhaps not yet to vote. */
export function admitted(scope: Scope, nodes = scope.servers): Promise<void> {
  const known = (node: RedisServer) => node.command('HGET', `${scope.prefix}:ledger`, 'trusted');
  return waitFor(async () => (await Promise.all(nodes.map(known))).every(Boolean), {
    message: 'the nodes to be admitted',
  });
}

/** A client behind proxies of its own, on a set whose nodes all vote. */
export async function behindProxies(scope: Scope, watchdogMs?: number) {
  const proxies = await scope.proxies();
  const opened = await scope.open({ via: proxies, watchdogMs });
  await opened.locks.getLock('warm-up').withLock(() => {}, { waitMs: 30_000 });
  await admitted(scope);
  return { ...opened, proxies };
}

export function waitersOf(lock: Lock, count: number): Promise<void> {
  return waitFor(async () => (await lock.inspect()).waiterCount === count, { message: `${count} waiters` });
}
