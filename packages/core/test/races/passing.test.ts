import type { Hold, LockClient } from 'redlatch';
import { queued } from '../kinds/queue.js';
import { getters, now, simulated } from '../support/index.js';

const ROUNDS = 5;
/** The least that one takes on virtual time. */
const ROUND_TRIP_MS = 0.2;
let serial = 0;

/** Queues `take` and then a stranger behind a local holder, so that the grant to `take` may be passed on. */
async function lineUp<T>(locks: LockClient, take: (name: string) => Promise<T>) {
  const name = `name ${serial++}`;
  const first = await locks.getLock(name).lock();
  const taken = take(name);
  await queued(locks, name, 1);
  let grantedAt = NaN;
  const successor = locks
    .getLock(name)
    .lock()
    .finally(() => (grantedAt = now()));
  const [result, next] = await Promise.all([taken, successor, first.unlock()]);
  return { result, next, grantedAt };
}

/** Marks the hold on the name that the successor waits for. */
type Note = (hold: Hold) => Hold;

/**
 * `leaveAndReturn` takes the name, unlocks it, and makes one more attempt while the successor has it.
 * `passes` says whether the successor gets the grant locally, or from Redis because somebody knows its owner.
 */
async function staysOut(
  locks: LockClient,
  passes: boolean,
  leaveAndReturn: (name: string, note: Note) => Promise<Hold | null>,
) {
  for (let round = 0; round < ROUNDS; round++) {
    let heldAt = NaN;
    const { result, next, grantedAt } = await lineUp(locks, async (name) => {
      const again = await leaveAndReturn(name, (hold) => ((heldAt = now()), hold));
      // It may be served before the successor, and then is the only holder.
      const holders = again ? (await locks.inspect(name)).holders.length : 1;
      await again?.unlock();
      return holders;
    });
    expect(result).toBe(1);
    expect(grantedAt - heldAt < ROUND_TRIP_MS).toBe(passes);
    await next.unlock();
  }
}

/** Resolves to the hold of a successor to whom the grant has just been passed on. */
async function passedOn(locks: LockClient): Promise<Hold> {
  let heldAt = NaN;
  const { result, next, grantedAt } = await lineUp(locks, async (name) => {
    const hold = await locks.getLock(name).lock();
    heldAt = now();
    await hold.unlock();
    return hold;
  });
  expect(grantedAt - heldAt).toBeLessThan(ROUND_TRIP_MS);
  expect(next.fencingToken).toBe(result.fencingToken + 1);
  return next;
}

describe.each([
  ['one server', 1, ['lock', 'fair', 'multi']],
  ['Redlock', 3, ['lock', 'multi']],
])('a grant that is passed on locally, on %s', (_, servers, kinds) => {
  const options = { servers };

  simulated(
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
    simulated(
      `is not re-entered by its first asOwner, through a ${kind} tryLock`,
      async (scope) => {
        const locks = await scope.client();
        await staysOut(locks, false, (name, note) =>
          locks.asOwner(async () => {
            await note(await locks.getLock(name).lock()).unlock();
            return getters[kind](locks, name).tryLock();
          }),
        );
      },
      options,
    );
  }

  const owners: Record<string, (locks: LockClient, name: string, note: Note) => Promise<string>> = {
    'read during the hold': (locks, name, note) => locks.getLock(name).withLock((hold) => note(hold).owner),
    'read after the unlock': async (locks, name, note) => (await locks.getLock(name).withLock(note)).owner,
    'read from a multi-lock': (locks, name, note) =>
      locks.getMultiLock([name, `${name}+`]).withLock((hold) => note(hold).owner),
    'read from another hold of the same asOwner': (locks, name, note) =>
      locks.asOwner(async () => {
        const owner = await locks.getLock(`${name}+`).withLock((hold) => hold.owner);
        return locks.getLock(name).withLock((hold) => (note(hold), owner));
      }),
  };
  for (const [how, ownerOf] of Object.entries(owners)) {
    simulated(
      `is not re-entered with an owner string ${how}`,
      async (scope) => {
        const locks = await scope.client();
        await staysOut(locks, how === 'read after the unlock', async (name, note) =>
          locks.getLock(name, { owner: await ownerOf(locks, name, note) }).tryLock(),
        );
      },
      options,
    );
  }

  simulated(
    "is re-entered with the successor's owner string",
    async (scope) => {
      const locks = await scope.client();
      const next = await passedOn(locks);
      const inner = await locks.getLock(next.name, { owner: next.owner }).tryLock();
      expect(inner).toMatchObject({ fencingToken: next.fencingToken });
    },
    options,
  );

  simulated(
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
