import type { RedisServer } from '@redlatch/testing';
import { Random } from '../../../../chaos/src/random.js';
import { loadLua, type LuaVm } from '../../../../simulator/src/server/index.js';
import { Process } from '../../../../simulator/src/world/process.js';
import { createRuntime } from '../../../../simulator/src/world/runtime.js';
import { World } from '../../../../simulator/src/world/world.js';
import { Scope, type Driver, type Platform } from '../scope.js';
import { onVirtualTime } from '../time.js';
import { SimulatedChild } from './child.js';
import { openConnection, type Manner } from './client.js';
import { SimulatedProxy, SimulatedServer } from './server.js';

const SEED = process.env.REDLATCH_TEST_SEED ?? '1';
const LIMIT_MS = 30 * 60_000;

function mannerOf(
  driver: Driver,
  options: { maxRetriesPerRequest?: number; disableOfflineQueue?: boolean },
): Manner {
  return driver === 'ioredis'
    ? { resends: true, retries: options.maxRetriesPerRequest ?? 20 }
    : { resends: false, retries: options.disableOfflineQueue ? 0 : Infinity };
}

/** One test's servers, proxies and processes. The twins stand in for the real types, of which they have a part. */
class Simulation implements Platform {
  readonly world = new World();
  /** Whether a connection broke, which is where the drivers differ. */
  sawFault = false;
  private readonly random = new Random(SEED);
  private readonly endpoints: (SimulatedServer | SimulatedProxy)[] = [];
  private readonly main = this.newProcess();

  constructor(
    private readonly vm: LuaVm,
    private readonly driver: Driver,
  ) {}

  newId(): string {
    return this.random.between(2 ** 28, 2 ** 30).toString(16);
  }

  async startRedis(options?: object) {
    if (options) throw new Error('A simulated server takes no options');
    return this.listen(new SimulatedServer(this.vm, this.world, this.nextPort));
  }

  async startProxy({ port }: { port: number }) {
    return this.listen(new SimulatedProxy(this.at(port) as SimulatedServer, this.nextPort));
  }

  async connect(_: Driver, url: string, options?: object) {
    return this.dial(this.main, url, options);
  }

  fork() {
    const process = this.newProcess();
    return new SimulatedChild(process.host, (url) => this.dial(process, url).adapter) as never;
  }

  close(): void {
    for (const endpoint of this.endpoints) if (endpoint instanceof SimulatedServer) endpoint.node.close();
  }

  private get nextPort(): number {
    return 7001 + this.endpoints.length;
  }

  private listen(endpoint: SimulatedServer | SimulatedProxy): never {
    this.endpoints.push(endpoint);
    return endpoint as never;
  }

  private at(port: number) {
    return this.endpoints.find((endpoint) => endpoint.port === port)!;
  }

  private newProcess() {
    const host = new Process(this.world, 'test');
    return { host, runtime: createRuntime(host, this.random.fork(), { exact: true }) };
  }

  private dial({ host, runtime }: Simulation['main'], url: string, options = {}) {
    const port = /^redis:\/\/simulated:(\d+)$/.exec(url)?.[1];
    if (!port) throw new Error(`Users, databases and real servers are not simulated: ${url}`);
    const endpoint = this.at(Number(port));
    const route = {
      host,
      ...(endpoint instanceof SimulatedProxy
        ? { server: endpoint.server, proxy: endpoint }
        : { server: endpoint }),
      latencyMs: () => this.random.between(100, 200) / 1000,
      onFault: () => void (this.sawFault = true),
    };
    return openConnection(route, runtime, mannerOf(this.driver, options));
  }
}

/** Declares a test on virtual time. If a connection breaks in it, it must pass in the manner of each driver. */
export function simulatedTest<S extends Scope>(
  title: string,
  servers: number,
  newScope: (driver: Driver, servers: RedisServer[], platform: Platform) => S,
  body: (scope: S) => Promise<unknown>,
): void {
  async function runAs(driver: Driver): Promise<boolean> {
    const simulation = new Simulation(await loadLua(), driver);
    const nodes = await Promise.all(Array.from({ length: servers }, () => simulation.startRedis()));
    const scope = newScope(driver, nodes, simulation);
    let sawFault = false;
    simulation.world.at(LIMIT_MS, () => {
      throw new Error('The test has not ended after 30 virtual minutes');
    });
    try {
      await onVirtualTime(simulation.world, () =>
        scope.run(async () => {
          await body(scope);
          ({ sawFault } = simulation);
        }),
      );
    } catch (cause) {
      if (driver === 'ioredis') throw cause;
      throw new Error(`Passed in the manner of ioredis, but failed in that of ${driver}`, { cause });
    } finally {
      simulation.close();
    }
    return sawFault;
  }

  test(title, async () => {
    if (await runAs('ioredis')) await runAs('node-redis');
  });
}

/** Like `scenario`, on virtual time. */
export function simulated(
  title: string,
  body: (scope: Scope) => Promise<unknown>,
  { servers = 1 } = {},
): void {
  simulatedTest(`${title} (simulated)`, servers, (...args) => new Scope(...args), body);
}
