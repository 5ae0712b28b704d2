import { LockDeadlockError, LockLostError, type LockClient } from 'redlatch';
import {
  aborted,
  expectRising,
  failureOf,
  scenario,
  simulated,
  sleep,
  times,
  waitFor,
  type ClientSpec,
  type Scope,
} from '../support/index.js';
import { deafClient, enqueue, holderKinds, queued, range } from './queue.js';

function sides(locks: LockClient, name: string, owner?: string) {
  const lock = locks.getReadWriteLock(name, { owner });
  return { locks, read: lock.readLock(), write: lock.writeLock() };
}

/** Two clients on the scope's name. */
function pair(scope: Scope, spec?: ClientSpec) {
  return times(2, async () => sides(await scope.client(spec), scope.name));
}

scenario('readers share, and a writer is refused until the last one leaves', async (scope) => {
  const [a, b] = await pair(scope);
  for (const hold of [await a.read.lock(), await b.read.lock(), await a.read.lock()]) {
    expect(await b.write.tryLock()).toBeNull();
    await hold.unlock();
  }
  await b.write.lock();
  expect([await a.read.tryLock(), await a.write.tryLock()]).toEqual([null, null]);
});

scenario('a writer re-enters and reads, and keeps the lock when the inner holds end', async (scope) => {
  const [a, b] = await pair(scope);
  await a.write.withLock(async ({ fencingToken }) => {
    expect([await b.write.isLocked(), await b.read.isLocked()]).toEqual([true, false]);
    await a.read.withLock(async (reading) => {
      expect(reading.fencingToken).toBe(fencingToken);
      expect([await b.write.isLocked(), await b.read.isLocked()]).toEqual([true, true]);
      expect(await a.write.withLock((inner) => inner.fencingToken, { waitMs: 0 })).toBe(fencingToken);
    });
    expect(await holderKinds(b.locks, scope.name)).toEqual(['write']);
    expect(await b.read.tryLock()).toBeNull();
  });
});

scenario('a waiting writer holds back new readers, but not one that re-enters', async (scope) => {
  const [a, b] = await pair(scope);
  const job = await sides(a.locks, scope.name, 'job').read.lock();
  const writer = await a.read.withLock(async () => {
    const waiting = await enqueue(a.locks, scope.name, () => b.write.lock());
    expect(await b.read.tryLock()).toBeNull();
    await a.read.withLock(() => {}, { waitMs: 0 });
    await (await sides(b.locks, scope.name, 'job').read.lock({ waitMs: 0 })).unlock();
    return waiting;
  });
  expect(await a.read.tryLock()).toBeNull();
  await job.unlock();
  await writer.granted;
});

scenario('readers held back by a writer enter when it gives up', async (scope) => {
  const [a, b] = await pair(scope);
  await a.read.lock();
  const leaving = new AbortController();
  await enqueue(a.locks, scope.name, () => b.write.lock({ signal: leaving.signal }));
  const reader = await enqueue(b.locks, scope.name, () => a.read.lock());
  leaving.abort();
  await reader.granted;
  expect(await holderKinds(a.locks, scope.name)).toEqual(['read', 'read']);
});

simulated('a killed writer in the queue holds readers back for seconds only', async (scope) => {
  const [[a, b], child] = await Promise.all([pair(scope), scope.spawn()]);
  await a.read.lock();
  await enqueue(a.locks, scope.name, () => child.lock({ kind: 'write', name: scope.name }));
  await child.kill();
  expect(await b.read.tryLock({ waitMs: 8000 })).not.toBeNull();
});

scenario('readers and writers take turns: all waiting readers, then one writer', async (scope) => {
  const { name } = scope;
  const [a, b] = await pair(scope);
  const first = await a.write.lock();
  const calls = [];
  for (const lock of [b.write, a.read, a.write, b.read]) {
    calls.push((await enqueue(a.locks, name, () => lock.lock())).granted);
  }
  const [writer1, reader1, writer2, reader2] = calls;
  await first.unlock();
  const readers = await Promise.all([reader1, reader2]);
  const lateReader = await enqueue(a.locks, name, () => b.read.lock());
  for (const hold of readers) await hold.unlock();
  const order = [readers[0]];
  for (const next of [writer1, lateReader.granted, writer2]) {
    order.push(await next);
    await (await next).unlock();
  }
  expectRising(order.map((hold) => hold.fencingToken));
});

for (const ending of ['unlocks', 'is killed'] as const) {
  simulated(`600 waiting readers enter together when the writer ${ending}`, async (scope) => {
    const { name } = scope;
    const [[a, b], child] = await Promise.all([pair(scope), scope.spawn({ watchdogMs: 6000 })]);
    const writing = await child.lock({ kind: 'write', name });
    await enqueue(a.locks, name, () => a.write.lock());
    const readers = times(600, (index) => sides([a, b][index % 2].locks, name).read.lock({ waitMs: 25_000 }));
    readers.catch(() => {});
    await queued(a.locks, name, 601);
    await (ending === 'unlocks' ? child.unlock(writing) : child.kill());
    await readers;
    expect(await holderKinds(a.locks, name)).toEqual(Array(600).fill('read'));
  });
}

