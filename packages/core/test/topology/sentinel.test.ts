import { startSentinel, waitFor } from '@redlatch/testing';
import { handOver, holdAgainstRival, openParties, PATIENT } from './parties';

let set;
beforeEach(async () => (set = await startSentinel({ sentinels: 1 })));
afterEach(() => set.stop());

const open = () => openParties('sentinel', set.sentinels, { sentinelName: set.name });

test.each([
  ['is killed', (primary) => primary.kill()],
  ['freezes', (primary) => primary.pause()],
])('when the primary %s, grants are kept and tokens go on rising', async (_, fault) => {
  await using parties = await open();
  await parties.each((party) => holdAgainstRival(party, 'job'));
  const primary = await set.primary();
  await fault(primary);
  await waitFor(async () => (await set.primary()) !== primary);
  await parties.each(handOver);
});

test.each([
  ['has locked before', ({ locks }) => locks.getLock('before').withLock(() => {}, PATIENT)],
  ['has only connected', ({ client }) => client.ping()],
])('a deposed primary that still takes writes grants nothing to a client that %s', async (_, earlier) => {
  await using parties = await open();
  await parties.each(earlier);
  const deposed = await set.primary();
  const successor = await set.failover();
  await waitFor(async () => (await deposed.command('INFO', 'replication')).includes('connected_slaves:0'));
  expect(await deposed.command('SET', 'still', 'writable')).toBe('OK');

  await parties.each(async ({ locks, prefix }) => {
    await locks.getLock('after').lock(PATIENT);
    expect(await successor.command('KEYS', `${prefix}:*:after`)).toHaveLength(1);
  });
});

test('a hold from before a forced failover is released on the new primary', async () => {
  await using parties = await open();
  await parties.each((party) => holdAgainstRival(party, 'job'));
  const successor = await set.failover();
  await parties.each(async ({ hold, waiter, prefix }) => {
    await hold.unlock();
    // Well within the lease, which would end the hold anyway.
    const next = await Promise.race([
      waiter.granted,
      new Promise((resolve) => setTimeout(resolve, 20_000).unref()),
    ]);
    expect(next?.fencingToken).toBeGreaterThan(hold.fencingToken);
    expect(await successor.command('KEYS', `${prefix}:*:job`)).toHaveLength(1);
  });
});
