import { LockClosedError, LockLostError } from 'redlatch';
import { contract } from '../contract/kinds.js';
import { aborted, failureOf, gate, scenario, settlesWithin } from '../support/index.js';

contract(
  'a lock handed to a job by owner outlives the producer’s close()',
  async (trial) => {
    const producer = await trial.client();
    await trial.lockOf(producer, { owner: 'job-42' }).lock({ leaseMs: 600_000 });
    await producer.close();
    expect(await trial.isFree()).toBe(false);
    await trial.lockOf(await trial.client(), { owner: 'job-42' }).unlock();
    await trial.untilFree();
  },
  { needs: ['transferable'] },
);

scenario('close() releases a hold that has only an owner, or only a lease', async (scope) => {
  const locks = await scope.client();
  await locks.getLock('owner', { owner: 'job-42' }).lock();
  await locks.getLock('lease').lock({ leaseMs: 600_000 });
  await locks.close();
  expect(await (await scope.client()).list()).toEqual([]);
});

scenario('a transferred lock outlives the producer’s close(), and is adopted once', async (scope) => {
  const [producer, worker] = [await scope.client(), await scope.client()];
  const events: string[] = [];
  producer.on('released', () => events.push('released')).on('lost', () => events.push('lost'));
  const hold = await producer.getLock(scope.name).lock();
  const ticket = await hold.transfer({ leaseMs: 600_000 });
  await producer.close();
  expect(events).toEqual(['released']);
  expect(hold.signal.aborted).toBe(false);
  expect(await worker.getLock(scope.name).tryLock()).toBeNull();

  const adopted = await worker.adopt(JSON.parse(JSON.stringify(ticket)));
  expect(adopted.fencingToken).toBe(hold.fencingToken);
  expect(await failureOf(worker.adopt(ticket))).toBeInstanceOf(LockLostError);
  await adopted.unlock();
  expect(await worker.getLock(scope.name).isLocked()).toBe(false);
});

scenario('work that stops on locks.closing lets close() end, with its hold intact', async (scope) => {
  const locks = await scope.client();
  const entered = gate();
  const working = locks.getLock(scope.name).withLock(async (hold) => {
    entered.open();
    await aborted(locks.closing);
    return hold.signal.aborted;
  });
  working.catch(() => {});
  await entered.opened;
  expect(locks.closing.aborted).toBe(false);
  await locks.close();
  expect(await working).toBe(false);
  expect(await (await scope.client()).list()).toEqual([]);
});

contract('close({ waitMs }) ends work that runs until its hold’s signal aborts', async (trial) => {
  const locks = await trial.client();
  const [entered, stopped] = [gate(), gate()];
  const working = trial.lockOf(locks).withLock(async (hold) => {
    entered.open();
    await aborted(hold.signal);
    stopped.open();
  });
  working.catch(() => {});
  await entered.opened;
  const startedAt = performance.now();
  const closed = locks.close({ waitMs: 500 });
  await stopped.opened;
  expect(performance.now() - startedAt).toBeGreaterThanOrEqual(499);
  expect(await settlesWithin(Promise.all([stopped.opened, closed]), 10_000)).toBe(true);
  await closed;
  await trial.untilFree();
});

contract('a draining callback takes other locks during close(), and nobody else does', async (trial) => {
  const locks = await trial.client();
  const other = trial.lockOf(locks, {}, `${trial.name}-other`);
  const [entered, closing] = [gate(), gate()];
  const working = trial.lockOf(locks).withLock(async () => {
    entered.open();
    await closing.opened;
    await (await other.lock()).unlock();
    return await other.withLock(() => 'finished');
  });
  working.catch(() => {});
  await entered.opened;
  const closed = locks.close();
  expect(await failureOf(other.lock())).toBeInstanceOf(LockClosedError);
  closing.open();
  expect(await working).toBe('finished');
  await closed;
  await trial.untilFree();
});

scenario('a draining callback goes on waiting for a busy lock during close()', async (scope) => {
  const [locks, rival] = [await scope.client(), await scope.client()];
  const busy = await rival.getLock('other').lock();
  const contended = new Promise((resolve) => locks.on('contended', resolve));
  const working = locks.getLock(scope.name).withLock(() => locks.getLock('other').withLock(() => 'finished'));
  await contended;
  const closed = locks.close();
  expect(await settlesWithin(working, 100)).toBe(false);
  await busy.unlock();
  expect(await working).toBe('finished');
  await closed;
});
