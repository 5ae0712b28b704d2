import type { Dialer } from './dialer.js';
import { addressOf, type Endpoint } from './driver.js';
import type { Line, LineOptions } from './line.js';
import { sample, slotMapFor, type SlotMap } from './slot-map.js';

const HEARTBEAT_MS = 5000;
export const CHANNEL_PATIENCE_MS = 2000;

/** A subscriber's connections: one for all plain channels, and one for each shard with sharded ones. */
export class ChannelLines {
  private readonly lines = new Map<string, Line>();
  private readonly slots: SlotMap | undefined;
  private closed = false;

  constructor(
    private readonly dialer: Dialer,
    private readonly onMessage: (channel: string, message: string) => void,
    private readonly onBreak: () => void,
  ) {
    this.slots = slotMapFor(dialer);
  }

  async plain(): Promise<Line> {
    // PUBLISH reaches every node of a Cluster, so any will do.
    const [node] = this.slots && !this.lines.has('plain') ? sample(await this.slots.primaries(), 1) : [];
    return this.open('plain', { node, purpose: 'channels' });
  }

  async shardOf(channel: string): Promise<Line> {
    const node = await this.slots?.primaryOf(channel);
    return this.open(node ? addressOf(node) : '', { node, purpose: 'shard-channels' });
  }

  close(): void {
    this.closed = true;
    this.slots?.close();
    for (const line of this.lines.values()) line.close();
  }

  private async open(id: string, options: LineOptions): Promise<Line> {
    if (this.closed) throw new Error('The connection was closed');
    let line = this.lines.get(id);
    if (!line) {
      line = this.dialer.open({ ...options, onMessage: this.onMessage });
      this.keep(id, line, options.node);
    }
    await line.opened;
    return line;
  }

  private keep(id: string, line: Line, node: Endpoint | undefined): void {
    // A subscriber sends nothing, so it would never learn that its server froze or was cut off.
    const heartbeat = setInterval(() => {
      line.send(['PING'], CHANNEL_PATIENCE_MS).catch(() => undefined);
    }, HEARTBEAT_MS).unref();
    this.lines.set(id, line);
    line.onBreak(() => {
      clearInterval(heartbeat);
      this.lines.delete(id);
      if (node) this.slots?.doubt(node);
      this.onBreak();
    });
  }
}
