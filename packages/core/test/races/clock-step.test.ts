// Redis's clock steps back an hour. A lease must not last that much longer, nor end before its holder expects.
import { queued } from '../kinds/queue.js';
import { getters, now, settlesWithin, simulated, sleep, type Scope } from '../support/index.js';
import type { SimulatedServer } from '../support/simulation/server.js';

function stepBack(scope: Scope): void {
  for (const server of scope.servers) (server as unknown as SimulatedServer).node.clockOffsetMs -= 3_600_000;
}

for (const [kind, wanted, servers] of [
  ['lock', 'lock', 1],
  ['fair', 'fair', 1],
  ['read', 'write', 1],
  ['semaphore', 'semaphore', 1],
  ['lock', 'lock', 3],
] as const) {
  for (const queues of ['before', 'after']) {
    simulated(
      `a dead ${kind} holder on ${servers} server(s) lasts one lease, for a waiter that came ${queues} the step`,
      async (scope) => {
        const [child, rival] = [await scope.spawn({ watchdogMs: 6000 }), await scope.client()];
        await child.lock({ kind, name: scope.name });
        const wait = () => getters[wanted](rival, scope.name).lock();
        const early = queues === 'before' && wait();
        await sleep(10_000);
        stepBack(scope);
        const waiting = early || wait();
        expect(await settlesWithin(waiting, 10_000)).toBe(false);
        await child.kill();
        expect(await settlesWithin(waiting, 6100)).toBe(true);
        await waiting;
      },
      { servers },
    );
  }
}

for (const contended of [false, true]) {
  for (const extend of ['before', 'after']) {
    simulated(`an extension ${extend} the step is honoured, contended: ${contended}`, async (scope) => {
      const [locks, rival] = [await scope.client(), await scope.client()];
      const hold = await locks.getLock(scope.name).lock({ leaseMs: 2000 });
      if (contended) await rival.getLock(scope.name).tryLock();
      if (extend === 'after') stepBack(scope);
      const asked = now();
      await hold.extend(60_000);
      if (extend === 'before') stepBack(scope);
      await rival.getLock(scope.name).lock({ waitMs: 62_000 });
      expect(now() - asked).toBeGreaterThanOrEqual(59_999);
    });
  }
}

simulated('a dead waiter, a place kept for one, and minHoldMs do not last an hour', async (scope) => {
  const { name } = scope;
  const locks = await scope.client();
  const first = await locks.getFairLock(name).lock({ minHoldMs: 2000 });
  const second = await locks.getFairLock(`${name}+`).lock();
  const child = await scope.spawn();
  for (const each of [name, `${name}+`]) {
    void child.lock({ kind: 'fair', name: each });
    await queued(locks, each, 1);
  }
  await child.kill();
  await Promise.all([first.unlock(), second.unlock()]);
  stepBack(scope);
  await Promise.all([name, `${name}+`].map((each) => locks.getFairLock(each).lock({ waitMs: 4100 })));
});

/** Leaves the lock as the first release would have: contended, and with no record of the longest lease. */
async function forgetLease(scope: Scope, id: string): Promise<void> {
  await (await scope.client()).getLock(scope.name).tryLock();
  const [key] = await scope.keys(`*:${scope.name}`);
  expect(await scope.command('HDEL', key, `lease:${id}`)).toEqual([1]);
}

for (const renewed of [false, true]) {
  simulated(`a lease of unknown length is not shortened, renewed: ${renewed}`, async (scope) => {
    const [locks, rival] = [await scope.client(), await scope.client()];
    const hold = await locks.getLock(scope.name).lock({ leaseMs: 60_000 });
    await forgetLease(scope, hold.owner);
    if (renewed) await hold.extend(1000);
    stepBack(scope);
    expect(await rival.getLock(scope.name).tryLock({ waitMs: 59_000 })).toBeNull();
  });
}
