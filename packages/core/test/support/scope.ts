import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { startProxy, startRedis, type FaultProxy, type RedisServer } from '@redlatch/testing';
import type { LockClient, RedisAdapter, ScriptCall } from 'redlatch';
import { Child } from './child.js';
import { connect, createClient } from './open.cjs';

export const DRIVERS = ['ioredis', 'node-redis'] as const;
export type Driver = (typeof DRIVERS)[number];

export interface Connection {
  raw: { ping(): Promise<string> };
  adapter: RedisAdapter;
  /** Every script call made through `adapter.run`. */
  calls: ScriptCall[];
  close(): void;
}

export interface ClientSpec {
  /** Servers or proxies; several make a Redlock client. Default: the scope's `servers`. */
  via?: readonly { url: string }[];
  prefix?: string;
  watchdogMs?: number;
}

const shared: Promise<RedisServer>[] = [];
afterAll(() => Promise.all(shared.map(async (server) => (await server).stop())));

/** Servers that the tests of one file share. A test that harms a server starts its own. */
export function sharedServers(count: number): Promise<RedisServer[]> {
  return Promise.all(Array.from({ length: count }, (_, index) => (shared[index] ??= startRedis())));
}

/** One test's prefix, clients, proxies and processes. All of them end with the test. */
export class Scope {
  readonly prefix = `t${randomUUID().slice(0, 8)}`;
  /** A lock name that no other test uses, for kinds that live outside the prefix too. */
  readonly name = `n${randomUUID().slice(0, 8)}`;
  private readonly cleanups: (() => unknown)[] = [];

  constructor(
    readonly driver: Driver,
    public servers: RedisServer[],
  ) {}

  defer(cleanup: () => unknown): void {
    this.cleanups.unshift(cleanup);
  }

  /** Replaces the shared servers with as many of this test's own. */
  async ownServers(options?: Parameters<typeof startRedis>[0]): Promise<RedisServer[]> {
    this.servers = await Promise.all(this.servers.map(() => startRedis(options)));
    for (const server of this.servers) this.defer(() => server.stop());
    return this.servers;
  }

  /** One fault proxy before each server. */
  async proxies(): Promise<FaultProxy[]> {
    const proxies = await Promise.all(this.servers.map((server) => startProxy(server)));
    for (const proxy of proxies) this.defer(() => proxy.stop());
    return proxies;
  }

  async connect(url = this.servers[0].url, driverOptions?: object): Promise<Connection> {
    const connection = (await connect(this.driver, url, driverOptions)) as Connection;
    this.defer(() => connection.close());
    const { adapter } = connection;
    const run = adapter.run.bind(adapter);
    connection.calls = [];
    adapter.run = (call) => {
      connection.calls.push(call);
      return run(call);
    };
    return connection;
  }

  /** A lock client on connections of its own, as another process would have. */
  async open({ via = this.servers, ...options }: ClientSpec = {}) {
    const connections = await Promise.all(via.map(({ url }) => this.connect(url)));
    const adapters = connections.map(({ adapter }) => adapter);
    const locks = createClient(adapters, { prefix: this.prefix, ...options }) as LockClient;
    // A failed test may leave a callback running, which `close()` would await for ever.
    this.defer(() => Promise.race([locks.close(), sleep(5000, undefined, { ref: false })]));
    return { locks, connections, calls: connections[0].calls };
  }

  async client(spec?: ClientSpec): Promise<LockClient> {
    return (await this.open(spec)).locks;
  }

  async spawn({ via = this.servers, ...options }: ClientSpec = {}): Promise<Child> {
    const child = new Child();
    this.defer(() => child.kill());
    const urls = via.map(({ url }) => url);
    await child.open({ driver: this.driver, urls, options: { prefix: this.prefix, ...options } });
    return child;
  }

  /** Runs a command on every server. */
  command(...args: string[]): Promise<unknown[]> {
    return Promise.all(this.servers.map((server) => server.command(...args)));
  }

  async keys(glob = `${this.prefix}:*`): Promise<string[]> {
    return [...new Set((await this.command('KEYS', glob)).flat() as string[])].sort();
  }

  async run(body: () => Promise<unknown>): Promise<void> {
    try {
      await body();
    } finally {
      for (const cleanup of this.cleanups) await cleanup();
    }
  }
}

/** Declares a concurrent test on each adapter. With `servers: 3`, its clients are Redlock clients. */
export function scenario(
  title: string,
  body: (scope: Scope) => Promise<unknown>,
  { servers = 1 } = {},
): void {
  for (const driver of DRIVERS) {
    test.concurrent(`${title} (${driver})`, async () => {
      const scope = new Scope(driver, await sharedServers(servers));
      await scope.run(() => body(scope));
    });
  }
}
