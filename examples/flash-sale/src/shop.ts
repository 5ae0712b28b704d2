// One of the shop's processes. Its buyers share one lock object, as the requests of a web server would.
import { once } from 'node:events';
import { ioredisAdapter } from '@redlatch/ioredis';
import { Redis } from 'ioredis';
import { createLockClient } from 'redlatch';
import { BUYERS_PER_SHOP, STOCK, TRIES_PER_BUYER, WATCHDOG_MS, type Sale } from './plan.js';

async function serve({ url, prefix, mode }: Sale): Promise<void> {
  const redis = new Redis(url);
  const locks = createLockClient({ redis: ioredisAdapter(redis), prefix, watchdogMs: WATCHDOG_MS });
  const lock = locks.getLock('sneakers');
  const waitsMs: number[] = [];

  /** Read, modify, write: only right if nobody else does the same meanwhile. */
  async function buy(): Promise<void> {
    const stock = Number(await redis.get(`${prefix}:stock`));
    if (stock <= 0) return;
    if (mode === 'killed' && stock === STOCK / 2 && (await redis.setnx(`${prefix}:victim`, process.pid))) {
      process.kill(process.pid, 'SIGKILL');
    }
    await redis
      .multi()
      .set(`${prefix}:stock`, stock - 1)
      .incr(`${prefix}:orders`)
      .exec();
  }

  function buyUnderLock(): Promise<void> {
    const askedAt = performance.now();
    return lock.withLock(() => {
      waitsMs.push(performance.now() - askedAt);
      return buy();
    });
  }

  async function buyer(): Promise<void> {
    for (let tries = 0; tries < TRIES_PER_BUYER; tries++)
      await (mode === 'unlocked' ? buy() : buyUnderLock());
  }

  await redis.ping();
  process.send?.('ready');
  await once(process, 'message');
  await Promise.all(Array.from({ length: BUYERS_PER_SHOP }, buyer));
  await locks.close();
  process.send?.(waitsMs);
}

process.on('disconnect', () => process.exit());
process.once('message', (sale: Sale) => void serve(sale));
