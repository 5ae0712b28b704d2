import type { Hold, LockClient } from 'redlatch';
import { queued } from '../kinds/queue.js';
import { getters, waitFor } from '../support/index.js';
import { alone } from './alone.js';

const ROUNDS = 15;
let serial = 0;

/** Queues `take` and then a stranger behind a local holder, so that the grant to `take` may be passed on. */
async function lineUp<T>(locks: LockClient, take: (name: string) => Promise<T>) {
  const name = `name ${serial++}`;
  const first = await locks.getLock(name).lock();
  const taken = take(name);
  await queued(locks, name, 1);
  const successor = locks.getLock(name).lock();
  const [result, next] = await Promise.all([taken, successor, first.unlock()]);
  return { result, next };
}

/** `leaveAndReturn` takes the name, unlocks it, and makes one more attempt while the successor has it. */
async function staysOut(locks: LockClient, leaveAndReturn: (name: string) => Promise<Hold | null>) {
  for (let round = 0; round < ROUNDS; round++) {
    const { result, next } = await lineUp(locks, async (name) => {
      const again = await leaveAndReturn(name);
      // It may be served before the successor, and then is the only holder.
      const holders = again ? (await locks.inspect(name)).holders.length : 1;
      await again?.unlock();
      return holders;
    });
    expect(result).toBe(1);
    await next.unlock();
  }
}

/** Repeats the line-up until the grant is passed on, which a stall can prevent. Resolves to the successor's hold. */
async function passedOn(locks: LockClient, use: (hold: Hold) => unknown = () => {}) {
  let passed: Hold | undefined;
  await waitFor(
    async () => {
      const { result, next } = await lineUp(locks, async (name) => {
        const hold = await locks.getLock(name).lock();
        await hold.unlock();
        return hold;
      });
      if (next.fencingToken !== result.fencingToken + 1) return next.unlock();
      await use((passed = next));
      return true;
    },
    { timeoutMs: 30_000, message: 'a grant to be passed on' },
  );
  return passed!;
}

describe.each([
  ['one server', 1, ['lock', 'fair', 'multi']],
  ['Redlock', 3, ['lock', 'multi']],
])('a grant that is passed on locally, on %s', (_, servers, kinds) => {
  const options = { servers };

  alone(
    'goes to the next caller with the next token',
    async (scope) => {
      const locks = await scope.client();
      const next = await passedOn(locks);
      const { holders } = await locks.inspect(next.name);
      expect(holders).toMatchObject([{ owner: next.owner, fencingToken: next.fencingToken }]);
    },
    options,
  );

  for (const kind of kinds) {
    alone(
      `is not re-entered by its first asOwner, through a ${kind} tryLock`,
      async (scope) => {
        const locks = await scope.client();
        await staysOut(locks, (name) =>
          locks.asOwner(async () => {
            await (await locks.getLock(name).lock()).unlock();
            return getters[kind](locks, name).tryLock();
          }),
        );
      },
      options,
    );
  }

  const owners: Record<string, (locks: LockClient, name: string) => Promise<string>> = {
    'read during the hold': (locks, name) => locks.getLock(name).withLock((hold) => hold.owner),
    'read after the unlock': async (locks, name) =>
      (await locks.getLock(name).withLock((hold) => hold)).owner,
    'read from a multi-lock': (locks, name) =>
      locks.getMultiLock([`${name}+`, name]).withLock((hold) => hold.owner),
    'read from another hold of the same asOwner': (locks, name) =>
      locks.asOwner(async () => {
        const owner = await locks.getLock(`${name}+`).withLock((hold) => hold.owner);
        return locks.getLock(name).withLock(() => owner);
      }),
  };
  for (const [how, ownerOf] of Object.entries(owners)) {
    alone(
      `is not re-entered with an owner string ${how}`,
      async (scope) => {
        const locks = await scope.client();
        await staysOut(locks, async (name) =>
          locks.getLock(name, { owner: await ownerOf(locks, name) }).tryLock(),
        );
      },
      options,
    );
  }

  alone(
    "is re-entered with the successor's owner string",
    async (scope) => {
      const locks = await scope.client();
      let inner: Hold | null = null;
      const next = await passedOn(locks, async ({ name, owner }) => {
        inner = await locks.getLock(name, { owner }).tryLock();
      });
      expect(inner).toMatchObject({ fencingToken: next.fencingToken });
    },
    options,
  );

  alone(
    'does not carry an extension to the successor',
    async (scope) => {
      const locks = await scope.client();
      for (let round = 0; round < ROUNDS; round++) {
        const { next } = await lineUp(locks, (name) =>
          locks.getLock(name).withLock((hold) => hold.extend(600_000)),
        );
        expect(next.remainingMs).toBeLessThanOrEqual(30_000);
        expect(await locks.getLock(next.name).remainTimeToLive()).toBeLessThanOrEqual(30_000);
        await next.unlock();
      }
    },
    options,
  );
});
