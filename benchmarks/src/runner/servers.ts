import { type RedisServer, startCluster, startProxy, startRedis } from '@redlatch/testing';
import type { Address } from '../library.js';
import type { Topology, Workload } from '../scenario.js';

const NO_DISK = ['--appendonly', 'no'];

type Some<T> = [T, ...T[]];

/** Starts each topology when it is first needed, and keeps it for the whole run. */
export class Servers {
  readonly #started = new Map<Topology, Some<RedisServer>>();
  readonly #proxies = new Map<number, Address>();
  readonly #stoppable: { stop(): Promise<unknown> }[] = [];

  async of(topology: Topology): Promise<Some<RedisServer>> {
    const servers = this.#started.get(topology) ?? ((await this.#start(topology)) as Some<RedisServer>);
    this.#started.set(topology, servers);
    return servers;
  }

  /** Where workers connect: the servers themselves, or a proxy that adds the delay. */
  async addresses({ topology, delayMs }: Workload): Promise<Some<Address>> {
    const servers = await this.of(topology);
    if (!delayMs) return servers.map(({ host, port }) => ({ host, port })) as Some<Address>;
    let address = this.#proxies.get(delayMs);
    if (!address) {
      const proxy = this.#keep(await startProxy(servers[0]));
      proxy.delay(delayMs);
      address = { host: proxy.host, port: proxy.port };
      this.#proxies.set(delayMs, address);
    }
    return [address];
  }

  async stop(): Promise<void> {
    await Promise.all(this.#stoppable.splice(0).map((each) => each.stop()));
  }

  async #start(topology: Topology): Promise<readonly RedisServer[]> {
    if (topology === 'cluster')
      return this.#keep(await startCluster({ primaries: 3, replicas: 0, args: NO_DISK })).servers;
    const length = topology === 'redlock' ? 5 : 1;
    return Promise.all(Array.from({ length }, async () => this.#keep(await startRedis({ args: NO_DISK }))));
  }

  #keep<T extends { stop(): Promise<unknown> }>(started: T): T {
    this.#stoppable.push(started);
    return started;
  }
}