simulated('readers whose wake-up is lost all enter before their places lapse', async (scope) => {
  const { name } = scope;
  const [proxy] = await scope.proxies();
  const [[a], deaf] = await Promise.all([pair(scope), deafClient(scope, { via: [proxy] })]);
  const writing = await a.write.lock();
  await enqueue(a.locks, name, () => sides(a.locks, name).write.lock());
  const readers = times(200, () => sides(deaf, name).read.tryLock({ waitMs: 15_000 }));
  await queued(a.locks, name, 201);
  // At one round trip each, most of them would be too late.
  proxy.delay(25);
  await writing.unlock();
  expect((await readers).filter(Boolean).length).toBe(200);
});

scenario('neither side starves under a stream of the other', async (scope) => {
  const [a, b] = await pair(scope);
  for (const [stream, lone] of [
    [a.read, b.write],
    [a.write, b.read],
  ]) {
    let turns = 0;
    let done = false;
    const flood = times(6, async (index) => {
      while (!done) await stream.withLock(() => sleep(3 + index, turns++));
    });
    await waitFor(() => turns > 12);
    await lone.withLock(() => {}, { waitMs: 20_000 }).finally(() => (done = true));
    await flood;
  }
});

simulated('a writer waits for the longest of the readers’ leases', async (scope) => {
  const [a, b] = await pair(scope);
  const holds = await Promise.all([2000, 1000].map((leaseMs) => a.read.lock({ leaseMs })));
  await b.write.lock();
  expect(holds.map((hold) => hold.remainingMs)).toEqual([0, 0]);
});

simulated('a later reader that has left does not prolong an earlier one', async (scope) => {
  const [a, b] = await pair(scope);
  await a.read.lock({ leaseMs: 1500 });
  await (await b.read.lock({ leaseMs: 600_000 })).unlock();
  expect(await b.read.remainTimeToLive()).toBeLessThanOrEqual(1502);
  await b.write.lock({ waitMs: 10_000 });
});

simulated('live readers outlast the watchdog lease, and do not keep killed ones alive', async (scope) => {
  const { name } = scope;
  const spec = { watchdogMs: 2000 };
  const [[a, b], child] = await Promise.all([pair(scope, spec), scope.spawn(spec)]);
  const live = await times(20, () => a.read.lock());
  await times(3, () => child.lock({ kind: 'read', name }, { label: 'doomed' }));
  await child.kill();
  await waitFor(async () => (await b.locks.inspect(name)).holders.every(({ label }) => label !== 'doomed'));
  await sleep(1000);
  expect(await holderKinds(b.locks, name)).toHaveLength(20);
  await Promise.all(live.map((hold) => hold.unlock()));
  expect(await b.write.tryLock()).not.toBeNull();
});

simulated('a short re-entry on either side does not shorten the write lease', async (scope) => {
  const { read, write } = sides(await scope.client(), scope.name, 'job');
  await write.lock({ leaseMs: 60_000 });
  const inner = [await write.lock({ leaseMs: 1000 }), await read.lock({ leaseMs: 1000 })];
  await Promise.all(inner.map((hold) => aborted(hold.signal)));
  expect(await write.remainTimeToLive()).toBeGreaterThan(30_000);
});

simulated('downgrade lets waiting readers in and no writer, and the hold is still renewed', async (scope) => {
  const { name } = scope;
  const [a, b] = await pair(scope, { watchdogMs: 2000 });
  const writing = await a.write.lock();
  const { fencingToken } = writing;
  const writer = await enqueue(a.locks, name, () => b.write.lock());
  const reader = await enqueue(a.locks, name, () => b.read.lock());
  const reading = await writing.downgrade();
  await (await reader.granted).unlock();
  await sleep(2500);
  expect((await b.locks.inspect(name)).holders).toMatchObject([{ kind: 'read', fencingToken }]);
  expect(reading.signal.aborted).toBe(false);
  await reading.unlock();
  expectRising([fencingToken, (await writer.granted).fencingToken]);
});

scenario('withLock releases a downgraded hold, inside which writing is an upgrade', async (scope) => {
  const [a, b] = await pair(scope);
  await a.write.withLock(async (hold) => {
    await Promise.all([hold.downgrade(), hold.downgrade()]);
    await waitFor(async () => (await holderKinds(b.locks, scope.name)).join() === 'read');
    await a.read.withLock(() => {}, { waitMs: 0 });
    expect(await failureOf(a.write.lock())).toBeInstanceOf(LockDeadlockError);
  });
  expect(await scope.keys(`*:${scope.name}`)).toEqual([]);
});

scenario('downgrading an inner hold leaves the outer one writing', async (scope) => {
  const [a, b] = await pair(scope);
  await a.write.withLock(() =>
    a.write.withLock(async (inner) => {
      await inner.downgrade();
      expect(await b.read.tryLock()).toBeNull();
    }),
  );
  expect(await b.write.tryLock()).not.toBeNull();
});

