import { randomUUID } from 'node:crypto';
import { type RedisServer, startCluster, startRedis } from '@redlatch/testing';
import { expectExclusion, expectKeptFrom, expectNoLostUpdate, expectTurnsBeside } from './support/checks.js';
import { ADAPTERS } from './support/connect.cjs';
import { figures } from './support/figures.js';
import { FOREVER_MS, Peer } from './support/peer.js';
import VERSIONS from './support/redisson-versions.json';

const record = figures();
const PACKAGES = ['redlock 4', 'redlock 5', 'redis-semaphore'];
const IN_JAVA = ['jedis', 'spring'];
/** redis-semaphore knows no other keys. */
const freshKey = () => `mutex:order:${randomUUID()}`;

describe.each([
  { title: 'a single server', count: 1, libraries: [...PACKAGES, 'SET NX', ...IN_JAVA] },
  { title: 'a Cluster', count: 1, cluster: true, libraries: [...PACKAGES, 'SET NX'] },
  { title: 'three Redlock nodes', count: 3, libraries: PACKAGES },
])('getSimpleLock on $title', ({ count, cluster, libraries }) => {
  let servers: RedisServer[];
  let ours: Peer[];
  let node: Peer;
  let java: Peer | undefined;
  const nodePeer = (adapter: string) =>
    Peer.node({ adapter, cluster, urls: servers.slice(0, count).map(({ url }) => url) });
  const theirs = (library: string, key: string) =>
    (IN_JAVA.includes(library) ? java! : node).lock(library, key);

  /** Runs `check` at once for each adapter against each library, on keys of their own. */
  function againstAll(check: (peer: Peer, library: string, key: string) => Promise<unknown>) {
    return Promise.all(ours.flatMap((peer) => libraries.map((library) => check(peer, library, freshKey()))));
  }

  beforeAll(async () => {
    servers = cluster
      ? (await startCluster()).servers
      : await Promise.all(Array.from({ length: count }, () => startRedis()));
    ours = ADAPTERS.map(nodePeer);
    node = nodePeer('ioredis');
    if (libraries.includes('jedis')) java = Peer.java(VERSIONS[0], servers[0].url);
    await Promise.all([...ours, node, java].map((peer) => peer?.ready()));
  });
  afterAll(async () => {
    await Promise.all([...ours, node, java].map((peer) => peer?.kill()));
    await Promise.all(servers.map((server) => server.stop()));
  });

  describe.each(libraries)('and %s', (library) => {
    test.each(ADAPTERS)('exclude each other, on %s', (adapter) => {
      const key = freshKey();
      return expectExclusion(ours[ADAPTERS.indexOf(adapter)].lock('simple', key), theirs(library, key));
    });

    test('lose no update', async () => {
      const key = freshKey();
      await expectNoLostUpdate(
        [...ours.map((peer) => peer.lock('simple', key)), theirs(library, key)],
        15,
        20,
      );
    });
  });

  test('its watchdog holds the others off', () =>
    againstAll(async (peer, library, key) => {
      await peer.lock('simple', key).lock();
      await expectKeptFrom(peer.lock('simple', key), theirs(library, key));
    }));

  test("redis-semaphore's renewal holds it off", async () => {
    const key = freshKey();
    await theirs('redis-semaphore', key).lock();
    await expectKeptFrom(theirs('redis-semaphore', key), ours[0].lock('simple', key));
  });

  test("a late unlock leaves the next holder's lock alone", () =>
    againstAll(async (peer, library, key) => {
      const [late, next] = [peer.lock('simple', key), theirs(library, key)];
      await late.lock(1000);
      await next.lock(FOREVER_MS);
      await expect(late.unlock()).rejects.toThrow('LockLostError');
      expect(await late.tryLock()).toBe(false);
      await next.unlock();
    }));

  test.each([1, 16])('a process that is busy with %i tasks lets pollers in', (tasks) =>
    againstAll(async (peer, library, key) => {
      const waits = await expectTurnsBeside(peer.lock('simple', key), tasks, theirs(library, key));
      record(`${library} waits beside a busy process`, ...waits);
    }),
  );

  // Last, because it ends the peers.
  test('a killed holder on either side is recovered from', async () => {
    const keys = libraries.map(freshKey);
    const [victim, survivor] = ours;
    await Promise.all(keys.map((key) => victim.lock('simple', key).lock()));
    for (const [index, key] of keys.entries())
      expect(await theirs(libraries[index], key).tryLock()).toBe(false);
    await victim.kill();
    await Promise.all(keys.map((key, index) => theirs(libraries[index], key).lock(3000)));
    await Promise.all([node.kill(), java?.kill()]);
    await Promise.all(keys.map((key) => survivor.lock('simple', key).lock()));
  });
});
