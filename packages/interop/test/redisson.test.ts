import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { type RedisServer, startCluster, startRedis, waitFor } from '@redlatch/testing';
import { expectExclusion, expectKeptFrom, expectNoLostUpdate, expectTurnsBeside } from './support/checks.js';
import { ADAPTERS } from './support/connect.cjs';
import { figures } from './support/figures.js';
import { FOREVER_MS, Peer, type RemoteLock } from './support/peer.js';
import VERSIONS from './support/redisson-versions.json';

const record = figures();
const NAMES = {
  plain: () => `order:${randomUUID()}`,
  braced: () => `café {${randomUUID()}}:订单`,
};

describe.each([
  ['a single server', 'single'],
  ['a Cluster with sharded subscriptions', 'ON'],
  ['a Cluster without sharded subscriptions', 'OFF'],
])('on %s', (_title, mode) => {
  const cluster = mode !== 'single';
  let servers: RedisServer[];
  const nodePeer = (adapter: string) => Peer.node({ adapter, urls: [servers[0].url], cluster });

  beforeAll(async () => {
    servers = cluster ? (await startCluster()).servers : [await startRedis()];
  });
  afterAll(() => Promise.all(servers.map((server) => server.stop())));

  async function listeners(name: string, command: string): Promise<number> {
    const channel = `redisson_lock__channel:${name.includes('{') ? name : `{${name}}`}`;
    const counts = await Promise.all(servers.map((server) => server.command('PUBSUB', command, channel)));
    return counts.reduce((sum: number, reply) => sum + (reply as [string, number])[1], 0);
  }

  describe.each(VERSIONS)('Redisson %s', (version) => {
    let java: Peer;
    let nodes: Peer[];

    beforeAll(async () => {
      java = Peer.java(version, servers[0].url, mode);
      nodes = ADAPTERS.map(nodePeer);
      await Promise.all(nodes.map((node) => node.ready()));
      expect(await java.ready()).toBe(version);
    });
    afterAll(() => Promise.all([java, ...nodes].map((peer) => peer.kill())));

    /** Each Node peer with a fresh name of each shape. */
    const pairings = () =>
      nodes.flatMap((node) => Object.values(NAMES).map((fresh) => ({ node, name: fresh() })));

    describe.each(ADAPTERS.flatMap((adapter) => Object.keys(NAMES).map((shape) => [adapter, shape])))(
      'and %s, with a %s name',
      (adapter, shape) => {
        let name: string;
        let node: Peer;
        let inJava: RemoteLock;
        let inNode: RemoteLock;

        beforeEach(() => {
          name = NAMES[shape]();
          node = nodes[ADAPTERS.indexOf(adapter)];
          [inJava, inNode] = [java, node].map((peer) => peer.lock('redisson', name));
        });

        /** Java's only timer is set for the end of the lease, ten minutes away. */
        async function wakeJava(release: () => Promise<unknown>): Promise<number> {
          const entered = inJava.lock(FOREVER_MS);
          await waitFor(() => inJava.isAsleep());
          expect(await listeners(name, mode === 'ON' ? 'SHARDNUMSUB' : 'NUMSUB')).toBe(1);
          const start = performance.now();
          const [ms] = await Promise.all([entered.then(() => performance.now() - start), release()]);
          await inJava.unlock();
          await nobodyListens();
          return ms;
        }

        /** Node also polls, so its timers are stopped. Resolves to Infinity if it sleeps on for `patienceMs`. */
        async function wakeNode(release: () => Promise<unknown>, patienceMs = 20_000): Promise<number> {
          const entered = inNode.lock(FOREVER_MS);
          await waitFor(() => listeners(name, 'NUMSUB'));
          if (cluster) await waitFor(() => listeners(name, 'SHARDNUMSUB'));
          const ms = await node.withoutTimers(async () => {
            // The attempt that follows the subscription has to be over, or it could be the one that wins.
            await sleep(50);
            for (let trips = 0; trips < 3; trips++) await inNode.isLocked();
            const start = performance.now();
            const woken = entered.then(() => performance.now() - start);
            await release();
            return Promise.race([woken, sleep(patienceMs, Infinity, { ref: false })]);
          });
          await entered;
          await inNode.unlock();
          await nobodyListens();
          return ms;
        }

        const nobodyListens = () =>
          waitFor(
            async () => (await listeners(name, 'NUMSUB')) + (await listeners(name, 'SHARDNUMSUB')) === 0,
          );

        test('each side excludes the other', () => expectExclusion(inJava, inNode));

        test('each side sees the lock and the lease of the other', async () => {
          for (const [holder, viewer] of [
            [inJava, inNode],
            [inNode, inJava],
          ]) {
            await holder.lock(FOREVER_MS);
            expect(await viewer.isLocked()).toBe(true);
            expect(Math.ceil((await viewer.remainTimeToLive()) / 60_000)).toBe(FOREVER_MS / 60_000);
            await holder.unlock();
            expect([await viewer.isLocked(), await viewer.remainTimeToLive()]).toEqual([false, -2]);
          }
        });

        test('an unlock in Node wakes Java', async () => {
          for (let round = 0; round < 3; round++) {
            await inNode.lock(FOREVER_MS);
            record('Node wakes Java', await wakeJava(() => inNode.unlock()));
          }
        });

        test('an unlock in Java wakes Node', async () => {
          for (let round = 0; round < 3; round++) {
            await inJava.lock(FOREVER_MS);
            const ms = await wakeNode(() => inJava.unlock());
            expect(ms).not.toBe(Infinity);
            record('Java wakes Node', ms);
          }
        });

        test('Node forces a Java holder out, and wakes a Java waiter by force', async () => {
          await inJava.lock();
          await inJava.lock();
          expect([await inNode.forceUnlock(), await inNode.forceUnlock()]).toEqual([true, false]);
          await inNode.lock(FOREVER_MS);
          await expect(inJava.unlock()).rejects.toThrow('IllegalMonitorStateException');
          await wakeJava(async () => expect(await inNode.forceUnlock()).toBe(true));
        });

        test('Java forces a Node holder out, and wakes a Node waiter by force', async () => {
          await inNode.lock();
          expect([await inJava.forceUnlock(), await inJava.forceUnlock()]).toEqual([true, false]);
          await inJava.lock(FOREVER_MS);
          await expect(inNode.unlock()).rejects.toThrow('LockLostError');
          expect(await wakeNode(async () => expect(await inJava.forceUnlock()).toBe(true))).not.toBe(
            Infinity,
          );
        });

        if (!cluster && adapter === ADAPTERS[0] && shape === 'plain') {
          test('with its timers stopped, nothing but the message wakes Node', async () => {
            await inJava.lock(FOREVER_MS);
            expect(await wakeNode(() => servers[0].command('DEL', name), 1500)).toBe(Infinity);
          });
        }
      },
    );

    test.each(Object.keys(NAMES))(
      'Java and Node lose no update and share one token sequence, with a %s name',
      async (shape) => {
        const name = NAMES[shape]();
        const turns = await expectNoLostUpdate(
          [java, ...nodes].map((peer) => peer.lock('fenced', name)),
          25,
          5,
        );
        expect(turns.map(([, token]) => token)).toEqual(turns.map(([value]) => value));
      },
    );

    test('Java and Node lose no update under the lock without tokens', async () => {
      const name = NAMES.plain();
      await expectNoLostUpdate(
        [java, ...nodes].map((peer) => peer.lock('redisson', name)),
        25,
        5,
      );
    });

    test("each side's watchdog holds the other off", async () => {
      const duels = [
        ...pairings().map(({ node, name }) => [node, java].map((peer) => peer.lock('redisson', name))),
        ...pairings().map(({ node, name }) => [java, node].map((peer) => peer.lock('redisson', name))),
      ];
      await Promise.all(
        duels.map(([holder, rival]) => holder.lock().then(() => expectKeptFrom(holder, rival))),
      );
    });

    test.each([1, 16])('a Node process that is busy with %i tasks lets Java in', async (tasks) => {
      for (const node of nodes) {
        const name = NAMES.plain();
        const waits = await expectTurnsBeside(
          node.lock('redisson', name),
          tasks,
          java.lock('redisson', name),
        );
        record(`Java waits beside ${tasks} busy Node tasks`, ...waits);
      }
    });

    // Last, because it ends the peers.
    test('a killed holder on either side is recovered from', async () => {
      async function outlive(holder: Peer, waiter: Peer, name: string) {
        await holder.lock('redisson', name).lock();
        expect(await waiter.lock('redisson', name).tryLock()).toBe(false);
        return { entered: waiter.lock('redisson', name).lock(FOREVER_MS), name, waiter };
      }
      async function kill(victims: Peer[], waiting: ReturnType<typeof outlive>[]) {
        const waiters = await Promise.all(waiting);
        await Promise.all(victims.map((victim) => victim.kill()));
        for (const { entered, waiter, name } of waiters) {
          await entered;
          await waiter.lock('redisson', name).unlock();
        }
      }
      await kill(
        nodes,
        pairings().map(({ node, name }) => outlive(node, java, name)),
      );
      nodes = ADAPTERS.map(nodePeer);
      await kill(
        [java],
        pairings().map(({ node, name }) => outlive(java, node, name)),
      );
    });
  });
});
