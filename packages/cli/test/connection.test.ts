import { once } from 'node:events';
import { cpSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { createServer } from 'node:tls';
import { startCluster, startRedis, startSentinel } from '@redlatch/testing';
import { Mutex } from 'async-mutex';
import { inProcess } from './in-process';
import { redlatch, startNode, stopProcesses } from './processes';

// The tests take turns, so each may last as long as the file.
jest.setTimeout(300_000);

const ROOT = join(__dirname, '../../..');
const cleanups: (() => unknown)[] = [];
async function keep<T extends { stop(): unknown }>(starting: Promise<T>) {
  const started = await starting;
  cleanups.push(() => started.stop());
  return started;
}
function temporaryDirectory() {
  const directory = mkdtempSync(join(tmpdir(), 'redlatch-cli-'));
  cleanups.push(() => rmSync(directory, { recursive: true }));
  return directory;
}
afterAll(async () => {
  await stopProcesses();
  await Promise.all(cleanups.splice(0).map((cleanup) => cleanup()));
});

/** The tests wait for their servers side by side, but a dozen processes that start at once would starve those. */
const oneProcess = new Mutex();

const urls = (servers: { url: string }[]) => servers.flatMap(({ url }) => ['--url', url]);

for (const client of ['ioredis', 'node-redis']) {
  /** Only `run` needs a process, and Node reads its list of certificates once. */
  function cli(args: string[], env = {}) {
    const words = ['--client', client, ...args];
    return args.includes('run') || 'NODE_EXTRA_CA_CERTS' in env
      ? oneProcess.runExclusive(() => redlatch(words, env).done)
      : inProcess(words, env);
  }

  /** Takes a lock that stays, finds it, and resolves to the servers that doctor examined. */
  async function exercise(options: string[], env = {}) {
    const run = await cli([...options, 'run', 'job', '--min-hold', '1m', '--', 'echo', 'ran'], env);
    expect(run).toEqual({ code: 0, stdout: 'ran\n', stderr: '' });
    expect(JSON.parse((await cli([...options, 'ls', '--json'], env)).stdout)).toMatchObject([
      { name: 'job' },
    ]);
    const findings = JSON.parse((await cli([...options, 'doctor', '--json'], env)).stdout);
    expect(findings.filter(({ status }) => status === 'fail')).toEqual([]);
    return findings.filter(({ check }) => check === 'eviction').map(({ server }) => server);
  }

  test.concurrent(`a password and a database (${client})`, async () => {
    const server = await keep(startRedis({ password: 'open/sesame' }));
    const url = (password: string, db: number) => `redis://:${password}@${server.host}:${server.port}/${db}`;
    await exercise([], { REDIS_URL: url('open%2Fsesame', 3) });
    expect(await server.command('INFO', 'keyspace')).toMatch(/^# Keyspace\s+db3:\S+\s*$/);

    for (const [bad, cause] of [
      [url('wrong-sesame', 0), /WRONGPASS/],
      [url('open%2Fsesame', 99), /DB index/],
      [url('', 0), /NOAUTH/],
    ] as const) {
      const { code, stdout, stderr } = await cli(['ls', '--url', bad]);
      expect(stderr).toMatch(cause);
      expect(stdout + stderr).not.toContain('sesame');
      expect(code).toBe(69);
    }
  });

  test.concurrent(`TLS, only with a certificate that is trusted (${client})`, async () => {
    const server = await keep(startRedis({ tls: true }));
    const ca = join(temporaryDirectory(), 'ca.pem');
    writeFileSync(ca, server.tlsCa!);
    await exercise(urls([server]), { NODE_EXTRA_CA_CERTS: ca });
    expect(await cli(['ls', ...urls([server])])).toMatchObject({
      code: 69,
      stderr: expect.stringMatching(/certificate/),
    });
  });

  test.concurrent(`TLS names the host that it wants (${client})`, async () => {
    const names = new Set();
    const SNICallback = (name, done) => {
      names.add(name);
      done(new Error('no certificate'));
    };
    const listener = createServer({ SNICallback }).listen(0, 'localhost');
    cleanups.push(() => listener.close());
    await once(listener, 'listening');
    await cli(['ls', '--url', `rediss://localhost:${(listener.address() as AddressInfo).port}`]);
    expect([...names]).toEqual(['localhost']);
  });

  test.concurrent(`a server that is down (${client})`, async () => {
    const server = await keep(startRedis());
    await server.kill();
    for (const form of [[], ['--cluster'], ['--sentinel', 'main']]) {
      expect(await cli([...form, ...urls([server]), 'run', 'job', '--', 'echo', 'ran'])).toEqual({
        code: 69,
        stdout: '',
        stderr: expect.stringContaining(`Cannot connect to ${server.host}:${server.port}`),
      });
    }
  });

  test.concurrent(`a Cluster whose first seed is down (${client})`, async () => {
    const [{ servers }, down] = await Promise.all([keep(startCluster()), keep(startRedis())]);
    await down.kill();
    const examined = await exercise(['--cluster', ...urls([down, servers[0]])]);
    expect(examined.sort()).toEqual(servers.map(({ host, port }) => `${host}:${port}`).sort());
    expect(await cli(['ls', ...urls([servers[0]])])).toMatchObject({
      code: 64,
      stderr: expect.stringContaining('--cluster'),
    });

    for (const server of servers) await server.command('CONFIG', 'SET', 'requirepass', 'sesame');
    const guarded = await cli(['ls', '--cluster', '--url', servers[0].url.replace('//', '//:sesame@')]);
    expect(guarded).toMatchObject({ code: 0, stdout: expect.stringMatching(/^job /m) });
  });

  test.concurrent(`Sentinel, with the first one down (${client})`, async () => {
    const set = await keep(startSentinel({ replicas: 1 }));
    // A primary that stalls is not to be replaced.
    for (const sentinel of set.sentinels)
      await sentinel.command('SENTINEL', 'SET', set.name, 'down-after-milliseconds', '30000');
    await set.sentinels[0].kill();
    expect(await exercise(['--sentinel', set.name, ...urls(set.sentinels)])).toHaveLength(1);
    const primary = await set.primary();
    expect(await primary.command('KEYS', '*:job')).toHaveLength(1);
    expect(await cli(['ls', ...urls([set.sentinels[1]])])).toMatchObject({
      code: 64,
      stderr: expect.stringContaining('--sentinel'),
    });

    await primary.command('ACL', 'SETUSER', 'app', 'on', '>data', '~*', '+@all');
    await set.sentinels[1].command('ACL', 'SETUSER', 'default', '>watch');
    const url = set.sentinels[1].url.replace('//', '//app:data@');
    const guarded = await cli(['ls', '--sentinel', set.name, '--url', url], {
      REDIS_SENTINEL_PASSWORD: 'watch',
    });
    expect(guarded).toMatchObject({ code: 0, stdout: expect.stringMatching(/^job /m) });
  });

  test.concurrent(`Redlock, down to a majority (${client})`, async () => {
    const servers = await Promise.all([1, 2, 3].map(() => keep(startRedis())));
    const env = { REDIS_URL: servers.map(({ url }) => url).join(',') };
    expect(await exercise(urls(servers))).toHaveLength(3);
    expect((await cli(['run', 'a', '--fair', '--', 'true'], env)).code).toBe(64);
    expect((await cli(['ls', ...urls([servers[0], ...servers])])).code).toBe(64);

    await servers[0].kill();
    expect(await cli(['run', 'b', '--', 'echo', 'ran'], env)).toMatchObject({ code: 0, stdout: 'ran\n' });
    expect(await cli(['doctor'], env)).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/fail .* connection .*ECONNREFUSED/),
    });
    await servers[1].kill();
    expect(await cli(['run', 'b', '--', 'echo', 'ran'], env)).toMatchObject({ code: 69, stdout: '' });
  });
}

test.each([
  ['ioredis', 'ioredis5', 'ioredis'],
  ['node-redis', 'redis5', 'redis'],
])('a project that has only version 5 of %s needs no other client', async (adapter, source, client) => {
  const server = await keep(startRedis());
  const modules = join(temporaryDirectory(), 'node_modules');
  const link = (from: string, name: string) => {
    mkdirSync(dirname(join(modules, name)), { recursive: true });
    symlinkSync(join(ROOT, 'node_modules', from), join(modules, name));
  };
  for (const part of ['package.json', 'dist']) {
    cpSync(join(__dirname, '..', part), join(modules, '@redlatch/cli', part), { recursive: true });
  }
  for (const name of ['redlatch', 'commander', 'ms', 'pretty-ms', 'text-table']) link(name, name);
  const main = join(modules, '@redlatch/cli/dist/main.js');
  const run = () => startNode([main, ...urls([server]), 'run', 'job', '--', 'echo', 'ran']).done;

  expect(await run()).toMatchObject({ code: 64, stderr: expect.stringContaining('No Redis client') });
  link(`@redlatch/${adapter}`, `@redlatch/${adapter}`);
  link(source, client);
  expect(await run()).toEqual({ code: 0, stdout: 'ran\n', stderr: '' });
});
