import { join } from 'node:path';
import { startRedis, waitFor, type RedisServer } from '@redlatch/testing';
import { startNode, stopProcesses } from '../../packages/cli/test/processes';

afterEach(stopProcesses);
afterAll(stopProcesses);

/** Declares a test that starts examples on a server of its own. Those that wait for a lease to end are `concurrent`. */
function exampleTest(
  title: string,
  body: (start: (name: string) => ReturnType<typeof startNode>, server: RedisServer) => Promise<void>,
  { concurrent = false } = {},
) {
  (concurrent ? test.concurrent : test)(title, async () => {
    await using server = await startRedis();
    await body(
      (name) => startNode([join(__dirname, '..', `${name}.mjs`)], { REDIS_URL: server.url, PORT: '0' }),
      server,
    );
  });
}

exampleTest('order-service charges each order once across two replicas', async (start, server) => {
  const replicas = [start('order-service'), start('order-service')];
  const urls = await Promise.all(replicas.map(async (replica) => (await replica.prints(/http:\S+/))[0]));
  const statuses = await Promise.all(
    Array.from({ length: 24 }, async (_, i) => {
      const response = await fetch(`${urls[i % 2]}/orders/${i % 3}/pay`, { method: 'POST' });
      await response.text();
      return response.status;
    }),
  );
  expect(statuses.sort()).toEqual([...Array(3).fill(200), ...Array(21).fill(409)]);
  const charges = await server.command('MGET', ...[0, 1, 2].map((id) => `example:charges:${id}`));
  expect(charges).toEqual(['1', '1', '1']);
});

exampleTest('cron-once runs on one replica, also when another starts late', async (start, server) => {
  const results = await Promise.all([1, 2, 3].map(() => start('cron-once').done));
  results.push(await start('cron-once').done);
  expect(results.map(({ code }) => code)).toEqual([0, 0, 0, 0]);
  expect(results.filter(({ stdout }) => stdout.includes('skipped'))).toHaveLength(3);
  expect(await server.command('GET', 'example:reports-sent')).toBe('1');
});

exampleTest(
  'leader-election replaces a leader that is paused, killed or ended',
  async (start, server) => {
    const first = start('leader-election');
    const [, firstTerm] = await first.prints(/term (\d+)/);
    const second = start('leader-election');
    await second.prints(/standing by/);
    expect(second.output.stdout).not.toContain('leading');

    first.child.kill('SIGSTOP');
    const [, secondTerm] = await second.prints(/term (\d+)/);
    expect(Number(secondTerm)).toBeGreaterThan(Number(firstTerm));
    first.child.kill('SIGCONT');
    await first.prints(/deposed\nstanding by/);

    second.child.kill('SIGKILL');
    await first.prints(/deposed[^]*leading/);
    await waitFor(async () => (await server.command('GET', 'example:leader')) === String(first.child.pid));

    first.child.kill('SIGTERM');
    expect(await first.done).toMatchObject({ code: 0, stderr: '' });
    expect(await server.command('KEYS', '*:leader')).toEqual(['example:leader']);
  },
  { concurrent: true },
);

exampleTest('cache-refill refills once and never shows half a price', async (start) => {
  const results = await Promise.all([1, 2, 3].map(() => start('cache-refill').done));
  expect(results.filter(({ stdout }) => stdout.includes('refilling'))).toHaveLength(1);
  for (const { code, stdout } of results) {
    expect(stdout).toMatch(/^(refilling\n)?prices: 120 120 120 120 120\n$/);
    expect(code).toBe(0);
  }
});

exampleTest(
  'fenced-write rejects the paused holder',
  async (start, server) => {
    const { code, stdout } = await start('fenced-write').done;
    expect(stdout.trim().split('\n')).toEqual([
      'next holder: write accepted',
      'paused holder: write rejected',
      'paused holder: told that the lock was lost',
    ]);
    expect(code).toBe(0);
    expect(await server.command('HGET', 'example:document', 'body')).toBe('next holder');
  },
  { concurrent: true },
);
