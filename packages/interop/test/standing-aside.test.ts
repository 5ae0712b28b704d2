import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor } from '@redlatch/testing';
import { expectTurnsBeside } from './support/checks.js';
import { connect } from './support/connect.cjs';
import { figures } from './support/figures.js';
import { Peer } from './support/peer.js';
import VERSIONS from './support/redisson-versions.json';
import { useSite } from './support/site.js';

const record = figures();
const site = useSite(VERSIONS[0]);

describe.each([1, 16])('a process with %i tasks that loop on', (tasks) => {
  let node: Peer;
  beforeEach(() => {
    node = Peer.node({ adapter: 'ioredis', urls: [site.server.url] });
  });
  afterEach(() => node.kill());

  // A rival can also get in by luck. A pause shows for certain here, because only a timer would end it.
  test.each(['simple', 'redisson', 'owned'])(
    'the %s lock stands aside by itself, and comes back',
    async (library) => {
      const busy = node.lock(library, site.name);
      await busy.churn({ tasks, holdMs: 5 });
      const pausedAt = await node.withoutTimers(async () => {
        await waitFor(
          async () => {
            const before = await busy.turns();
            await sleep(300);
            return (await busy.turns()) === before && (await site.server.command('EXISTS', site.name)) === 0;
          },
          { message: 'the process to leave the lock free' },
        );
        return busy.turns();
      });
      await waitFor(async () => (await busy.turns()) > pausedAt);
    },
  );

  test.each(['redisson', 'owned'])(
    'the %s lock lets in a Java waiter that is 20 ms away',
    async (library) => {
      site.javaLink.delay(10);
      const waits = await expectTurnsBeside(
        node.lock(library, site.name),
        tasks,
        site.java.lock('redisson', site.name),
      );
      record(`Java, 20 ms away, waits beside ${tasks} busy Node tasks (${library})`, ...waits);
    },
  );
});

describe('a client that is alone with a simple lock', () => {
  async function open() {
    const { locks, close } = await connect({ adapter: 'ioredis', urls: [site.server.url] });
    return { locks, [Symbol.asyncDispose]: close };
  }

  test.concurrent('is never held back if it leaves the lock free often enough', async () => {
    await using client = await open();
    const contended = jest.fn();
    // Its longest streak is ten times retryMs, which these holds pass in all, and no stall within one does.
    const lock = client.locks.on('contended', contended).getSimpleLock('often free', { retryMs: 500 });
    for (let round = 0; round < 60; round++) {
      await lock.withLock(() => sleep(100));
      await sleep(30);
    }
    expect(contended).not.toHaveBeenCalled();
  });

  test.concurrent('gets it within a wait that is shorter than the pause', async () => {
    await using client = await open();
    // The pause is 2.7 s, so that even a shorter wait outlasts a stall.
    const lock = client.locks.getSimpleLock('short wait', { retryMs: 1800 });
    await lock.withLock(() => sleep(18_100));
    expect(await lock.tryLock({ waitMs: 2500 })).not.toBeNull();
  });
});
