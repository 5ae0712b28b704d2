import assert from 'node:assert/strict';
import type { Confirmer, RedisAdapter, ScriptCall, Subscriber } from 'redlatch';
import type { RedisCluster } from '../cluster.js';
import type { RedisServer } from '../server.js';
import type { Deployment, Topology } from './deployment.js';

export interface Case {
  readonly name: string;
  /** Default: all. */
  readonly topologies?: Topology[];
  run(trial: Trial): Promise<void>;
}

export interface Listening {
  readonly subscriber: Subscriber;
  /** "channel message" */
  readonly heard: string[];
  resubscriptions: number;
}

export const INCREMENT = "return tostring(redis.call('INCR', KEYS[1]))";
export const READ = "return redis.call('GET', KEYS[1]) or 'missing'";

export function script(source: string, keys: string[], args: string[] = []): ScriptCall {
  return { command: 'EVAL', script: source, keys, args };
}

/** What one case works with. Its client logs in as a user of its own, which tells its connections from others. */
export class Trial {
  private readonly opened: { close(): void }[] = [];

  constructor(
    readonly deployment: Deployment,
    readonly user: string,
    readonly adapter: RedisAdapter,
    readonly closeClient: () => Promise<void>,
  ) {}

  get cluster(): RedisCluster {
    assert.ok(this.deployment.cluster);
    return this.deployment.cluster;
  }

  key(name = 'key'): string {
    return `${this.user}:${name}`;
  }

  primaryOf(key: string): Promise<RedisServer> {
    return this.deployment.primaryOf(this.adapter.keyPrefix + key);
  }

  async replicaOf(key: string): Promise<RedisServer> {
    const { port } = await this.primaryOf(key);
    for (const server of this.deployment.servers) {
      const [role, , primaryPort] = (await server.command('ROLE')) as unknown[];
      if (role === 'slave' && primaryPort === port) return server;
    }
    assert.fail('The primary has no replica');
  }

  /** A key that another primary than that of `key` serves. */
  async keyElsewhere(key: string): Promise<string> {
    const primary = await this.primaryOf(key);
    for (let index = 0; ; index++) {
      const other = this.key(`other-${index}`);
      if ((await this.primaryOf(other)) !== primary) return other;
    }
  }

  confirmer(): Confirmer {
    const confirmer = this.adapter.openConfirmer();
    this.opened.push(confirmer);
    return confirmer;
  }

  listen(): Listening {
    const listening: Listening = {
      heard: [],
      resubscriptions: 0,
      subscriber: this.adapter.openSubscriber({
        onMessage: (channel, message) => listening.heard.push(`${channel} ${message}`),
        onResubscribed: () => listening.resubscriptions++,
      }),
    };
    this.opened.push(listening.subscriber);
    return listening;
  }

  async onEveryServer(...command: string[]): Promise<unknown[]> {
    const running = this.deployment.servers.filter(({ state }) => state === 'running');
    return Promise.all(running.map((server) => server.command(...command)));
  }

  /** The lines of CLIENT LIST that belong to this case. */
  async connections(pattern = /./): Promise<string[]> {
    const lines = (await this.onEveryServer('CLIENT', 'LIST')).join('\n').split('\n');
    return lines.filter((line) => line.includes(` user=${this.user} `) && pattern.test(line));
  }

  async end(): Promise<void> {
    for (const resource of this.opened) resource.close();
    for (const server of this.deployment.servers) if (server.state === 'paused') server.resume();
    await this.closeClient();
  }
}
