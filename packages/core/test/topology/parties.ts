import { randomUUID } from 'node:crypto';
import { waitFor } from '@redlatch/testing';
import { createLockClient } from 'redlatch';
import { connectIoredis, versions as ioredisVersions } from '../../../ioredis/test/clients';
import { connectNodeRedis, versions as nodeRedisVersions } from '../../../node-redis/test/clients';

const CLIENTS = [
  ...ioredisVersions.map(([name, library]) => ({ name, library, connect: connectIoredis })),
  ...nodeRedisVersions.map(([name, library]) => ({ name, library, connect: connectNodeRedis })),
];

/** Long enough for a failover on a busy machine. */
export const PATIENT = { waitMs: 40_000 };
/** For tests of renewal. One is due with 3 s of this left, so a stall of 2 s loses no lock. */
export const SHORT_LEASE_MS = 4500;

/**
 * Every client version with two lock clients, `locks` and `rival`, under a prefix of its own. They all sit
 * through the same fault at once, because faults are what takes time.
 */
export async function openParties(
  topology,
  servers,
  { login = {}, driver = {}, sentinelName = '', ...options } = {},
) {
  const target = { nodes: servers.map(({ host, port }) => ({ host, port })), sentinelName, ...login };
  const opened = [];
  const parties = await Promise.all(
    CLIENTS.map(async ({ name, library, connect }) => {
      const prefix = `t${randomUUID().slice(0, 8)}`;
      const open = async () => {
        const connection = await connect(library, topology, target, { ...driver });
        const locks = createLockClient({ redis: connection.adapter, prefix, ...options });
        opened.push({ locks, connection });
        return { ...connection, locks };
      };
      const [own, other] = await Promise.all([open(), open()]);
      return { ...own, name, prefix, rival: other.locks };
    }),
  );

  return {
    /** Runs `step` for all at once. A party keeps what a step stores on it. */
    async each(step) {
      const results = await Promise.allSettled(parties.map(async (party) => step(party)));
      const failed = results.findIndex(({ status }) => status === 'rejected');
      if (failed < 0) return;
      const { reason } = results[failed];
      const names = parties
        .filter((_, index) => results[index].status === 'rejected')
        .map(({ name }) => name);
      throw new Error(`${names.join(', ')}: ${reason.stack}`, { cause: reason });
    },
    async [Symbol.asyncDispose]() {
      await Promise.all(opened.map(({ locks }) => locks.close()));
      await Promise.all(opened.map(({ connection }) => connection.close()));
    },
  };
}

/** Resolves, once the rival is in the queue of `name`, to `{ granted }`. */
export async function queueRival({ locks, rival }, name) {
  const granted = rival.getFairLock(name).lock(PATIENT);
  granted.catch(() => {});
  await waitFor(async () => (await locks.inspect(name)).waiterCount === 1);
  return { granted };
}

/** Takes `name` and queues the rival behind it. */
export async function holdAgainstRival(party, name) {
  party.hold = await party.locks.getFairLock(name).lock(PATIENT);
  party.waiter = await queueRival(party, name);
}

/** Resolves once the watchdog has renewed the hold. */
export async function renewed(hold) {
  let least = hold.remainingMs;
  await waitFor(() => {
    least = Math.min(least, hold.remainingMs);
    return hold.remainingMs > least || hold.signal.aborted;
  });
  hold.signal.throwIfAborted();
}

/** Checks that the hold still stands, and that the rival gets the lock after it, with a higher token. */
export async function handOver({ hold, waiter, locks }) {
  hold.signal.throwIfAborted();
  // The client may still be finding its way to a new primary.
  await waitFor(() => locks.inspect(hold.name));
  const { holders } = await locks.inspect(hold.name);
  expect(holders.map(({ fencingToken }) => fencingToken)).toEqual([hold.fencingToken]);
  await hold.unlock();
  const next = await waiter.granted;
  expect(next.fencingToken).toBeGreaterThan(hold.fencingToken);
  await next.unlock();
}
