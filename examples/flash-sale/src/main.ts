import { randomUUID } from 'node:crypto';
import { startRedis } from '@redlatch/testing';
import { Redis } from 'ioredis';
import { BUYERS_PER_SHOP, SHOPS, STOCK, TRIES_PER_BUYER, WATCHDOG_MS, type Mode } from './plan.js';
import { runSale, type Outcome } from './sale.js';

const TITLES: Record<Mode, string> = {
  unlocked: 'Without a lock',
  locked: 'With a lock',
  killed: `With a lock whose holder is killed halfway (lease ${WATCHDOG_MS / 1000} s)`,
};

function verdict({ sold, left }: Outcome): string {
  if (sold > STOCK) return `OVERSOLD by ${sold - STOCK}`;
  return sold === STOCK && left === 0 ? 'exact' : 'MISCOUNTED';
}

function describe(outcome: Outcome): string[] {
  const { sold, left, killed, triesPerSecond, waitsMs } = outcome;
  const wait = (quantile: number) => `${waitsMs[Math.ceil(quantile * waitsMs.length) - 1]?.toFixed(0)} ms`;
  const waits = waitsMs.length > 0 ? `; wait p50 ${wait(0.5)}, p99 ${wait(0.99)}, longest ${wait(1)}` : '';
  return [
    `sold ${sold} of ${STOCK}, stock reads ${left}: ${verdict(outcome)}`,
    `${Math.round(triesPerSecond)} tries a second${waits}`,
    ...(killed > 0
      ? [`${killed} of ${SHOPS} processes killed; the others went on when its lease ran out`]
      : []),
  ];
}

async function connect(url: string): Promise<Redis> {
  const redis = new Redis(url, { lazyConnect: true, retryStrategy: null, commandTimeout: 10_000 });
  await new Promise((resolve, reject) => {
    // The event carries the cause; the rejection only says that the connection is closed.
    redis.on('error', reject).connect().then(resolve, reject);
  }).catch((error: NodeJS.ErrnoException) => {
    redis.disconnect();
    throw new Error(
      `Cannot use the Redis at ${redis.options.host}:${redis.options.port}: ${error.message || error.code}`,
    );
  });
  return redis;
}

async function sellThreeTimes(url: string): Promise<void> {
  const interrupted = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => interrupted.abort());
  const redis = await connect(url);
  const run = randomUUID();
  console.log(
    `Flash sale: ${STOCK} in stock. ${SHOPS * BUYERS_PER_SHOP} buyers in ${SHOPS} processes each try ` +
      `${TRIES_PER_BUYER} times to read the stock and write it back less one.`,
  );
  try {
    for (const mode of ['unlocked', 'locked', 'killed'] as const) {
      console.log(`\n${TITLES[mode]}`);
      const outcome = await runSale(
        redis,
        { url, mode, prefix: `flash-sale:${run}:${mode}` },
        interrupted.signal,
      );
      for (const line of describe(outcome)) console.log(`  ${line}`);
      if (mode !== 'unlocked' && verdict(outcome) !== 'exact') process.exitCode = 1;
    }
  } finally {
    redis.disconnect();
  }
}

async function main(): Promise<void> {
  if (process.env.REDIS_URL) return sellThreeTimes(process.env.REDIS_URL);
  console.log(
    'Starting a throwaway Redis, which is fetched first if none is installed. Set REDIS_URL to use your own.',
  );
  await using server = await startRedis({ args: ['--appendonly', 'no'] });
  await sellThreeTimes(server.url);
}

main().catch((error: Error) => {
  console.error(error.message);
  if (error.cause instanceof Error) console.error(error.cause.message);
  process.exitCode = 1;
});
