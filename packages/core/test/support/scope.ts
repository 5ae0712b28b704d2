import { randomUUID } from 'node:crypto';
import { startProxy, startRedis, type FaultProxy, type RedisServer } from '@redlatch/testing';
import type { LockClient, RedisAdapter, ScriptCall } from 'redlatch';
import { Child } from './child.js';
import { connect, createClient } from './open.cjs';
import { settlesWithin } from './time.js';

export const DRIVERS = ['ioredis', 'node-redis'] as const;
export type Driver = (typeof DRIVERS)[number];

let cases = 0;

/**
 * Pairs the kinds of one case with the adapters. They take turns, which shift from case to case, so each kind and each
 * adapter runs it. REDLATCH_EVERY_PAIR gives all pairs.
 */
export function pairsOf<K>(kinds: readonly K[]): [K, Driver][] {
  if (process.env.REDLATCH_EVERY_PAIR || kinds.length < 2)
    return kinds.flatMap((kind) => DRIVERS.map((driver): [K, Driver] => [kind, driver]));
  cases++;
  return kinds.map((kind, index) => [kind, DRIVERS[(cases + index) % DRIVERS.length]]);
}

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

/** Where a scope gets its servers, proxies, connections and processes: the machine, or a simulation. */
export interface Platform {
  newId(): string;
  startRedis: typeof startRedis;
  startProxy: typeof startProxy;
  connect(driver: Driver, url: string, driverOptions?: object): Promise<Omit<Connection, 'calls'>>;
  fork(): Child;
}

const MACHINE: Platform = {
  newId: () => randomUUID().slice(0, 8),
  startRedis,
  startProxy,
  connect,
  fork: () => new Child(),
};

const shared: Promise<RedisServer>[] = [];
afterAll(() => Promise.all(shared.map(async (server) => (await server).stop())));

/** Servers that the tests of one file share. A test that harms a server starts its own. */
export function sharedServers(count: number): Promise<RedisServer[]> {
  return Promise.all(
    Array.from(
      { length: count },
      (_, index) => (shared[index] ??= startRedis({ args: ['--appendonly', 'no'] })),
    ),
  );
}

/** One test's prefix, clients, proxies and processes. All of them end with the test. */
export class Scope {
  readonly prefix: string;
  /** A lock name that no other test uses, for kinds that live outside the prefix too. */
  readonly name: string;
  private readonly cleanups: (() => unknown)[] = [];

  constructor(
    readonly driver: Driver,
    public servers: RedisServer[],
    private readonly platform = MACHINE,
  ) {
    this.prefix = `t${platform.newId()}`;
    this.name = `n${platform.newId()}`;
  }

  defer(cleanup: () => unknown): void {
    this.cleanups.unshift(cleanup);
  }

  /** Replaces the shared servers with as many of this test's own. */
  async ownServers(options?: Parameters<typeof startRedis>[0]): Promise<RedisServer[]> {
    this.servers = await Promise.all(this.servers.map(() => this.platform.startRedis(options)));
    for (const server of this.servers) this.defer(() => server.stop());
    return this.servers;
  }

  /** One fault proxy before each server. */
  async proxies(): Promise<FaultProxy[]> {
    const proxies = await Promise.all(this.servers.map((server) => this.platform.startProxy(server)));
    for (const proxy of proxies) this.defer(() => proxy.stop());
    return proxies;
  }

  async connect(url = this.servers[0].url, driverOptions?: object): Promise<Connection> {
    const connection = (await this.platform.connect(this.driver, url, driverOptions)) as Connection;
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
    this.defer(() => settlesWithin(locks.close(), 5000));
    return { locks, connections, calls: connections[0].calls };
  }

  async client(spec?: ClientSpec): Promise<LockClient> {
    return (await this.open(spec)).locks;
  }

  async spawn(spec?: ClientSpec): Promise<Child> {
    const child = this.fork();
    await this.openIn(child, spec);
    return child;
  }

  /** A process that has no lock client yet. */
  fork(): Child {
    const child = this.platform.fork();
    this.defer(() => child.kill());
    return child;
  }

  /** Gives the child a lock client, and resolves to its number. */
  openIn(child: Child, { via = this.servers, ...options }: ClientSpec = {}): Promise<number> {
    const urls = via.map(({ url }) => url);
    return child.open({ driver: this.driver, urls, options: { prefix: this.prefix, ...options } });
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

/** Declares a test on real servers. It is concurrent, unless `alone`. */
export function scopedTest<S extends Scope>(
  title: string,
  newScope: () => Promise<S>,
  body: (scope: S) => Promise<unknown>,
  { alone = false } = {},
): void {
  // Now, since loading them on first use would block the event loop under running tests.
  for (const name of ['@redlatch/ioredis', '@redlatch/node-redis', 'ioredis', 'redis']) require(name);
  (alone ? test : test.concurrent)(title, async () => {
    const scope = await newScope();
    await scope.run(() => body(scope));
  });
}

/** Declares a concurrent test on each adapter. With `servers: 3`, its clients are Redlock clients. */
export function scenario(
  title: string,
  body: (scope: Scope) => Promise<unknown>,
  { servers = 1, drivers = DRIVERS as readonly Driver[] } = {},
): void {
  for (const driver of drivers) {
    scopedTest(`${title} (${driver})`, async () => new Scope(driver, await sharedServers(servers)), body);
  }
}
