import { createHash } from 'node:crypto';
import type { ScriptCall } from 'redlatch';
import { type LuaVm, Server } from '../server/index.js';
import { EPOCH_MS, type World } from '../world/world.js';

/** The server's end of a subscriber connection. */
export interface Subscription {
  hears(channel: string): boolean;
  send(channel: string, message: string): void;
}

/** A server on virtual time, with its subscribers. */
export class RedisNode {
  readonly subscriptions = new Set<Subscription>();
  scriptsRun = 0;
  /** How far the server's clock is ahead of the world's. */
  clockOffsetMs = 0;
  private readonly server: Server;
  private readonly published: [channel: string, message: string][] = [];

  constructor(
    vm: LuaVm,
    world: World,
    readonly address: string,
  ) {
    this.server = new Server(vm, {
      now: () => EPOCH_MS + world.now + this.clockOffsetMs,
      runId: createHash('sha1').update(address).digest('hex'),
      onPublish: (channel, message) => {
        this.published.push([channel, message]);
        return this.listenersOf(channel).length;
      },
    });
  }

  run(call: ScriptCall): string {
    this.scriptsRun++;
    try {
      return this.server.run(call);
    } finally {
      this.sendMessages();
    }
  }

  command(...words: string[]): unknown {
    try {
      return this.server.command(...words);
    } finally {
      this.sendMessages();
    }
  }

  keys(glob: string): string[] {
    return (this.server.command('KEYS', glob) as string[]).sort();
  }

  close(): void {
    this.server.close();
  }

  private sendMessages(): void {
    // Lua walks a table in an order that differs from one start to the next, and a seed must not depend on it.
    const messages = this.published.splice(0).sort(([a], [b]) => Number(a > b) - Number(a < b));
    for (const [channel, message] of messages) {
      for (const listener of this.listenersOf(channel)) listener.send(channel, message);
    }
  }

  private listenersOf(channel: string): Subscription[] {
    return [...this.subscriptions].filter((subscription) => subscription.hears(channel));
  }
}
