import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { startRedis, waitFor } from '@redlatch/testing';
import { GC_FLAGS } from '../../../packages/core/test/support/gc-flags.js';

// A sale is some 20,000 round trips in a row, and on a busy machine each waits for a core.
jest.setTimeout(300_000);

function startSale(redisUrl = '') {
  let child;
  const finished = new Promise<{ code: number; stdout: string; stderr: string }>((resolve) => {
    const env = { ...process.env, REDIS_URL: redisUrl };
    child = execFile(
      process.execPath,
      [...GC_FLAGS, join(__dirname, '../dist/main.js')],
      { env },
      (_, stdout, stderr) => resolve({ code: child.exitCode, stdout, stderr }),
    );
  });
  return { child, finished };
}

async function ordersKeyOf(server, round: string): Promise<string> {
  let key;
  await waitFor(async () => ([key] = await server.command('KEYS', `flash-sale:*:${round}:orders`)).length, {
    timeoutMs: 280_000,
    intervalMs: 100,
  });
  return key;
}

test('oversells without a lock, and sells exactly the stock with one, even if a holder is killed', async () => {
  const { code, stdout, stderr } = await startSale().finished;
  const [, unlocked, locked, killed] = stdout.split('\n\n');
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(unlocked).toMatch(/OVERSOLD by \d+/);
  expect(locked).toMatch(/sold 3000 of 3000, stock reads 0: exact\n.*\d+ tries a second; wait p50 \d+ ms/);
  expect(killed).toMatch(/sold 3000 of 3000, stock reads 0: exact[^]*1 of 4 processes killed/);
});

test('on REDIS_URL, exits with 1 if a locked sale oversells, and leaves only the keys that were there', async () => {
  await using server = await startRedis({ password: 'secret' });
  await server.command('MSET', 'stock', '5', 'flash-sale:stock', '6');
  const { finished } = startSale(server.url);
  await server.command('INCR', await ordersKeyOf(server, 'killed'));

  expect(await finished).toMatchObject({ code: 1, stdout: expect.stringContaining('OVERSOLD by 1\n') });
  expect(await server.command('MGET', 'stock', 'flash-sale:stock')).toEqual(['5', '6']);
  expect(await server.command('DBSIZE')).toBe(2);
});

test('removes its keys when interrupted', async () => {
  await using server = await startRedis();
  const { child, finished } = startSale(server.url);
  await ordersKeyOf(server, '*');
  child.kill('SIGINT');
  expect((await finished).code).toBe(1);
  expect(await server.command('KEYS', '*')).toEqual([]);
});

test('names the cause when it cannot use REDIS_URL, and keeps the password to itself', async () => {
  await using server = await startRedis({ password: 'right' });
  const { code, stdout, stderr } = await startSale(server.url.replace('right', 'hunter2')).finished;
  expect(code).toBe(1);
  expect(stderr).toMatch(`${server.port}: WRONGPASS`);
  expect(stdout + stderr).not.toContain('hunter2');
});
