import { fork, type ChildProcess } from 'node:child_process';
import { join } from 'node:path';
import type { Redis } from 'ioredis';
import { BUYERS_PER_SHOP, SHOPS, STOCK, TRIES_PER_BUYER, type Sale } from './plan.js';

export interface Outcome {
  readonly sold: number;
  readonly left: number;
  readonly killed: number;
  /** Throughput and waits count the shops that lived to report. */
  readonly triesPerSecond: number;
  readonly waitsMs: number[];
}

/** Stocks the shelf, opens every shop at the same moment, counts the orders, and removes the sale's keys. */
export async function runSale(redis: Redis, sale: Sale, signal: AbortSignal): Promise<Outcome> {
  const shops = Array.from({ length: SHOPS }, () => fork(join(__dirname, 'shop.js'), { signal }));
  const ended = shops.map((shop) => new Promise((resolve) => shop.on('close', resolve)));
  try {
    await Promise.all(shops.map((shop) => ask(shop, sale)));
    await redis.mset(`${sale.prefix}:stock`, STOCK, `${sale.prefix}:orders`, 0);

    const openedAt = performance.now();
    const answers = await Promise.all(shops.map((shop) => ask<number[]>(shop, 'open')));
    const seconds = (performance.now() - openedAt) / 1000;
    const reports = answers.filter((answer) => answer !== 'killed');
    return {
      sold: Number(await redis.get(`${sale.prefix}:orders`)),
      left: Number(await redis.get(`${sale.prefix}:stock`)),
      killed: SHOPS - reports.length,
      triesPerSecond: (reports.length * BUYERS_PER_SHOP * TRIES_PER_BUYER) / seconds,
      waitsMs: reports.flat().sort((a, b) => a - b),
    };
  } finally {
    for (const shop of shops) shop.kill();
    await Promise.all(ended);
    for await (const keys of redis.scanStream({ match: `${sale.prefix}:*`, count: 1000 })) {
      if (keys.length > 0) await redis.del(keys);
    }
  }
}

function ask<T>(shop: ChildProcess, message: Sale | 'open'): Promise<T | 'killed'> {
  return new Promise((resolve, reject) => {
    shop.once('message', resolve).on('error', reject);
    shop.once('exit', (code, signal) => {
      if (signal === 'SIGKILL') resolve('killed');
      else reject(new Error(`A shop process ended with ${signal ?? `code ${code}`}.`));
    });
    shop.send(message);
  });
}
