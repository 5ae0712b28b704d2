// 1,000 calls a second meet a slow or stuck server. The load is paced by timers, so a stall pauses it too.
import { startCluster, startProxy, startRedis } from '@redlatch/testing';
import { LockUnavailableError, type Hold, type LockClient } from 'redlatch';
import { clusterClient } from '../kinds/cluster.js';
import { DRIVERS, now, Scope, sleep, waitFor } from '../support/index.js';

/** Renewed every 2 s, so it survives a stall of 2 s with as much to spare. */
const WATCHDOG_MS = 6000;
const PER_TICK = 4;

/** Makes calls for longer than a lease. Resolves to how few were open at once in the last half of that time. */
async function applyLoad(call: (index: number) => Promise<unknown>): Promise<number> {
  const calls: Promise<unknown>[] = [];
  const openCounts: number[] = [];
  let open = 0;
  for (const end = now() + WATCHDOG_MS + 1000; now() < end; await sleep(PER_TICK - 1)) {
    for (let count = 0; count < PER_TICK; count++) {
      open++;
      const outcome = call(calls.length).finally(() => open--);
      outcome.catch(() => {});
      calls.push(outcome);
    }
    openCounts.push(open);
  }
  await Promise.all(calls);
  return Math.min(...openCounts.slice(openCounts.length / 2));
}

async function expectHeld(locks: LockClient, holds: Hold[]): Promise<void> {
  for (const hold of holds) {
    hold.signal.throwIfAborted();
    expect((await locks.inspect(hold.name)).holders).toMatchObject([{ fencingToken: hold.fencingToken }]);
  }
}

/** Both drivers sit through the same seconds. */
function onEachDriver(servers: Scope['servers'], body: (scope: Scope) => Promise<void>) {
  const scopes = DRIVERS.map((driver) => new Scope(driver, servers));
  return Promise.all(scopes.map((scope) => scope.run(() => body(scope))));
}

test('beside a replica 70 ms away, every call is served, no backlog grows, and a held lock survives', async () => {
  await using primary = await startRedis({ args: ['--repl-diskless-sync-delay', '0'] });
  await using link = await startProxy(primary);
  await using replica = await startRedis();
  await replica.command('REPLICAOF', link.host, String(link.port));
  await waitFor(async () => String(await primary.command('INFO', 'replication')).includes('state=online'));
  link.delay(35);

  await onEachDriver([primary], async (scope) => {
    const locks = await scope.client({ watchdogMs: WATCHDOG_MS });
    const hold = await locks.getLock('held').lock();
    const backlog = await applyLoad((index) => locks.getLock(`${index}`).withLock(() => {}));
    // At a steady pace, a few round trips' worth.
    expect(backlog).toBeLessThan(1000);
    await expectHeld(locks, [hold]);
  });
  expect(await primary.command('INFO', 'commandstats')).toContain('cmdstat_wait:');
});

test('while a slot is left migrating, no backlog grows, other slots are served, and held locks survive', async () => {
  await using cluster = await startCluster();
  const slot = await cluster.slotOf('{stuck}');
  const source = await cluster.primaryOf(slot);
  const target = cluster.servers.find((server) => server !== source)!;
  const [sourceId, targetId] = await Promise.all(
    [source, target].map((each) => each.command('CLUSTER', 'MYID')),
  );
  let holding = 0;
  let migration: Promise<unknown> | undefined;
  const migrate = async () => {
    await waitFor(() => holding === DRIVERS.length);
    await target.command('CLUSTER', 'SETSLOT', `${slot}`, 'IMPORTING', String(sourceId));
    await source.command('CLUSTER', 'SETSLOT', `${slot}`, 'MIGRATING', String(targetId));
  };

  await onEachDriver(cluster.servers, async (scope) => {
    const locks = await clusterClient(scope, cluster.servers, WATCHDOG_MS);
    const holds = [await locks.getLock('{stuck}held').lock(), await locks.getLock('held').lock()];
    holding++;
    await (migration ??= migrate());
    // A new name cannot be taken in that slot, since the ledger is on the other server.
    const stuck = (index: number) =>
      locks
        .getLock(`{stuck}${index}`)
        .withLock(() => {}, { waitMs: 500 })
        .catch((error) => (error instanceof LockUnavailableError ? undefined : Promise.reject(error)));
    const backlog = await applyLoad((index) =>
      index % 2 ? stuck(index) : locks.getLock(`${index}`).withLock(() => {}),
    );
    expect(backlog).toBeLessThan(1000);
    await expectHeld(locks, holds);
  });
});
