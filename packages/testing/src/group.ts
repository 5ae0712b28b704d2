import { startNode, type RedisServer } from './server.js';
import { waitFor } from './wait-for.js';

/** Elections and resynchronisation take seconds, and many more on a busy machine. Each poll asks several servers. */
export function settle(message: string, condition: () => Promise<unknown>): Promise<void> {
  return waitFor(condition, { timeoutMs: 45_000, intervalMs: 100, message });
}

export interface Stoppable extends AsyncDisposable {
  /** Ends every server and removes its files. */
  stop(): Promise<void>;
}

export type StartNodes = (count: number, options: Parameters<typeof startNode>[0]) => Promise<RedisServer[]>;

/** Builds a topology from servers that stop together, also when building it fails halfway. */
export async function startGroup<T extends object>(
  build: (start: StartNodes) => Promise<T>,
): Promise<T & Stoppable> {
  const starts: Promise<RedisServer>[] = [];
  const stop = async (): Promise<void> => {
    const started = (await Promise.allSettled(starts)).filter((start) => start.status === 'fulfilled');
    await Promise.all(started.map(({ value }) => value.stop()));
  };
  try {
    const topology = await build((count, options) => {
      const added = Array.from({ length: count }, () => startNode(options));
      starts.push(...added);
      return Promise.all(added);
    });
    return { ...topology, stop, [Symbol.asyncDispose]: stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

export function checkCount(name: string, count: number, least: number): void {
  if (!Number.isInteger(count) || count < least) {
    throw new RangeError(`${name} must be a whole number, at least ${least}; got ${count}.`);
  }
}

export function running(servers: RedisServer[]): RedisServer[] {
  return servers.filter((server) => server.state === 'running');
}

/** Whether `test` holds for each server that is neither down nor paused, and there is one. */
export async function everyRunning(
  servers: RedisServer[],
  test: (server: RedisServer) => Promise<boolean>,
): Promise<boolean> {
  const results = await Promise.all(running(servers).map(test));
  return results.length > 0 && results.every(Boolean);
}

export function serverAt(servers: RedisServer[], port: unknown): RedisServer {
  const server = servers.find((candidate) => candidate.port === Number(port));
  if (!server) throw new Error(`No server of this topology has port ${String(port)}.`);
  return server;
}

export function firstRunning(servers: RedisServer[]): RedisServer {
  const [server] = running(servers);
  if (!server) throw new Error('Every server that could answer is down or paused.');
  return server;
}
