import { LockClosedError, LockConfigError, LockLostError, LockNotHeldError } from 'redlatch';
import { aborted, failureOf, scenario, simulated, sleep, times, waitFor } from '../support/index.js';
import { contract, simulatedContract } from './kinds.js';

contract("a transferred hold outlives the producer's client, and its adopter renews it", async (t) => {
  const [producer, worker] = [await t.client(), await t.client({ watchdogMs: 120_000 })];
  const events: string[] = [];
  for (const name of ['released', 'lost'] as const) producer.on(name, () => events.push(name));
  const hold = await t.lockOf(producer).lock({ label: 'export' });
  const { signal } = hold;
  const ticket = JSON.parse(JSON.stringify(await hold.transfer({ leaseMs: 60_000 })));
  await hold.unlock();
  await producer.close();
  expect([events, signal.aborted, hold.remainingMs, await t.isFree()]).toEqual([
    ['released'],
    false,
    0,
    false,
  ]);

  const adopted = await worker.adopt(ticket);
  expect([adopted.name, adopted.fencingToken]).toEqual([hold.name, hold.fencingToken]);
  expect(adopted.remainingMs).toBeGreaterThan(60_000);
  expect(await adopted.reenter((inner) => inner.fencingToken)).toBe(hold.fencingToken);
  expect(await t.isFree()).toBe(false);
  await adopted.unlock();
  expect(await t.isFree()).toBe(true);
  await waitFor(async () => (await worker.list()).length === 0);
});

contract('of several adopters exactly one gets the hold, and the ticket is then spent', async (t) => {
  const clients = await times(3, () => t.client());
  const ticket = await t.lockOf(clients[0]).withLock((hold) => hold.transfer({ leaseMs: 60_000 }));
  const outcomes = await Promise.allSettled(clients.slice(1).map((locks) => locks.adopt(ticket)));
  const [winner, ...others] = outcomes.filter((outcome) => outcome.status === 'fulfilled');
  expect([others.length, await t.isFree()]).toEqual([0, false]);
  await winner.value.unlock();
  await expect(clients[1].adopt(ticket)).rejects.toThrow(LockLostError);
  expect(await t.isFree()).toBe(true);
});

simulatedContract('a ticket runs out after its own lease, however long the hold had left', async (t) => {
  const locks = await t.client();
  const ticket = await (await t.lockOf(locks).lock()).transfer({ leaseMs: 200 });
  await sleep(190);
  expect(await t.isFree()).toBe(false);
  await sleep(15);
  expect(await t.isFree()).toBe(true);
  await expect(locks.adopt(ticket)).rejects.toThrow(LockLostError);
  expect(await t.isFree()).toBe(true);
});

contract('a transfer or an adoption whose reply is lost happens once', async (t) => {
  const { locks, lock, network } = await t.proxied();
  const hold = await lock.lock();
  await t.lockKeys();
  const [ticket] = await Promise.all([hold.transfer({ leaseMs: 60_000 }), network.dropNextReply()]);
  await network.drain();
  const [adopted] = await Promise.all([locks.adopt(ticket), network.dropNextReply()]);
  expect(await t.isFree()).toBe(false);
  await adopted.unlock();
  await t.untilFree();
});

contract('a hold that was lost or unlocked gives no ticket', async (t) => {
  const lock = await t.lock();
  const unlocked = await lock.withLock((hold) => hold);
  await expect(unlocked.transfer({ leaseMs: 60_000 })).rejects.toThrow(LockNotHeldError);
  const erased = await lock.lock();
  await t.erase();
  await expect(erased.transfer({ leaseMs: 60_000 })).rejects.toThrow(LockLostError);
  expect(erased.signal.aborted).toBe(true);
  await t.untilFree();
});

contract('neither side of a re-entry can be transferred, and both stay held', async (t) => {
  const outer = await (await t.lock()).lock();
  await outer.reenter(async (inner) => {
    for (const hold of [outer, inner]) {
      await expect(hold.transfer({ leaseMs: 60_000 })).rejects.toThrow(LockConfigError);
      expect(hold.remainingMs).toBeGreaterThan(0);
    }
  });
  await outer.transfer({ leaseMs: 60_000 });
});

contract(
  'the former owner is a stranger to the hold that it transferred',
  async (t) => {
    const lock = t.lockOf(await t.client(), { owner: 'job' });
    await (await lock.lock()).transfer({ leaseMs: 60_000 });
    expect([await lock.getHoldCount(), await lock.tryLock()]).toEqual([0, null]);
  },
  { needs: ['exclusive'] },
);

contract(
  'a hold that its owner also has in another process gives no ticket',
  async (t) => {
    const [here, there] = await times(2, async () => t.lockOf(await t.client(), { owner: 'job' }));
    const [hold, other] = [await here.lock(), await there.lock()];
    await t.lockKeys();
    await failureOf(hold.transfer({ leaseMs: 60_000 }));
    expect(await t.isFree()).toBe(false);
    await other.unlock();
    await t.untilFree();
  },
  { needs: ['reentrant', 'transferable'] },
);

contract("a hold with an owner and a lease survives its client's close, for the job to unlock", async (t) => {
  const [producer, worker] = await times(2, () => t.client());
  const lost = jest.fn();
  producer.on('lost', lost);
  await t.lockOf(producer, { owner: 'job' }).lock({ leaseMs: 60_000 });
  await producer.close();
  expect(await t.isFree()).toBe(false);
  await t.lockOf(worker, { owner: 'job' }).unlock();
  expect(await t.isFree()).toBe(true);
  expect(lost).not.toHaveBeenCalled();
});

