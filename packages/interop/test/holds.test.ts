import { startCluster, waitFor } from '@redlatch/testing';
import { LockConflictError, LockLostError, LockNotHeldError, LockTimeoutError } from 'redlatch';
import { ADAPTERS, connect } from './support/connect.cjs';
import { FOREVER_MS } from './support/peer.js';
import VERSIONS from './support/redisson-versions.json';
import { useSite } from './support/site.js';

describe.each(VERSIONS)('beside Redisson %s', (version) => {
  const site = useSite(version);
  const inJava = (library = 'redisson') => site.java.lock(library, site.name);

  describe.each(ADAPTERS)('on %s', (adapter) => {
    beforeEach(() => site.open(adapter));

    const KINDS = [
      { library: 'redisson', get: () => site.locks.getRedissonLock(site.name) },
      { library: 'jedis', get: () => site.locks.getSimpleLock(site.name) },
    ];

    describe.each(KINDS)('sharing a lock with $library', ({ library, get }) => {
      /** Loads the script, so that the reply that is dropped is not NOSCRIPT. */
      beforeEach(() => get().isLocked());

      test('Java stays out until the last of the nested holds has ended', async () => {
        await site.locks.asOwner(async () => {
          await get().lock();
          await get().withLock(() => get().withLock(async () => expect(await get().getHoldCount()).toBe(3)));
          expect(await inJava(library).tryLock()).toBe(false);
          await get().unlock();
        });
        expect(await inJava(library).tryLock()).toBe(true);
      });

      test("Java's hold cannot be unlocked, and a timeout names its owner", async () => {
        await inJava(library).lock(FOREVER_MS);
        await expect(get().unlock()).rejects.toThrow(LockNotHeldError);
        const [{ owner }] = (await get().inspect()).holders;
        const waiting = get().lock({ waitMs: 3000 });
        await expect(waiting).rejects.toThrow(LockTimeoutError);
        await expect(waiting).rejects.toThrow(owner);
        await inJava(library).unlock();
      });

      test('a holder that is cut off is told before Java gets in', async () => {
        const hold = await get().lock();
        site.link.swallow();
        await inJava(library).lock(FOREVER_MS);
        expect([hold.remainingMs, hold.signal.reason]).toEqual([0, expect.any(LockLostError)]);
        site.link.heal();
        await site.locks.close();
        await inJava(library).unlock();
      });

      test('minHoldMs keeps Java out after the unlock', async () => {
        await get().withLock(() => undefined, { minHoldMs: FOREVER_MS });
        expect(await inJava(library).tryLock()).toBe(false);
        expect(await get().forceUnlock()).toBe(true);
        expect(await inJava(library).tryLock()).toBe(true);
      });

      test('a resent acquire takes one hold', async () => {
        const [hold] = await Promise.all([get().lock(), site.link.dropNextReply('.acquire')]);
        expect(await inJava(library).tryLock()).toBe(false);
        await hold.unlock();
        expect(await inJava(library).tryLock()).toBe(true);
      });

      test.each(['unlock', 'forceUnlock'])(
        'a resent %s spares the Java holder that came next',
        async (method) => {
          const forced = method === 'forceUnlock';
          const hold = forced ? void (await inJava(library).lock(FOREVER_MS)) : await get().lock();
          const dropped = site.link.dropNextReply('.release').then(() => site.link.swallow());
          const released = hold ? hold.unlock() : get().forceUnlock();
          await dropped;
          // Java takes it under the same id as before. A simple lock relies on each token being new.
          const next = forced && library === 'jedis' ? inJava('spring') : inJava(library);
          await next.lock(FOREVER_MS);
          site.link.heal();
          expect(await released).toBe(forced || undefined);
          await next.unlock();
        },
      );
    });

    test('a resent acquire draws one token, and re-entry in Node draws none', async () => {
      const lock = site.locks.getRedissonLock(site.name, { fenced: true, owner: 'job' });
      expect(await inJava('fenced').lock()).toBe(1);
      await inJava('fenced').unlock();
      await lock.isLocked();
      for (const count of [1, 2]) {
        const [hold] = await Promise.all([lock.lock(), site.link.dropNextReply('.acquire')]);
        expect(hold.fencingToken).toBe(2);
        expect(await site.server.command('HGET', site.name, 'job')).toBe(String(count));
      }
      await Promise.all([lock.unlock(), site.link.dropNextReply('.release')]);
      expect(await inJava('fenced').tryLock()).toBe(false);
      await lock.unlock();
      expect(await inJava('fenced').lock()).toBe(3);
    });

    test("a forced unlock in Java aborts the holder's signal, and its renewal spares the next holder", async () => {
      const hold = await site.locks.getRedissonLock(site.name).lock();
      await inJava().forceUnlock();
      await inJava().lock(FOREVER_MS);
      await waitFor(() => hold.signal.aborted);
      expect(hold.signal.reason).toBeInstanceOf(LockLostError);
      await site.locks.close();
      await inJava().unlock();
    });

    test('the same owner in another process unlocks a simple lock, but does not re-enter it', async () => {
      const other = await connect({ adapter, urls: [site.server.url] });
      const [here, there] = [site, other].map(({ locks }) =>
        locks.getSimpleLock(site.name, { owner: 'job' }),
      );
      await here.lock({ leaseMs: FOREVER_MS });
      expect(await there.tryLock()).toBeNull();
      await there.unlock();
      await other.close();
      expect(await inJava('jedis').tryLock()).toBe(true);
    });

    test("inspect() shows Java's owner and hold count", async () => {
      await inJava().lock();
      await inJava().lock();
      expect(await site.locks.getRedissonLock(site.name).inspect()).toMatchObject({
        kind: 'redisson',
        holders: [{ owner: expect.stringMatching(/^[\da-f-]{36}:\d+$/), holdCount: 2, host: undefined }],
      });
    });

    test("it excludes Redisson's fair lock, and refuses a name that its read-write lock holds", async () => {
      const lock = site.locks.getRedissonLock(site.name);
      await lock.withLock(async () => expect(await inJava('fair').tryLock()).toBe(false));
      await inJava('fair').lock();
      expect(await lock.tryLock()).toBeNull();
      await inJava('fair').unlock();
      await inJava('write').lock();
      await expect(lock.lock()).rejects.toThrow(LockConflictError);
      await inJava('write').unlock();
    });

    test('a Redisson lock and a simple lock on one key are a conflict', async () => {
      await inJava().lock();
      await expect(site.locks.getSimpleLock(site.name).lock()).rejects.toThrow(LockConflictError);
      await inJava().unlock();
      await inJava('jedis').lock();
      await expect(site.locks.getRedissonLock(site.name).lock()).rejects.toThrow(LockConflictError);
      await inJava('jedis').unlock();
    });
  });
});

test.each(ADAPTERS)(
  'on a Cluster, a name with a stray brace fails only its own fenced call (%s)',
  async (adapter) => {
    await using cluster = await startCluster();
    const { locks, close } = await connect({ adapter, urls: [cluster.servers[0].url], cluster: true });
    for (const name of ['a{b', 'a}b', 'a{}b']) {
      const [fenced, plain] = await Promise.allSettled([
        locks.getRedissonLock(name, { fenced: true }).tryLock(),
        locks.getRedissonLock(name).withLock(() => 'done'),
      ]);
      expect(fenced).toMatchObject({ reason: { message: expect.stringContaining('CROSSSLOT') } });
      expect(plain).toEqual({ status: 'fulfilled', value: 'done' });
    }
    await close();
  },
);
