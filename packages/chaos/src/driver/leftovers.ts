import { setTimeout as sleep } from 'node:timers/promises';
import type { RedisServer } from '@redlatch/testing';
import { now } from '../history.js';
import type { Entry } from '../history.js';

type Leftover = Extract<Entry, { type: 'leftover' }>;

/** A killed worker's lease, its place in a queue and its latch all end sooner than this. */
const GRACE_MS = 5000;
const RECEIPT_MS = 10_000;
const OPENED_LATCH_MS = 60_000;

const LIST_KEYS = `
local found = {}
for _, key in ipairs(redis.call('KEYS', '*')) do
  found[#found + 1] = { key, redis.call('PTTL', key), redis.pcall('HGET', key, 'latch') == '0' and 1 or 0 }
end
return found`;

function isMeantToStay(key: string, ttlMs: number, openedLatch: boolean): boolean {
  if (/^redlatch:ledger(:\{[^}]+\})?$|^redisson_lock_token:/.test(key)) return true;
  if (key.startsWith('redlatch:receipt:')) return ttlMs !== -1 && ttlMs <= RECEIPT_MS;
  return openedLatch && ttlMs !== -1 && ttlMs <= OPENED_LATCH_MS;
}

async function leftoversOn(server: RedisServer): Promise<Leftover[]> {
  const keys = (await server.command('EVAL', LIST_KEYS, '0')) as [string, number, number][];
  return keys
    .filter(([key, ttlMs, opened]) => !isMeantToStay(key, ttlMs, opened === 1))
    .map(([key, ttlMs]) => ({ type: 'leftover', key, ttlMs, server: `port ${server.port}` }));
}

/** To be called once every worker has ended. */
export async function findLeftovers(primaries: RedisServer[]): Promise<Leftover[]> {
  const deadline = now() + GRACE_MS;
  for (;;) {
    const expired = now() > deadline;
    const found = (await Promise.all(primaries.map(leftoversOn))).flat();
    if (found.length === 0 || expired) return found;
    await sleep(200);
  }
}
