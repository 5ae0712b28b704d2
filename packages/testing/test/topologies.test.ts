import { startCluster, startReplicated, startSentinel } from '@redlatch/testing';

const roleOf = async (server) => (await server.command('ROLE'))[0];

test.concurrent('replicas are in sync as soon as they are handed over', async () => {
  await using set = await startReplicated({ replicas: 2 });
  expect(await set.primary.command('INFO', 'replication')).toMatch(/(state=online[^]*){2}/);
  expect(await Promise.all(set.replicas.map(roleOf))).toEqual(['slave', 'slave']);
});

test.concurrent(
  'a Cluster moves a slot with its keys, and fails over with its primary up or dead',
  async () => {
    await using cluster = await startCluster({ replicas: 1 });
    const slot = await cluster.slotOf('key');
    const source = await cluster.primaryOf(slot);
    const target = await cluster.primaryOf(0);
    await source.command('SET', 'key', 'moved');

    const during = jest.fn(() => expect(source.command('GET', '{key}absent')).rejects.toThrow(/^ASK/));
    await cluster.moveSlot(slot, target, { during });
    expect(during).toHaveBeenCalledTimes(1);
    expect(await cluster.primaryOf(slot)).toBe(target);
    await expect(source.command('GET', 'key')).rejects.toThrow(/^MOVED/);

    const second = await cluster.failover(target);
    await cluster.ready();
    expect(await roleOf(target)).toBe('slave');
    expect(await second.command('GET', 'key')).toBe('moved');

    await second.kill();
    await cluster.ready();
    expect(await cluster.primaryOf(slot)).toBe(target);
    await expect(cluster.failover(target)).rejects.toThrow('running replica');

    await second.restart();
    await cluster.ready();
    target.pause();
    expect(await cluster.failover(target)).toBe(second);
    expect(await second.command('GET', 'key')).toBe('moved');
  },
);

test.concurrent(
  'Sentinels replace a dead primary, take it back as a replica, and fail over when told to',
  async () => {
    await using set = await startSentinel();
    const first = await set.primary();
    expect(first).toBe(set.servers[0]);

    await first.kill();
    await set.ready();
    const second = await set.primary();
    expect(await roleOf(second)).toBe('master');

    await first.restart();
    await set.ready();
    expect(await roleOf(first)).toBe('slave');

    const third = await set.failover();
    expect(third).not.toBe(second);
    expect(await set.primary()).toBe(third);
    expect(await roleOf(third)).toBe('master');
  },
);

test.concurrent('a count that makes no topology is refused', async () => {
  await expect(startCluster({ primaries: 0 })).rejects.toThrow('primaries must be');
  await expect(startSentinel({ replicas: 1.5 })).rejects.toThrow('replicas must be');
});
