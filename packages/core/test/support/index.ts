/*
 * scenario('a killed holder frees the lock', async (scope) => {
 *   const child = await scope.spawn({ watchdogMs: 1000 });
 *   await child.lock({ kind: 'fair', name: scope.name });
 *   await child.kill();
 *   await (await scope.client()).getFairLock(scope.name).lock();
 * });
 */
export { waitFor } from '@redlatch/testing';
export * from './async.js';
export * from './child.js';
export { getters } from './open.cjs';
export * from './scope.js';