simulatedContract('the producer reports such a hold as released once the job has unlocked it', async (t) => {
  const [producer, worker] = await times(2, () => t.client());
  const events: string[] = [];
  for (const name of ['released', 'lost'] as const) producer.on(name, () => events.push(name));
  await t.lockOf(producer, { owner: 'job' }).lock({ leaseMs: 60_000 });
  await t.lockOf(worker, { owner: 'job' }).unlock();
  await waitFor(() => events.length > 0);
  expect(events).toEqual(['released']);
  await waitFor(async () => (await worker.list()).length === 0);
});

simulated('a hold that no job unlocks in time is reported as lost', async (scope) => {
  const locks = await scope.client();
  const lost = jest.fn();
  locks.on('lost', lost);
  await aborted((await locks.getLock(scope.name, { owner: 'job' }).lock({ leaseMs: 1500 })).signal);
  expect(lost).toHaveBeenCalledTimes(1);
});

scenario('a ticket carries permits, the label and what is left of minHoldMs', async (scope) => {
  const [producer, worker] = await times(2, () => scope.client());
  const semaphore = producer.getSemaphore(scope.name, { permits: 3 });
  const hold = await semaphore.lock({ permits: 2, label: 'film', minHoldMs: 50_000 });
  const adopted = await worker.adopt(await hold.transfer({ leaseMs: 10 }));
  expect((await semaphore.inspect()).holders).toMatchObject([{ permits: 2, label: 'film' }]);
  await adopted.unlock();
  expect(await semaphore.tryLock({ permits: 2 })).toBeNull();
});

scenario('bad options and bad tickets are refused, and harm nothing', async (scope) => {
  const locks = await scope.client();
  const hold = await locks.getLock(scope.name).lock();
  for (const options of [undefined, {}, { leaseMs: 0 }, { leaseMs: 100, lease: 1 }])
    await expect(hold.transfer(options)).rejects.toThrow(LockConfigError);
  const ticket = await hold.transfer({ leaseMs: 60_000 });
  for (const bad of [undefined, null, 7, {}, '', 'ticket', ticket.slice(0, -9)])
    await expect(locks.adopt(bad)).rejects.toThrow(LockConfigError);
  await expect((await scope.client({ prefix: 'other' })).adopt(ticket)).rejects.toThrow(/prefix/);
  await locks.close();
  await expect(locks.adopt(ticket)).rejects.toThrow(LockClosedError);
  expect((await (await scope.client()).adopt(`${ticket}\n`)).fencingToken).toBe(hold.fencingToken);
});

for (const adopters of [2, 3]) {
  simulated(
    `of ${adopters} adopters that each reach another Redlock node first, exactly one gets the hold`,
    async (scope) => {
      const producer = await scope.client();
      const hold = await producer.getLock(scope.name).lock();
      const ticket = await hold.transfer({ leaseMs: 60_000 });
      await sleep(10);
      if (adopters === 2) await scope.servers[2].command('DEL', ...(await scope.keys(`*:${scope.name}`)));
      const clients = await times(adopters, async (index) => {
        const via = await scope.proxies();
        const locks = await scope.client({ via });
        await locks.inspect('warm');
        via.forEach((proxy, node) => proxy.delay(node === index ? 0 : 5));
        return locks;
      });
      const outcomes = await Promise.allSettled(clients.map((locks) => locks.adopt(ticket)));
      const winners = outcomes.filter((outcome) => outcome.status === 'fulfilled');
      expect(winners.map(({ value }) => value.fencingToken)).toEqual([hold.fencingToken]);
      await winners[0].value.extend(30_000);
      expect(await producer.getLock(scope.name).tryLock()).toBeNull();
      await winners[0].value.unlock();
      await sleep(100);
      expect(await scope.keys(`*:${scope.name}`)).toEqual([]);
    },
    { servers: 3 },
  );
}

simulated(
  'a ticket survives an adoption that finds no majority for it during an outage',
  async (scope) => {
    const via = await scope.proxies();
    const [producer, worker] = [await scope.client(), await scope.client({ via })];
    const hold = await producer.getLock(scope.name).lock();
    const ticket = await hold.transfer({ leaseMs: 600_000 });
    await worker.inspect('warm');
    await scope.servers[2].command('DEL', ...(await scope.keys(`*:${scope.name}`)));
    via[1].swallow();
    expect(await failureOf(worker.adopt(ticket))).toMatchObject({ code: 'LOCK_UNAVAILABLE' });
    via[1].heal();
    await sleep(5000);
    expect((await worker.adopt(ticket)).fencingToken).toBe(hold.fencingToken);
  },
  { servers: 3 },
);

simulated(
  'a spent ticket that one distant node still has is refused within 3 s',
  async (scope) => {
    const [near, far] = [await scope.proxies(), await scope.proxies()];
    const [producer, winner, loser] = [
      await scope.client(),
      await scope.client({ via: near }),
      await scope.client({ via: far }),
    ];
    const ticket = await (await producer.getLock(scope.name).lock()).transfer({ leaseMs: 600_000 });
    await sleep(100);
    near[2].swallow();
    await winner.adopt(ticket);
    for (const proxy of far) proxy.delay(20);
    expect(await Promise.race([failureOf(loser.adopt(ticket)), sleep(3000)])).toBeInstanceOf(LockLostError);
  },
  { servers: 3 },
);
