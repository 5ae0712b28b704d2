import { startCluster, waitFor } from '@redlatch/testing';
import { handOver, holdAgainstRival, openParties, PATIENT } from './parties';

const primaryOf = async (cluster, key) => cluster.primaryOf(await cluster.slotOf(key));

test.concurrent.each([
  ['is killed', (primary) => primary.kill()],
  ['freezes', (primary) => primary.pause()],
  ['steps down', (primary, cluster) => cluster.failover(primary)],
])('holds and waiters survive when their primary %s', async (_, fault) => {
  await using cluster = await startCluster({ replicas: 1 });
  await using parties = await openParties('cluster', cluster.servers);
  await parties.each((party) => holdAgainstRival(party, '{a}'));
  const primary = await primaryOf(cluster, '{a}');
  await fault(primary, cluster);
  await waitFor(async () => (await primaryOf(cluster, '{a}')) !== primary);
  await parties.each(async (party) => {
    await handOver(party);
    await party.locks.getLock('{a}afterwards').withLock(() => {}, PATIENT);
  });
});

test.concurrent(
  "with `replicas: 0`, the client's own connections find a killed primary's successor",
  async () => {
    await using cluster = await startCluster({ replicas: 1 });
    await using parties = await openParties('cluster', cluster.servers, { replicas: 0 });
    await parties.each(({ locks }) => locks.getLock('{b}before').withLock(() => {}, PATIENT));
    await (await primaryOf(cluster, '{b}')).kill();
    await parties.each(async ({ locks, rival }) => {
      await locks.getLock('{b}after').lock(PATIENT);
      await waitFor(() => rival.getLock('{b}after').isLocked());
    });
  },
);

test.concurrent('a shard goes on granting once the Cluster has marked its replica as failed', async () => {
  await using cluster = await startCluster({ replicas: 1 });
  await using parties = await openParties('cluster', cluster.servers);
  await parties.each((party) => holdAgainstRival(party, '{c}'));
  const { port } = await primaryOf(cluster, '{c}');
  for (const server of cluster.servers) if ((await server.command('ROLE'))[2] === port) await server.kill();
  await parties.each(handOver);
});
