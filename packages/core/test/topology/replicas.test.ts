import { startReplicated, waitFor } from '@redlatch/testing';
import { handOver, holdAgainstRival, openParties, PATIENT, renewed, SHORT_LEASE_MS } from './parties';

const UNAVAILABLE = { code: 'LOCK_UNAVAILABLE' };
const waitsOn = async (server) =>
  Number(/cmdstat_wait:calls=(\d+)/.exec(await server.command('INFO', 'commandstats'))?.[1] ?? 0);

function spyOnWarnings() {
  const spy = jest.spyOn(process, 'emitWarning').mockImplementation(() => {});
  return () => spy.mock.calls.map(([, options]) => options?.code);
}
afterEach(() => jest.restoreAllMocks());

/** Gives `body` a primary with two replicas of its own, and a way to open parties on it. */
const onOwnServers = (body) => async () => {
  await using set = await startReplicated({ replicas: 2 });
  await body({ ...set, open: (options?) => openParties('standalone', [set.primary], options) });
};

describe('a primary with two replicas', () => {
  test.concurrent(
    'nothing is granted until a replica has it, and the client stays free meanwhile',
    onOwnServers(async ({ primary, replicas, open }) => {
      await using parties = await open({ replicaTimeoutMs: 30_000 });
      for (const replica of replicas) replica.pause();
      await parties.each((party) => {
        party.granted = party.locks.getLock('job').lock(PATIENT);
      });
      await waitFor(async () => (await primary.command('INFO', 'clients')).includes('blocked_clients:4'));
      await parties.each(async ({ client, granted }) => {
        expect(await client.ping()).toBe('PONG');
        expect(await Promise.race([granted, 'pending'])).toBe('pending');
      });
      replicas[0].resume();
      await parties.each(async ({ granted, prefix }) => {
        await granted;
        expect(await replicas[0].command('KEYS', `${prefix}:*:job`)).toHaveLength(1);
      });
    }),
  );

  test.concurrent(
    'an unconfirmed attempt is an error that names the replicas, and is undone',
    onOwnServers(async ({ primary, replicas, open }) => {
      await using parties = await open({ replicaTimeoutMs: 50 });
      for (const replica of replicas) replica.pause();
      await parties.each(async ({ locks, prefix }) => {
        const error = await locks
          .getLock('job')
          .tryLock()
          .catch((reason) => reason);
        expect(error).toMatchObject({ ...UNAVAILABLE, message: expect.stringMatching(/replicas/) });
        await waitFor(async () => (await primary.command('KEYS', `${prefix}:*:job`)).length === 0);
      });
    }),
  );

  // Alone, because the others keep this process busy and its lease is short.
  test(
    'an unconfirmed renewal does not extend the hold',
    onOwnServers(async ({ replicas, open }) => {
      await using parties = await open({ watchdogMs: SHORT_LEASE_MS, replicaTimeoutMs: 1000 });
      await parties.each(async (party) => {
        party.hold = await party.locks.getLock('job').lock(PATIENT);
        await renewed(party.hold);
      });
      for (const replica of replicas) replica.pause();
      await parties.each(async ({ hold }) => {
        await waitFor(() => hold.signal.aborted);
        expect(hold.signal.reason).toMatchObject({ code: 'LOCK_LOST' });
      });
    }),
  );

  test.concurrent(
    'a release needs no replica',
    onOwnServers(async ({ replicas, open }) => {
      await using parties = await open();
      await parties.each(async (party) => (party.hold = await party.locks.getLock('job').lock(PATIENT)));
      for (const replica of replicas) replica.pause();
      await parties.each(async ({ hold, rival }) => {
        await hold.unlock();
        expect(await rival.getLock('job').isLocked()).toBe(false);
      });
    }),
  );

  test.concurrent(
    'grants are confirmed by the batch',
    onOwnServers(async ({ primary, open }) => {
      await using parties = await open();
      const before = await waitsOn(primary);
      await parties.each(({ locks }) =>
        Promise.all(Array.from({ length: 250 }, (_, index) => locks.getLock(`${index}`).lock(PATIENT))),
      );
      const waits = (await waitsOn(primary)) - before;
      expect(waits).toBeGreaterThanOrEqual(4);
      expect(waits).toBeLessThan(100);
    }),
  );

  test.concurrent(
    'one replica is enough by default, but not for `replicas: 2`',
    onOwnServers(async ({ replicas, open }) => {
      await using lenient = await open();
      await using strict = await open({ replicas: 2, replicaTimeoutMs: 100 });
      replicas[0].pause();
      await lenient.each(({ locks }) => locks.getLock('job').withLock(() => {}, PATIENT));
      await strict.each(({ locks }) =>
        expect(locks.getLock('job').tryLock()).rejects.toMatchObject(UNAVAILABLE),
      );
      replicas[0].resume();
      await strict.each(({ locks }) => locks.getLock('job').withLock(() => {}, PATIENT));
    }),
  );

  test.concurrent(
    '`replicas: 0` waits for none',
    onOwnServers(async ({ primary, replicas, open }) => {
      await using parties = await open({ replicas: 0 });
      for (const replica of replicas) replica.pause();
      const before = await waitsOn(primary);
      await parties.each(async (party) => {
        await holdAgainstRival(party, 'job');
        await handOver(party);
      });
      expect(await waitsOn(primary)).toBe(before);
    }),
  );

  test(
    'a user without INFO gets locks and a warning, and confirmation on naming a number',
    onOwnServers(async ({ primary, replicas, open }) => {
      await primary.command('ACL', 'SETUSER', 'blind', 'on', '>secret', '~*', '&*', '+@all', '-info');
      const options = {
        login: { username: 'blind', password: 'secret' },
        driver: { enableReadyCheck: false },
      };
      const warnings = spyOnWarnings();
      await using automatic = await open(options);
      await using explicit = await open({ ...options, replicas: 1, replicaTimeoutMs: 100 });
      await explicit.each(({ locks }) => locks.getLock('job').withLock(() => {}, PATIENT));
      for (const replica of replicas) replica.pause();
      await explicit.each(({ locks }) =>
        expect(locks.getLock('job').tryLock()).rejects.toMatchObject(UNAVAILABLE),
      );
      await automatic.each(({ locks }) => locks.getLock('job').withLock(() => {}, PATIENT));
      expect(warnings()).toEqual(Array(4).fill('REDLATCH_UNCONFIRMED'));
    }),
  );
});

