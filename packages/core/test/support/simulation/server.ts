import type { ScriptCall } from 'redlatch';
import { RedisNode, type Subscription } from '../../../../simulator/src/network/redis-node.js';
import type { LuaVm } from '../../../../simulator/src/server/index.js';
import type { World } from '../../../../simulator/src/world/world.js';
import type { Socket } from './socket.js';

const COMMAND_MS = 1;
const RESTART_MS = 20;

/** What a client can connect to. */
export abstract class Endpoint {
  readonly host = 'simulated';
  readonly sockets = new Set<Socket>();

  constructor(readonly port: number) {}

  get url(): string {
    return `redis://${this.host}:${this.port}`;
  }

  reset(): void {
    for (const socket of [...this.sockets]) socket.reset();
  }

  protected flush(): void {
    for (const socket of this.sockets) socket.flush();
  }
}

/** The twin of `RedisServer`. */
export class SimulatedServer extends Endpoint {
  state: 'running' | 'paused' | 'down' = 'running';
  node: RedisNode;
  private starts = 0;
  private scriptError: string | undefined;

  constructor(
    private readonly vm: LuaVm,
    private readonly world: World,
    port: number,
  ) {
    super(port);
    this.node = this.emptyNode();
  }

  async command(...words: string[]): Promise<unknown> {
    do await this.world.sleep(COMMAND_MS);
    while (this.state === 'paused');
    if (this.state === 'down') throw new Error(`connect ECONNREFUSED ${this.url}`);
    const text = words.join(' ');
    // The few administrative commands that tests need, and that the simulator's server lacks.
    if (words[0] === 'HKEYS')
      return (this.node.command('HGETALL', words[1]) as string[]).filter((_, index) => index % 2 === 0);
    if (text.startsWith('PUBSUB CHANNELS')) {
      const start = (words[2] ?? '').replace(/\*$/, '');
      const channels = [...this.sockets].flatMap((socket) => [...socket.channels]);
      return [...new Set(channels)].filter((channel) => channel.startsWith(start));
    }
    if (text === 'ACL SETUSER default -@scripting' || text === 'ACL SETUSER default +@all') {
      this.scriptError =
        words[3] === '+@all' ? undefined : 'NOPERM User default has no permissions to run scripts';
      return 'OK';
    }
    return this.node.command(...words);
  }

  run(call: ScriptCall): string {
    if (this.scriptError) throw new Error(this.scriptError);
    return this.node.run(call);
  }

  subscribe(subscription: Subscription): () => void {
    const { subscriptions } = this.node;
    subscriptions.add(subscription);
    return () => subscriptions.delete(subscription);
  }

  async kill(): Promise<void> {
    this.state = 'down';
    this.reset();
  }

  async restart({ keepData = false } = {}): Promise<void> {
    await this.kill();
    await this.world.sleep(RESTART_MS);
    if (keepData) this.node.command('SCRIPT', 'FLUSH');
    else {
      this.node.close();
      this.node = this.emptyNode();
    }
    this.state = 'running';
  }

  pause(): void {
    this.state = 'paused';
  }

  resume(): void {
    if (this.state === 'paused') this.state = 'running';
    this.flush();
  }

  stop(): Promise<void> {
    return this.kill();
  }

  private emptyNode(): RedisNode {
    return new RedisNode(this.vm, this.world, `${this.port}/${this.starts++}`);
  }
}

/** The twin of `FaultProxy`. */
export class SimulatedProxy extends Endpoint {
  swallowing = false;
  refusing = false;
  delayMs = 0;
  private readonly drops: { match: string | RegExp; resolve: () => void }[] = [];

  constructor(
    readonly server: SimulatedServer,
    port: number,
  ) {
    super(port);
  }

  dropNextReply(match: string | RegExp = ''): Promise<void> {
    return new Promise((resolve) => this.drops.push({ match, resolve }));
  }

  /** Returns a callback, for when it is done, if the reply to this request is to be dropped. */
  claimDrop(words: readonly string[]): (() => void) | undefined {
    if (this.drops.length === 0) return undefined;
    const text = words.join(' ');
    const index = this.drops.findIndex(({ match }) =>
      typeof match === 'string' ? text.includes(match) : text.search(match) >= 0,
    );
    return index < 0 ? undefined : this.drops.splice(index, 1)[0].resolve;
  }

  swallow(): void {
    this.swallowing = true;
  }

  refuse(): void {
    this.refusing = true;
    this.reset();
  }

  delay(ms: number): void {
    this.delayMs = ms;
    this.flush();
  }

  heal(): void {
    this.swallowing = this.refusing = false;
    this.delay(0);
  }

  async stop(): Promise<void> {
    this.refuse();
  }
}
