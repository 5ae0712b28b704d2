import { connect, type Socket } from 'node:net';
import RedisParser from 'redis-parser';

/** What the proxy does to traffic at present. */
export interface Faults {
  readonly swallowing: boolean;
  readonly delayMs: number;
  /** Called with each request. Returns a callback, for when it is done, if the reply is to be dropped. */
  claimDrop(request: unknown[]): (() => void) | undefined;
}

/** One direction of a connection. Its steps, the end of the stream included, keep their order under any fault. */
class Direction {
  private readonly queue: { sentAt: number; deliver: () => void }[] = [];
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly faults: Faults) {}

  push(deliver: () => void): void {
    this.queue.push({ sentAt: performance.now(), deliver });
    this.flush();
  }

  flush(): void {
    clearTimeout(this.timer);
    for (let next = this.queue[0]; next && !this.faults.swallowing; next = this.queue[0]) {
      const earlyMs = next.sentAt + this.faults.delayMs - performance.now();
      if (earlyMs > 0) {
        this.timer = setTimeout(() => this.flush(), Math.ceil(earlyMs));
        return;
      }
      this.queue.shift();
      next.deliver();
    }
  }

  clear(): void {
    clearTimeout(this.timer);
    this.queue.length = 0;
  }
}

/** One client's connection through the proxy. */
export class Link {
  private readonly server: Socket;
  private readonly requests: Direction;
  private readonly replies: Direction;
  private parser: RedisParser | undefined;
  private onDropped: (() => void) | undefined;

  constructor(
    private readonly client: Socket,
    target: { host: string; port: number },
    faults: Faults,
    private readonly onClosed: () => void,
  ) {
    this.server = connect({ host: target.host, port: target.port, noDelay: true });
    this.requests = new Direction(faults);
    this.replies = new Direction(faults);
    this.parser = new RedisParser({
      returnReply: (request) => (this.onDropped ??= faults.claimDrop([request].flat())),
      // Not RESP, so probably TLS: it passes through unread.
      returnError: () => (this.parser = undefined),
    });

    client.on('data', (chunk: Buffer) => this.requests.push(() => this.forward(chunk)));
    client.on('end', () => this.requests.push(() => this.server.end()));
    client.on('error', () => this.requests.push(() => this.server.end()));
    this.server.on('data', (chunk: Buffer) => {
      if (!this.onDropped) this.replies.push(() => client.write(chunk));
    });
    // An error is followed by `close`, which passes it on.
    this.server.on('error', () => {});
    this.server.on('close', (failed) => {
      if (this.onDropped) this.reset();
      else this.replies.push(() => (failed ? this.reset() : client.end(() => this.close())));
    });
  }

  flush(): void {
    this.requests.flush();
    this.replies.flush();
  }

  reset(): void {
    // A socket that is already shutting down cannot be reset.
    if (!this.client.destroyed && !this.client.writableEnded) this.client.resetAndDestroy();
    this.close();
  }

  private close(): void {
    this.requests.clear();
    this.replies.clear();
    this.client.destroy();
    this.server.destroy();
    this.onDropped?.();
    this.onClosed();
  }

  private forward(chunk: Buffer): void {
    if (!this.server.writable) return;
    this.server.write(chunk);
    this.parser?.execute(chunk);
    // Redis closes a half-closed connection only after running what it has read, which tells that the request ran.
    if (this.onDropped) this.server.end();
  }
}
