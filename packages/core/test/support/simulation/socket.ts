import type { Process } from '../../../../simulator/src/world/process.js';
import type { SimulatedProxy, SimulatedServer } from './server.js';

/** The way from a process to a server. */
export interface Route {
  readonly host: Process;
  readonly server: SimulatedServer;
  readonly proxy?: SimulatedProxy;
  latencyMs(): number;
  /** Called when a fault takes a connection or keeps one from being made. */
  onFault(): void;
}

/** One direction of a socket. It keeps its order under any fault. */
class Stream {
  private readonly packets: { arrivesAt: number; deliver: () => void }[] = [];
  private wakeAt = Infinity;

  constructor(private readonly route: Route) {}

  push(deliver: () => void): void {
    this.packets.push({ arrivesAt: this.route.host.world.now + this.route.latencyMs(), deliver });
    this.flush();
  }

  flush(): void {
    const { host, proxy, server } = this.route;
    if (this.packets.length === 0 || proxy?.swallowing || server.state === 'paused') return;
    const due = Math.max(this.packets[0].arrivesAt + (proxy?.delayMs ?? 0), host.world.now);
    if (due >= this.wakeAt) return;
    this.wakeAt = due;
    host.world.at(due, () => this.wakeAt === due && this.wake());
  }

  clear(): void {
    this.packets.length = 0;
  }

  private wake(): void {
    const { host, proxy, server } = this.route;
    const [next] = this.packets;
    this.wakeAt = Infinity;
    if (!next || proxy?.swallowing || server.state === 'paused') return;
    if (next.arrivesAt + (proxy?.delayMs ?? 0) <= host.world.now) this.packets.shift()!.deliver();
    this.flush();
  }
}

/** A TCP connection. Once reset it stays so, and what was under way is lost. */
export class Socket {
  /** What the server has it subscribed to. */
  readonly channels = new Set<string>();
  private readonly requests: Stream;
  private readonly replies: Stream;
  private readonly unsubscribe: () => void;
  private isOpen = true;

  constructor(
    private readonly route: Route,
    private readonly onReset: () => void,
    onMessage: (channel: string, message: string) => void,
  ) {
    this.requests = new Stream(route);
    this.replies = new Stream(route);
    route.server.sockets.add(this);
    route.proxy?.sockets.add(this);
    this.unsubscribe = route.server.subscribe({
      hears: (channel) => route.host.alive && this.channels.has(channel),
      send: (channel, message) => this.reply(() => onMessage(channel, message)),
    });
  }

  /** `serve` runs at the server, and what it returns runs at the client. */
  send(words: readonly string[], serve: () => () => void): void {
    this.requests.push(() => {
      const receive = serve();
      const onDropped = this.route.proxy?.claimDrop(words);
      if (!onDropped) return this.reply(receive);
      this.reset();
      onDropped();
    });
  }

  flush(): void {
    this.requests.flush();
    this.replies.flush();
  }

  reset(): void {
    this.requests.clear();
    this.close();
    this.route.onFault();
    this.route.host.after(this.route.latencyMs(), this.onReset);
  }

  /** Requests that were already written still arrive. */
  close(): void {
    this.isOpen = false;
    this.replies.clear();
    this.unsubscribe();
    this.route.server.sockets.delete(this);
    this.route.proxy?.sockets.delete(this);
  }

  private reply(receive: () => void): void {
    if (this.isOpen) this.replies.push(() => this.route.host.run(receive));
  }
}
