import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { findRedis, waitFor } from '@redlatch/testing';

const PRELUDE = `const testing = require(${JSON.stringify(join(__dirname, '..'))});`;

async function evaluate(expression: string, env = process.env) {
  const program = `${PRELUDE} (${expression}).then((value) => console.log(JSON.stringify(value)))`;
  const { stdout } = await promisify(execFile)(process.execPath, ['--eval', program], { env });
  return JSON.parse(stdout);
}

function isRefused(port: number): Promise<boolean> {
  const socket = connect(port, '127.0.0.1');
  return once(socket, 'connect')
    .then(
      () => false,
      (error) => error.code === 'ECONNREFUSED',
    )
    .finally(() => socket.destroy());
}

describe('clean-up', () => {
  const START = `testing.startRedis().then(async (server) => {
    const [, folder] = await server.command('CONFIG', 'GET', 'dir');
    server.pause();
    return { port: server.port, folder };
  })`;
  const isGone = async ({ port, folder }) => !existsSync(folder) && (await isRefused(port));

  test('a forgotten server neither keeps its process alive nor outlives it', async () => {
    const server = await evaluate(START);
    await waitFor(() => isGone(server));
  });

  test('a paused server and its folder go when their process is killed', async () => {
    const program = `${PRELUDE} process.stdin.resume(); ${START}.then((s) => console.log(JSON.stringify(s)))`;
    const child = spawn(process.execPath, ['--eval', program]);
    const server = JSON.parse(await once(child.stdout, 'data').then(String));
    expect(await isGone(server)).toBe(false);
    child.kill('SIGKILL');
    await waitFor(() => isGone(server));
  });
});

test('processes that start proxies at once never share a port', async () => {
  // Without reservations, 300 picks from 4,000 ports would almost surely collide: refusing leaves a port unbound.
  const program = `${PRELUDE} process.stdin.resume(); (async () => {
    const ports = [];
    while (ports.length < 150) await testing.startProxy({}).then((proxy) => (proxy.refuse(), ports.push(proxy.port)));
    console.log(JSON.stringify(ports));
  })()`;
  const children = [1, 2].map(() => spawn(process.execPath, ['--eval', program]));
  const lines = await Promise.all(children.map((child) => once(child.stdout, 'data').then(String)));
  for (const child of children) child.stdin.end();
  expect(new Set(lines.flatMap((line) => JSON.parse(line))).size).toBe(300);
});

describe('finding Redis', () => {
  let folder, bin, env;
  const install = (name: string, script = '') => {
    writeFileSync(join(bin, name), `#!${process.execPath}\n${script}`, { mode: 0o755 });
    return join(bin, name);
  };
  const find = (extra = {}) => evaluate('testing.findRedis()', { ...env, ...extra });

  beforeEach(() => {
    folder = mkdtempSync(join(tmpdir(), 'redlatch find '));
    bin = join(folder, 'bin');
    mkdirSync(bin);
    env = { PATH: bin, REDLATCH_CACHE_DIR: join(folder, 'cache') };
  });
  afterEach(() => rmSync(folder, { recursive: true }));

  test('prefers the named binary, then redis-server, then valkey-server', async () => {
    install('micromamba', 'process.exit(1)');
    expect(install('valkey-server')).toBe(await find());
    expect(install('redis-server')).toBe(await find());
    const named = install('my-redis');
    expect(await find({ REDLATCH_REDIS_BINARY: named })).toBe(named);
    await expect(find({ REDLATCH_REDIS_BINARY: join(bin, 'typo') })).rejects.toThrow(
      'not an executable file',
    );
  });

  test("without micromamba, uses redis-memory-server's build of the pinned version", async () => {
    const built = join(env.REDLATCH_CACHE_DIR, 'source/7.4.6/redis-server');
    mkdirSync(dirname(built), { recursive: true });
    writeFileSync(built, '');
    expect(await find()).toBe(built);
  });

  test('runs a binary whose path has spaces', async () => {
    symlinkSync(await findRedis(), join(bin, 'redis-server'));
    expect(await evaluate(`testing.startRedis().then((server) => server.command('PING'))`, env)).toBe('PONG');
  });

  test('installs with micromamba once for parallel processes, and again after a failure', async () => {
    install('micromamba', `console.error('solver gave up'); process.exit(1)`);
    await expect(find()).rejects.toThrow(/REDLATCH_REDIS_BINARY[^]*solver gave up/);

    const calls = join(folder, 'calls');
    install(
      'micromamba',
      `fs = require('fs');
      fs.appendFileSync(${JSON.stringify(calls)}, 'x');
      setTimeout(() => fs.mkdirSync(process.argv[process.argv.indexOf('--prefix') + 1]), 500);`,
    );
    const found = await Promise.all([find(), find(), find()]);
    expect(found).toEqual(Array(3).fill(join(env.REDLATCH_CACHE_DIR, 'redis-server-8/bin/redis-server')));
    expect(readFileSync(calls, 'utf8')).toBe('x');
  });
});
