import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { startRedis } from '@redlatch/testing';
import { GC_FLAGS } from '../support/gc-flags.js';

const node = (...args) =>
  promisify(execFile)(process.execPath, [...GC_FLAGS, ...args], { cwd: __dirname, timeout: 110_000 });

describe.each(['ioredis5', 'ioredis', 'redis5', 'redis'])('%s', (library) => {
  test.each(['answers', 'is frozen', 'is dead'])(
    'once the client is closed, a process exits silently while Redis %s',
    async (state) => {
      await using server = await startRedis();
      const fixture = join(__dirname, 'close-client.fixture.cjs');
      const signal = { 'is frozen': 'SIGSTOP', 'is dead': 'SIGKILL' }[state] ?? 'SIGCONT';
      expect(await node(fixture, library, server.url, `${server.pid}`, signal)).toEqual({
        stdout: 'closed\n',
        stderr: '',
      });
    },
  );
});