test('a server without WAIT works with a warning, unless a number of replicas was asked for', async () => {
  await using set = await startReplicated({ args: ['--rename-command', 'WAIT', ''] });
  const warnings = spyOnWarnings();
  await using automatic = await openParties('standalone', [set.primary]);
  await automatic.each(async (party) => {
    await holdAgainstRival(party, 'job');
    await handOver(party);
  });
  expect(new Set(warnings())).toEqual(new Set(['REDLATCH_UNCONFIRMED']));
  await using explicit = await openParties('standalone', [set.primary], { replicas: 1 });
  await explicit.each(({ locks }) =>
    expect(locks.getLock('job').lock()).rejects.toMatchObject({
      ...UNAVAILABLE,
      message: expect.stringMatching(/wait/i),
    }),
  );
});

test('a primary whose replica was promoted stops granting, and the replica has its grants', async () => {
  await using set = await startReplicated();
  const [successor] = set.replicas;
  await using parties = await openParties('standalone', [set.primary], { replicaTimeoutMs: 100 });
  await parties.each(({ locks }) => locks.getLock('before').lock(PATIENT));
  await successor.command('REPLICAOF', 'NO', 'ONE');
  await parties.each(async ({ locks, prefix }) => {
    expect(await successor.command('KEYS', `${prefix}:*:before`)).toHaveLength(1);
    await expect(locks.getLock('after').lock({ waitMs: 2500 })).rejects.toMatchObject(UNAVAILABLE);
  });
});
