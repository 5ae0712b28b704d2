/*
 * `scenario` runs a test on real Redis, with each adapter. It must pass though the process stalls for 2 s: wait for
 * conditions, and assert only order and one-sided bounds.
 *
 * `simulated` runs the same kind of body on virtual time, with the real Lua and a fixed seed. Use it for whatever waits
 * out a lease, a timeout, a poll or a quiet period.
 *
 *   simulated('a killed holder frees the lock', async (scope) => {
 *     const child = await scope.spawn({ watchdogMs: 1000 });
 *     await child.lock({ kind: 'fair', name: scope.name });
 *     await child.kill();
 *     expect(await settlesWithin((await scope.client()).getFairLock(scope.name).lock(), 1020)).toBe(true);
 *   });
 *
 * - Take time only from time.ts: `sleep`, `waitFor`, `settlesWithin`, `now`, `wallNow`, `nextTurn` and `timeoutSignal`.
 *   Await no real timer or I/O, since virtual time runs on meanwhile.
 * - Code takes no time, a round trip 0.2 to 0.4 ms, and `scope.command` 1 ms. Timers fire up to 1 ms late.
 * - Proxies have every fault. Servers can be killed, restarted and paused, and children locked, paused and killed.
 * - Servers know the commands of the simulator, HKEYS, PUBSUB CHANNELS, and ACL SETUSER default -@scripting or +@all.
 *   Users, replicas, memory limits and Cluster need `scenario`.
 * - REDLATCH_TEST_SEED changes the seed. A test should pass with any.
 */
export * from './async.js';
export * from './child.js';
export * from './hold-back.js';
export { getters } from './open.cjs';
export * from './scope.js';
export * from './simulation/simulated.js';
export { isVirtual, nextTurn, now, settlesWithin, sleep, timeoutSignal, waitFor, wallNow } from './time.js';
