import { startSentinel, waitFor } from '@redlatch/testing';
import { handOver, holdAgainstRival, openParties, PATIENT } from './parties';

/** Only the test replaces its primary, however long that stalls. */
async function startSteady() {
  const set = await startSentinel({ sentinels: 1 });
  await set.sentinels[0].command('SENTINEL', 'SET', set.name, 'down-after-milliseconds', '30000');
  return set;
}

const open = (set, options?) =>
  openParties('sentinel', set.sentinels, { sentinelName: set.name, ...options });

test.concurrent.each([
  ['is killed', (primary) => primary.kill()],
  ['freezes', (primary) => primary.pause()],
])('when the primary %s, grants are kept and tokens go on rising', async (_, fault) => {
  await using set = await startSentinel({ sentinels: 1 });
  await using parties = await open(set);
  await parties.each((party) => holdAgainstRival(party, 'job'));
  const primary = await set.primary();
  await fault(primary);
  await waitFor(async () => (await set.primary()) !== primary);
  await parties.each(handOver);
});

/** Forces a failover, and resolves to the new primary while the old one still takes writes. */
async function depose(set) {
  const deposed = await set.primary();
  const successor = await set.failover();
  await waitFor(async () => (await deposed.command('INFO', 'replication')).includes('connected_slaves:0'));
  expect(await deposed.command('SET', 'still', 'writable')).toBe('OK');
  return successor;
}

async function lockOn(server, { locks, prefix }) {
  await locks.getLock('after').lock(PATIENT);
  expect(await server.command('KEYS', `${prefix}:*:after`)).toHaveLength(1);
}

test.concurrent('a deposed primary that still takes writes grants nothing', async () => {
  await using set = await startSteady();
  await using seasoned = await open(set);
  await using strict = await open(set, { replicas: 1 });
  await seasoned.each(({ locks }) => locks.getLock('before').withLock(() => {}, PATIENT));
  await strict.each(({ client }) => client.ping());
  const successor = await depose(set);
  await Promise.all([seasoned, strict].map((parties) => parties.each((party) => lockOn(successor, party))));
});

test.concurrent(
  'a first lock goes to the new primary, though ioredis is still connected to the old one',
  async () => {
    await using set = await startSteady();
    await using parties = await open(set);
    await parties.each(({ client }) => client.ping());
    const successor = await depose(set);
    await parties.each(async (party) => {
      const { client } = party;
      // A documented limit: with node-redis, the adapter knows no more than the client.
      if (client.getMasterNode) await waitFor(() => client.getMasterNode()?.port === successor.port);
      await lockOn(successor, party);
    });
  },
);

test.concurrent('a hold from before a forced failover is released on the new primary', async () => {
  await using set = await startSteady();
  await using parties = await open(set);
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
