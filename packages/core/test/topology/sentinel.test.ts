import { startSentinel, waitFor } from '@redlatch/testing';
import { handOver, holdAgainstRival, openParties, PATIENT } from './parties';

let set;
beforeEach(async () => (set = await startSentinel({ sentinels: 1 })));
afterEach(() => set.stop());

const open = (options?) => openParties('sentinel', set.sentinels, { sentinelName: set.name, ...options });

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

/** Forces a failover, and resolves to the new primary while the old one still takes writes. */
async function depose() {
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

test('a deposed primary that still takes writes grants nothing', async () => {
  await using seasoned = await open();
  await using strict = await open({ replicas: 1 });
  await seasoned.each(({ locks }) => locks.getLock('before').withLock(() => {}, PATIENT));
  await strict.each(({ client }) => client.ping());
  const successor = await depose();
  await Promise.all([seasoned, strict].map((parties) => parties.each((party) => lockOn(successor, party))));
});

test('a first lock goes to the new primary, though ioredis is still connected to the old one', async () => {
  await using parties = await open();
  await parties.each(({ client }) => client.ping());
  const successor = await depose();
  await parties.each(async (party) => {
    const { client } = party;
    // A documented limit: with node-redis, the adapter knows no more than the client.
    if (client.getMasterNode) await waitFor(() => client.getMasterNode()?.port === successor.port);
    await lockOn(successor, party);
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
