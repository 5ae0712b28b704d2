import type { Pool } from './pool.js';
import { addressOf, type Endpoint } from './driver.js';
import type { TimedConnection, ConnectionOptions } from './timed-connection.js';
import { sample, slotMapFor, type SlotMap } from './slot-map.js';

const HEARTBEAT_MS = 5000;
export const CHANNEL_TIMEOUT_MS = 2000;

/** A subscriber's connections: one for all plain channels, and one for each shard with sharded ones. */
export class ChannelConnections {
  private readonly connections = new Map<string, TimedConnection>();
  private readonly slots: SlotMap | undefined;
  private closed = false;

  constructor(
    private readonly pool: Pool,
    private readonly onMessage: (channel: string, message: string) => void,
    private readonly onBreak: () => void,
  ) {
    this.slots = slotMapFor(pool);
  }

  async plain(): Promise<TimedConnection> {
    // PUBLISH reaches every node of a Cluster, so any will do.
    const [node] =
      this.slots && !this.connections.has('plain') ? sample(await this.slots.primaries(), 1) : [];
    return this.open('plain', { node, purpose: 'channels' });
  }

  async shardOf(channel: string): Promise<TimedConnection> {
    const node = await this.slots?.primaryOf(channel);
    return this.open(node ? addressOf(node) : '', { node, purpose: 'shard-channels' });
  }

  close(): void {
    this.closed = true;
    this.slots?.close();
    for (const connection of this.connections.values()) connection.close();
  }

  private async open(id: string, options: ConnectionOptions): Promise<TimedConnection> {
    if (this.closed) throw new Error('The connection was closed');
    let connection = this.connections.get(id);
    if (!connection) {
      connection = this.pool.open({ ...options, onMessage: this.onMessage });
      this.keep(id, connection, options.node);
    }
    await connection.opened;
    return connection;
  }

  private keep(id: string, connection: TimedConnection, node: Endpoint | undefined): void {
    // A subscriber sends nothing, so it would never learn that its server froze or was cut off.
    const heartbeat = setInterval(() => {
      connection.send(['PING'], CHANNEL_TIMEOUT_MS).catch(() => undefined);
    }, HEARTBEAT_MS).unref();
    this.connections.set(id, connection);
    connection.onBreak(() => {
      clearInterval(heartbeat);
      this.connections.delete(id);
      if (node) this.slots?.doubt(node);
      this.onBreak();
    });
  }
}
