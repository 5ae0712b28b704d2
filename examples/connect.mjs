// What every example starts with.
import { ioredisAdapter } from '@redlatch/ioredis';
import { Redis } from 'ioredis';
import { createLockClient } from 'redlatch';

if (!process.env.REDIS_URL) throw new Error('Set REDIS_URL, for example to redis://127.0.0.1:6379');

export const redis = new Redis(process.env.REDIS_URL);

// A lease of 4 s instead of the default 30 s, so that a takeover is quick to watch.
export const locks = createLockClient({ redis: ioredisAdapter(redis), watchdogMs: 4000 });

export async function close() {
  await locks.close();
  await redis.quit();
}
