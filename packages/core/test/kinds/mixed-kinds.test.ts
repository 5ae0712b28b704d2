import type { LockClient } from 'redlatch';
import { expectRising, getters, scenario, times, waitFor } from '../support/index.js';

type Release = () => Promise<unknown>;

const FAMILIES = {
  lock: 'mutex',
  fair: 'mutex',
  multi: 'mutex',
  read: 'read-write',
  write: 'read-write',
  semaphore: 'semaphore',
  striped: 'striped',
  latch: 'latch',
};
const KINDS = Object.keys(FAMILIES) as (keyof typeof FAMILIES)[];
const PAIRS = KINDS.flatMap((first) => KINDS.map((second) => [first, second] as const));

/** One attempt. A latch counts as held while it counts. */
async function take(kind: string, locks: LockClient, name: string, owner?: string): Promise<Release | null> {
  if (kind === 'latch') {
    const latch = locks.getCountDownLatch(name);
    return (await latch.trySetCount(1)) ? () => latch.delete() : null;
  }
  const hold = await getters[kind](locks, name, { owner }).tryLock();
  return hold && (() => hold.unlock());
}

const outcomeOf = (attempt: Promise<unknown>): Promise<string> =>
  attempt.then(
    (granted) => (granted ? 'granted' : 'busy'),
    (error: Error) => error.name,
  );

scenario(
  'of every pair of kinds, the second is busy or in conflict until the first has left',
  async (scope) => {
    const [locks, other] = await times(2, () => scope.client());
    await Promise.all(
      PAIRS.map(async ([first, second]) => {
        const name = `${first} then ${second}`;
        const release = (await take(first, locks, name))!;
        const expected =
          FAMILIES[first] !== FAMILIES[second]
            ? 'LockConflictError'
            : name === 'read then read'
              ? 'granted'
              : 'busy';
        // The first attempt turns a lone hold into the contended form, which the second one meets.
        const outcomes = [
          await outcomeOf(take(second, other, name)),
          await outcomeOf(take(second, other, name)),
        ];
        expect([name, ...outcomes]).toEqual([name, expected, expected]);
        await release();
        await waitFor(() => take(second, other, name), { message: name });
      }),
    );
  },
);

scenario('one owner cannot hold a name as two unrelated kinds either', async (scope) => {
  const locks = await scope.client();
  for (const [first, second] of PAIRS.filter(([a, b]) => FAMILIES[a] !== FAMILIES[b] && a !== 'latch')) {
    const name = `${first} then ${second}`;
    const attempt = getters[first](locks, name, { owner: 'job' }).withLock(() =>
      take(second, locks, name, 'job'),
    );
    expect([name, await outcomeOf(attempt)]).toEqual([name, 'LockConflictError']);
  }
});

scenario('when every pair of kinds races for a name, only two readers both win', async (scope) => {
  const clients = await times(2, () => scope.client());
  const winners = await Promise.all(
    PAIRS.map(async (pair) => {
      const outcomes = await times(2, (side) => outcomeOf(take(pair[side], clients[side], pair.join())));
      return { pair, count: outcomes.filter((outcome) => outcome === 'granted').length };
    }),
  );
  expect(winners.filter(({ count }) => count !== 1)).toEqual([{ pair: ['read', 'read'], count: 2 }]);
});

scenario('tokens rise through every way of acquiring and every change of kind', async (scope) => {
  const clients = await times(2, () => scope.client());
  const tokens: number[] = [];
  for (const [index, kind] of ['fair', 'semaphore', 'write', 'multi', 'read', 'lock'].entries()) {
    const lock = getters[kind](clients[index % 2], scope.name);
    for (const call of [
      () => lock.lock(),
      () => lock.tryLock(),
      () => lock.tryLock({ waitMs: 5000, leaseMs: 9000 }),
    ]) {
      const hold = await call();
      tokens.push(hold.fencingToken);
      await hold.unlock();
    }
    await lock.withLock((hold) => tokens.push(hold.fencingToken));
  }
  expectRising(tokens);
});
