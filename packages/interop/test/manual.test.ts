import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { compileFunction } from 'node:vm';
import { type RedisServer, startRedis, waitFor } from '@redlatch/testing';
import { Mutex } from 'redis-semaphore';
import { connect } from './support/connect.cjs';

let server: RedisServer;
const closers: (() => Promise<void>)[] = [];

beforeAll(async () => {
  server = await startRedis();
});
afterEach(async () => {
  await Promise.all(closers.splice(0).map((close) => close()));
  await server.command('FLUSHALL');
});
afterAll(() => server.stop());

function samplesOf(page: string): string[] {
  const text = readFileSync(join(__dirname, '../../../docs', page), 'utf8');
  return [...text.matchAll(/```ts\n(.*?)```/gs)].map(([, code]) => code);
}

/** Runs a sample on a client of its own, and resolves to what it printed. */
async function run(code: string, work = async () => {}): Promise<string[]> {
  const { locks, clients, close } = await connect({ adapter: 'ioredis', urls: [server.url] });
  closers.push(close);
  const printed: string[] = [];
  const console = { log: (value: unknown) => printed.push(String(value)) };
  const scope = { locks, redis: clients[0], Mutex, console, work, save: work, order: {} };
  await compileFunction(`return (async () => {${code}})()`, Object.keys(scope))(...Object.values(scope));
  return printed;
}

test.each(['locks/redisson-lock.md', 'locks/simple-lock.md', 'coming-from-redisson.md'])(
  'the samples in %s print what their comments say',
  async (page) => {
    const samples = samplesOf(page);
    expect(samples).not.toEqual([]);
    for (const code of samples) {
      expect(await run(code)).toEqual(
        [...code.matchAll(/console\.log.*; \/\/ (.*)/g)].map(([, line]) => line),
      );
    }
  },
);

test.each([1, 2, 3])('step %i of the migration excludes the step before it', async (step) => {
  const old =
    "const mutex = new Mutex(redis, 'order:1'); await mutex.acquire(); await work(); await mutex.release();";
  const [before, after] = [old, ...samplesOf('coming-from-redlock.md')].slice(step - 1);
  const log: string[] = [];
  const work = (who: string) => async () => {
    log.push(`${who} enters`);
    await sleep(500);
    log.push(`${who} leaves`);
  };
  const first = run(before, work('old'));
  await waitFor(() => log.length);
  await Promise.all([first, run(after, work('new'))]);
  expect(log).toEqual(['old enters', 'old leaves', 'new enters', 'new leaves']);
});
