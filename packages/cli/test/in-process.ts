import { format } from 'node:util';
import { Mutex } from 'async-mutex';
import { execute } from '../src/execute';

/** Each ends a Redis client that the CLI has opened. A process leaves that to its exit. */
let mockClosers: (() => unknown)[] | undefined;

jest.mock('@redlatch/ioredis', () => ({
  ioredisAdapter(client) {
    mockClosers?.push(() => client.disconnect());
    return jest.requireActual('@redlatch/ioredis').ioredisAdapter(client);
  },
}));
jest.mock('@redlatch/node-redis', () => ({
  nodeRedisAdapter(client) {
    mockClosers?.push(() => client.isOpen && client.destroy());
    return jest.requireActual('@redlatch/node-redis').nodeRedisAdapter(client);
  },
}));

// The console and the environment serve one command line at a time.
const mutex = new Mutex();

/** Runs the CLI without the cost of a process. Not for a `run` that gets as far as connecting, nor for `--watch`. */
export function inProcess(args: string[], env: Record<string, string> = {}) {
  return mutex.runExclusive(async () => {
    const output = { stdout: '', stderr: '' };
    const environment = jest.replaceProperty(process, 'env', {
      ...process.env,
      REDIS_URL: undefined,
      ...env,
    });
    const spies = [
      jest.spyOn(console, 'log').mockImplementation((...words) => (output.stdout += `${format(...words)}\n`)),
      jest
        .spyOn(console, 'error')
        .mockImplementation((...words) => (output.stderr += `${format(...words)}\n`)),
    ];
    const closers = (mockClosers = []);
    try {
      return { code: await execute(args), ...output };
    } finally {
      mockClosers = undefined;
      for (const spy of spies) spy.mockRestore();
      environment.restore();
      await Promise.all(closers.map((close) => close()));
    }
  });
}
