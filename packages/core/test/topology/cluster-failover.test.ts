import { startCluster, waitFor } from '@redlatch/testing';
import { handOver, holdAgainstRival, openParties, PATIENT } from './parties';

let cluster;
beforeAll(async () => (cluster = await startCluster({ replicas: 1 })));
afterEach(async () => {
  for (const server of cluster.servers) if (server.state !== 'running') await server.restart();
  await cluster.ready();
});
afterAll(() => cluster.stop());

const primaryOf = async (key) => cluster.primaryOf(await cluster.slotOf(key));

test.each([
  ['is killed', (primary) => primary.kill()],
  ['freezes', (primary) => primary.pause()],
  ['steps down', (primary) => cluster.failover(primary)],
])('holds and waiters survive when their primary %s', async (_, fault) => {
  await using parties = await openParties('cluster', cluster.servers);
  await parties.each((party) => holdAgainstRival(party, '{a}'));
  const primary = await primaryOf('{a}');
  await fault(primary);
  await waitFor(async () => (await primaryOf('{a}')) !== primary);
  await parties.each(async (party) => {
    await handOver(party);
    await party.locks.getLock('{a}afterwards').withLock(() => {}, PATIENT);
  });
});

test("with `replicas: 0`, the client's own connections find a killed primary's successor", async () => {
  await using parties = await openParties('cluster', cluster.servers, { replicas: 0 });
  await parties.each(({ locks }) => locks.getLock('{b}before').withLock(() => {}, PATIENT));
  await (await primaryOf('{b}')).kill();
  await parties.each(async ({ locks, rival }) => {
    await locks.getLock('{b}after').lock(PATIENT);
    await waitFor(() => rival.getLock('{b}after').isLocked());
  });
});

test('a shard goes on granting once the Cluster has marked its replica as failed', async () => {
  await using parties = await openParties('cluster', cluster.servers);
  await parties.each((party) => holdAgainstRival(party, '{c}'));
  const { port } = await primaryOf('{c}');
  for (const server of cluster.servers) if ((await server.command('ROLE'))[2] === port) await server.kill();
  await parties.each(handOver);
});
