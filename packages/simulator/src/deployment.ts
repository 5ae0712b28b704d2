import { type Entry, Random, Recorder } from '@redlatch/chaos';
import { createLockClient, createRedlockClient, type LockClient, type RedisAdapter } from 'redlatch';
import { type Connections, createAdapter } from './network/adapter.js';
import { Connection } from './network/connection.js';
import { Network } from './network/network.js';
import { RedisNode } from './network/redis-node.js';
import type { Plan } from './plan.js';
import type { LuaVm } from './server/index.js';
import { Process } from './world/process.js';
import { createRuntime } from './world/runtime.js';
import { World } from './world/world.js';

/** A process with a lock client. */
export interface Client {
  readonly host: Process;
  /** On Redlock it has only the methods of a `RedlockClient`. */
  readonly locks: LockClient;
  readonly recorder: Recorder;
  /** One for each server. */
  readonly connections: readonly Connections[];
}

/** The servers, network and clients of one run, and the history that they write. */
export class Deployment {
  readonly world = new World();
  readonly network: Network;
  readonly nodes: readonly RedisNode[];
  readonly clients: Client[] = [];
  readonly entries: Entry[] = [];

  constructor(
    vm: LuaVm,
    readonly plan: Plan,
    private readonly wrapAdapter = (adapter: RedisAdapter): RedisAdapter => adapter,
  ) {
    this.network = new Network(this.world, this.randomFor('network'), plan);
    this.nodes = Array.from(
      { length: plan.topology === 'redlock' ? 3 : 1 },
      (_, index) => new RedisNode(vm, this.world, `redis-${index + 1}`),
    );
  }

  get living(): Client[] {
    return this.clients.filter(({ host }) => host.alive);
  }

  /** A stream of its own for each consumer, so that a change to one leaves the others' choices alone. */
  randomFor(consumer: string): Random {
    return new Random(`${this.plan.seed}/${consumer}`);
  }

  record(entry: Entry): void {
    this.entries.push(entry);
  }

  startClient(): Client {
    const { world, plan } = this;
    const host = new Process(world, `p${this.clients.length + 1}`);
    const runtime = createRuntime(host, this.randomFor(`${host.name}/runtime`));
    const connections: Connections[] = [];
    const nodes = this.nodes.map((node) => {
      const pair = { user: new Connection(this.network, host), own: new Connection(this.network, host) };
      connections.push(pair);
      return this.wrapAdapter(createAdapter(node, pair, runtime));
    });
    const { watchdogMs } = plan;
    const locks =
      plan.topology === 'redlock'
        ? (createRedlockClient({ nodes, watchdogMs }) as LockClient)
        : createLockClient({ redis: nodes[0] as RedisAdapter, watchdogMs });

    const journal = {
      add: (entry: Entry) => this.record(entry),
      written: () => Promise.resolve(),
      flush: () => undefined,
    };
    const recorder = new Recorder(host.name, journal, () => world.now);
    host.onIdle = () => recorder.sampleHolds();
    const client = { host, locks, recorder, connections };
    this.clients.push(client);
    return client;
  }

  close(): void {
    for (const node of this.nodes) node.close();
  }
}
