// Readers share a cache of two keys. On a miss one caller refills it, and nobody sees it half written.
//   for replica in 1 2 3; do node examples/cache-refill.mjs & done; wait
import { setTimeout as sleep } from 'node:timers/promises';
import { close, locks, redis } from './connect.mjs';

const lock = locks.getReadWriteLock('prices');

async function cached() {
  const [net, tax] = await redis.mget('example:price:net', 'example:price:tax');
  return net === null ? undefined : Number(net) + Number(tax);
}

async function refill() {
  console.log('refilling');
  await redis.set('example:price:net', 100, 'EX', 60);
  await sleep(200); // A slow query.
  await redis.set('example:price:tax', 20, 'EX', 60);
  return cached();
}

async function price() {
  // A read lock cannot be upgraded: release it, take the write lock, and look again.
  return (
    (await lock.readLock().withLock(cached)) ??
    lock.writeLock().withLock(async () => (await cached()) ?? refill())
  );
}

console.log('prices:', ...(await Promise.all(Array.from({ length: 5 }, price))));
await close();
