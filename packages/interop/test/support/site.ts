import { randomUUID } from 'node:crypto';
import { type FaultProxy, type RedisServer, startProxy, startRedis } from '@redlatch/testing';
import type { LockClient } from 'redlatch';
import { connect } from './connect.cjs';
import { FOREVER_MS, Peer, WATCHDOG_MS } from './peer.js';

export interface Site {
  server: RedisServer;
  java: Peer;
  /** Between Java and the server. */
  javaLink: FaultProxy;
  /** A lock client in the test's own process, new for each test. */
  locks: LockClient;
  /** Between that client and the server. */
  link: FaultProxy;
  /** A lock name, new for each test. */
  name: string;
}

/** Sets up a server and a Java peer for the enclosing `describe`. */
export function useSite(version: string): Site & { open(adapter: string): Promise<void> } {
  let close: (() => Promise<void>) | undefined;
  const site = {
    async open(adapter: string) {
      ({ locks: site.locks, close } = await connect({
        adapter,
        urls: [site.link.url],
        watchdogMs: WATCHDOG_MS,
      }));
    },
  } as ReturnType<typeof useSite>;

  beforeAll(async () => {
    site.server = await startRedis();
    [site.link, site.javaLink] = await Promise.all([startProxy(site.server), startProxy(site.server)]);
    site.java = Peer.java(version, site.javaLink.url);
    // A library's first use takes Java seconds on a busy machine, longer than a call in Node waits for Redis.
    for (const library of ['redisson', 'jedis', 'spring']) {
      const lock = site.java.lock(library, 'warm-up');
      await lock.lock(FOREVER_MS);
      await lock.unlock();
    }
  });
  beforeEach(() => {
    site.name = `order:${randomUUID()}`;
  });
  afterEach(async () => {
    site.link.heal();
    site.javaLink.heal();
    await close?.();
    close = undefined;
  });
  afterAll(async () => {
    await site.java.kill();
    await Promise.all([site.link.stop(), site.javaLink.stop(), site.server.stop()]);
  });
  return site;
}
