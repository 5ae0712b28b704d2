// Async context leaks from a call to whatever started it. These are flows that see somebody else's attempt that way.
import { LockLostError } from 'redlatch';
import { aborted, failureOf, gate, section, sleep, times } from '../support/index.js';
import { contract, simulatedContract } from './kinds.js';

const exclusive = { needs: ['exclusive' as const] };

simulatedContract('a job that its worker gave up on cannot unlock the next job', async (t) => {
  const locks = await t.client();
  const [expired, second, finish] = [gate(), gate(), gate()];
  const unlocks: Promise<unknown>[] = [];
  async function handle(leaseMs: number, started: (signal: AbortSignal) => unknown, until: Promise<void>) {
    started((await t.lockOf(locks).lock({ leaseMs })).signal);
    await until;
    unlocks.push(
      t
        .lockOf(locks)
        .unlock()
        .catch((error) => error),
    );
    finish.open();
  }
  await Promise.race([
    handle(300, (signal) => aborted(signal).then(expired.open), second.opened),
    expired.opened,
  ]);
  await Promise.race([handle(60_000, second.open, new Promise(() => {})), finish.opened]);
  expect(await unlocks[0]).toBeInstanceOf(LockLostError);
  expect(await t.isFree()).toBe(false);
});

contract('a sibling that never locked does not hold the lock', async (t) => {
  const locks = await t.client();
  const [held, asked] = [gate(), gate()];
  const holder = async () => {
    await t.lockOf(locks).lock();
    held.open();
    await asked.opened;
    await t.lockOf(locks).unlock();
  };
  const sibling = async () => {
    await held.opened;
    const answers = [
      await t.lockOf(locks).isHeldByCurrentOwner(),
      (await failureOf(t.lockOf(locks).unlock())).name,
    ];
    asked.open();
    return answers;
  };
  expect((await Promise.all([holder(), sibling()]))[1]).toEqual([false, 'LockNotHeldError']);
  expect(await t.isFree()).toBe(true);
});

contract('a service locks two names at once and unlocks them at once', async (t) => {
  const locks = await t.client();
  const names = [t.name, `${t.name}b`];
  const tryLock = async (name: string) => (await t.lockOf(locks, {}, name).tryLock()) !== null;
  const unlock = async (name: string) => {
    if (await t.lockOf(locks, {}, name).isHeldByCurrentOwner()) await t.lockOf(locks, {}, name).unlock();
  };
  expect(await Promise.all(names.map(tryLock))).toEqual([true, true]);
  await Promise.all(names.map(unlock));
  expect(await Promise.all(names.map((name) => t.lockOf(locks, {}, name).isLocked()))).toEqual([
    false,
    false,
  ]);
});

contract('a lock that a timer retried for is unlocked through its object', async (t) => {
  const lock = await t.lock();
  const held = await (await t.rival()).lock();
  await new Promise<void>((resolve) => {
    const attempt = async () => {
      if (await lock.tryLock()) return resolve();
      await held.unlock();
      setTimeout(attempt);
    };
    void attempt();
  });
  expect(await lock.isHeldByCurrentOwner()).toBe(true);
  await lock.unlock();
  expect(await t.isFree()).toBe(true);
});

simulatedContract(
  'explicit re-entries that queue for longer than watchdogMs are no deadlock',
  async (t) => {
    const lock = await t.lock({ watchdogMs: 3000 });
    const critical = section();
    await lock.withLock(async (hold) => {
      const branch = (index: number) => hold.reenter(() => (index === 0 ? sleep(3400) : critical.enter()));
      // The callbacks hide from Redlatch that the holder is waiting.
      await times(
        3,
        (index) => new Promise((resolve, reject) => branch(index).then((value) => resolve(value), reject)),
      );
    });
    expect(critical).toMatchObject({ peak: 1, entries: 2 });
  },
  exclusive,
);

contract(
  'of two runs of one handler, the one that awaited before it failed leaves the other alone',
  async (t) => {
    const lock = await t.lock();
    const [held, asked] = [gate(), gate()];
    async function handle(before?: Promise<void>) {
      if (before) await before;
      if (await lock.tryLock()) await (held.open(), asked.opened);
      const answer = [await lock.isHeldByCurrentOwner(), await lock.unlock().catch((error) => error.name)];
      asked.open();
      return answer;
    }
    expect(await Promise.all([handle(), handle(held.opened)])).toEqual([
      [true, undefined],
      [false, 'LockNotHeldError'],
    ]);
  },
  exclusive,
);

contract(
  'a handler that failed does not take a later run of itself for its own retry',
  async (t) => {
    const lock = await t.lock();
    const rival = await (await t.rival()).lock();
    const [freed, taken] = [gate(), gate()];
    async function handle(before?: Promise<void>) {
      if (before) await before;
      if (await lock.tryLock()) return taken.open();
      await rival.unlock().then(freed.open);
      await taken.opened;
      return failureOf(lock.unlock());
    }
    expect(await Promise.all([handle(), handle(freed.opened)])).toMatchObject([
      { name: 'LockNotHeldError' },
      undefined,
    ]);
    expect(await t.isFree()).toBe(false);
  },
  exclusive,
);

contract(
  'a branch that its asOwner stopped awaiting still counts that owner down',
  async (t) => {
    const locks = await t.client();
    const lock = t.lockOf(locks);
    const [entered, ended] = [gate(), gate()];
    const lockLater = async () => void (await sleep(0), await lock.lock());
    const branch = async () => {
      await lock.lock();
      entered.open();
      await ended.opened;
      await lock.unlock();
    };
    let late!: Promise<void>;
    await locks.asOwner(async () => {
      await lockLater();
      await Promise.race([(late = branch()), entered.opened]);
      await lock.unlock();
    });
    ended.open();
    await late;
    expect(await t.isFree()).toBe(true);
  },
  { needs: ['reentrant'] },
);

contract('a handler that starts another run of itself still unlocks its own hold', async (t) => {
  const locks = await t.client();
  const others: Promise<unknown>[] = [];
  async function handle(work?: () => Promise<void>): Promise<void> {
    if (!work) return void (await (await t.lockOf(locks).tryLock())?.unlock());
    await t.lockOf(locks).lock();
    await work();
    await t.lockOf(locks).unlock();
  }
  await handle(async () => {
    await sleep(0);
    const ended = gate();
    others.push(handle().finally(ended.open));
    await ended.opened;
  });
  await Promise.all(others);
  expect(await t.isFree()).toBe(true);
});