simulated('downgrade keeps a fixed lease, which then ends', async (scope) => {
  const [a, b] = await pair(scope);
  const reading = await (await a.write.lock({ leaseMs: 2000 })).downgrade();
  expect(reading.remainingMs).toBeLessThanOrEqual(2000);
  await b.write.lock({ waitMs: 10_000 });
  expect(reading.signal.reason).toBeInstanceOf(LockLostError);
});

scenario('downgrade keeps an extension', async (scope) => {
  const [a, b] = await pair(scope);
  const writing = await a.write.lock();
  await writing.extend(600_000);
  expect((await writing.downgrade()).remainingMs).toBeGreaterThan(500_000);
  expect(await b.read.remainTimeToLive()).toBeGreaterThan(500_000);
});

scenario('downgrading a hold that Redis has lost takes nothing, and ends the hold', async (scope) => {
  const [a] = await pair(scope);
  const writing = await a.write.lock();
  await scope.command('DEL', ...(await scope.keys(`*:${scope.name}`)));
  expect(await failureOf(writing.downgrade())).toBeInstanceOf(LockLostError);
  expect(await scope.keys(`*:${scope.name}`)).toEqual([]);
  expect(writing.signal.aborted).toBe(true);
});

scenario('an unlock that races a downgrade leaves nothing', async (scope) => {
  const [a, b] = await pair(scope);
  const writing = await a.write.lock();
  await Promise.allSettled([writing.downgrade(), writing.unlock()]);
  expect(await b.write.tryLock({ waitMs: 5000 })).not.toBeNull();
});

simulated('an owner downgrades as in Redisson: write, read, release the write', async (scope) => {
  const [a, b] = await pair(scope, { watchdogMs: 2000 });
  await a.locks.asOwner(async () => {
    await a.write.lock();
    await a.read.lock();
    const reader = await enqueue(a.locks, scope.name, () => b.read.lock());
    await a.write.unlock();
    await (await reader.granted).unlock();
    await sleep(2500);
    expect(await b.write.tryLock()).toBeNull();
    await a.read.unlock();
  });
  expect(await b.write.tryLock()).not.toBeNull();
});

scenario('an upgrade throws in every form, and the read hold stays', async (scope) => {
  const { name } = scope;
  const [a, b] = await pair(scope);
  const upgrades = async ({ write }: typeof a) => {
    for (const call of [() => write.lock(), () => write.tryLock(), () => write.withLock(() => {})]) {
      expect(await failureOf(call())).toBeInstanceOf(LockDeadlockError);
    }
    expect(await a.locks.inspect(name)).toMatchObject({ holders: [{ kind: 'read' }], waiterCount: 0 });
  };
  await a.read.withLock(() => upgrades(a));
  await a.locks.asOwner(async () => {
    await a.read.lock();
    await upgrades(a);
    await a.read.unlock();
  });
  await sides(a.locks, name, 'job').read.lock();
  await upgrades(sides(b.locks, name, 'job'));
});

scenario('forceUnlock removes only the holders of its own side', async (scope) => {
  const [a, b] = await pair(scope);
  const job = sides(a.locks, scope.name, 'job');
  const writing = await job.write.lock();
  expect(await b.read.forceUnlock()).toBe(false);
  const reading = await job.read.lock();
  expect(await b.write.forceUnlock()).toBe(true);
  expect(await b.write.forceUnlock()).toBe(false);
  expect(await holderKinds(b.locks, scope.name)).toEqual(['read']);
  expect(await failureOf(writing.unlock())).toBeInstanceOf(LockLostError);
  await reading.unlock();
});

scenario('names and owners may look like the fields of the hash', async (scope) => {
  const locks = await scope.client();
  const name = `a:{b}:${scope.name}:}{`;
  const owners = ['held', 'queue', 'w:held', 'a b', '1 2 3', '"]'];
  const holds = await Promise.all(owners.map((owner) => sides(locks, name, owner).read.lock()));
  expect((await locks.inspect(name)).holders.map(({ owner }) => owner)).toEqual(owners);
  for (const hold of holds) await hold.unlock();
  expect(await sides(locks, name).write.tryLock()).not.toBeNull();
});

simulated('in a mix of reads and writes, no writer ever has company', async (scope) => {
  const clients = await pair(scope);
  const inside: string[] = [];
  const seen = new Set<string>();
  await times(12, async (task) => {
    for (const round of range(15)) {
      const side = (task * 7 + round * 3) % 4 === 0 ? 'write' : 'read';
      await clients[task % 2][side].withLock(async () => {
        inside.push(side);
        seen.add(inside.length === 1 ? side : `several: ${[...new Set(inside)].join()}`);
        await sleep(2);
        inside.splice(inside.indexOf(side), 1);
      });
    }
  });
  expect([...seen].sort()).toEqual(['read', 'several: read', 'write']);
});
