import { LockClosedError, LockLostError } from 'redlatch';
import { expectRising, getters, scenario, section, waitFor } from '../support/index.js';

describe.each([
  ['one server', 1],
  ['Redlock', 3],
])('on %s', (_, servers) => {
  for (const order of ['read write', 'write read', 'read write read write']) {
    scenario(
      `parallel withLock branches of one owner string take turns: ${order}`,
      async (scope) => {
        const locks = await scope.client();
        const inside: string[] = [];
        const writers = section();
        const branch = (side: string) =>
          getters[side](locks, scope.name, { owner: 'job' }).withLock(async () => {
            expect(inside.filter((other) => other !== side)).toEqual([]);
            inside.push(side);
            await (side === 'write' ? writers : section()).enter();
            inside.pop();
          });
        await Promise.all(order.split(' ').map(branch));
        expect(writers.peak).toBe(1);
      },
      { servers },
    );
  }

  const inFlight = {
    'a read lock under the write lock': (locks, name) => locks.getReadWriteLock(name).readLock().lock(),
    'a downgrade': (_locks, _name, hold) => hold.downgrade(),
  };
  for (const [what, reenter] of Object.entries(inFlight)) {
    scenario(
      `close() leaves nothing of ${what} that is in flight`,
      async (scope) => {
        const locks = await scope.client();
        await locks.asOwner(async () => {
          const hold = await locks.getReadWriteLock(scope.name).writeLock().lock();
          const refused = expect(reenter(locks, scope.name, hold)).rejects.toThrow(LockClosedError);
          await Promise.all([locks.close(), refused]);
        });
        await waitFor(async () => (await scope.keys(`*:${scope.name}`)).length === 0);
      },
      { servers },
    );
  }

  for (const kind of ['lock', 'write', 'read', 'multi']) {
    scenario(
      `a ${kind} re-entry that is unlocked from a sibling's abort listener reports the loss`,
      async (scope) => {
        const [locks, operator] = [await scope.client(), await scope.client()];
        const released: unknown[] = [];
        locks.on('released', ({ label }) => released.push(label));
        await locks.asOwner(async () => {
          const lock = getters[kind](locks, scope.name);
          const [outer, inner] = [await lock.lock(), await lock.lock({ label: 'inner' })];
          const { signal } = inner;
          let outcome: Promise<unknown> | undefined;
          outer.signal.addEventListener('abort', () => (outcome = inner.unlock().catch((error) => error)));
          await operator.forceUnlock(scope.name);
          expect(await lock.getHoldCount()).toBe(0);
          expect(await outcome).toBeInstanceOf(LockLostError);
          expect(signal.aborted).toBe(true);
          expect(released).toEqual([]);
        });
      },
      { servers },
    );
  }

  describe('after another process has unlocked a handed-over hold', () => {
    async function handOver(scope) {
      const [producer, worker] = [await scope.client(), await scope.client()];
      const lock = producer.getLock(scope.name, { owner: 'job' });
      const handed = await lock.lock({ leaseMs: 600_000 });
      await worker.getLock(scope.name, { owner: 'job' }).unlock();
      return { lock, handed, rival: await worker.getLock(scope.name).lock() };
    }

    scenario(
      'the next lock() of that owner gets a higher token than the holders in between',
      async (scope) => {
        const { lock, handed, rival } = await handOver(scope);
        await rival.unlock();
        expectRising([handed, rival, await lock.lock()].map((hold) => hold.fencingToken));
      },
      { servers },
    );

    scenario(
      'a withLock of that owner does not run beside the new holder',
      async (scope) => {
        const { lock } = await handOver(scope);
        const work = jest.fn();
        await expect(lock.withLock(work, { waitMs: 0 })).rejects.toMatchObject({ lockName: scope.name });
        expect(work).not.toHaveBeenCalled();
      },
      { servers },
    );
  });
});

const foreignHolds = {
  redisson: (name: string) => ['HSET', name, 'uuid:1', '1'],
  simple: (name: string) => ['SET', name, 'the same value'],
};
for (const [kind, take] of Object.entries(foreignHolds)) {
  scenario(`forceUnlock() frees a ${kind} lock each time that the same holder takes it`, async (scope) => {
    const lock = getters[kind](await scope.client(), scope.name);
    for (let round = 0; round < 3; round++) {
      await scope.command(...take(scope.name));
      expect(await lock.forceUnlock()).toBe(true);
      expect(await scope.keys(scope.name)).toEqual([]);
    }
  });

  scenario(`a resent force spares the ${kind} lock that the same holder has taken again`, async (scope) => {
    const { locks, connections, calls } = await scope.open();
    await scope.command(...take(scope.name));
    await getters[kind](locks, scope.name).forceUnlock();
    await scope.command(...take(scope.name));
    await connections[0].adapter.run(calls.findLast(({ args }) => args[2].includes('.release'))!);
    expect(await scope.keys(scope.name)).toEqual([scope.name]);
  });
}
