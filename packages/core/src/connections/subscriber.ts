import type { Subscriber, SubscriberListener } from '../adapter.js';
import { CHANNEL_TIMEOUT_MS, ChannelConnections } from './channel-connections.js';
import type { Pool } from './pool.js';
import type { TimedConnection } from './timed-connection.js';

const FIRST_RETRY_MS = 25;
const LONGEST_RETRY_MS = 1000;

interface Subscription {
  readonly channel: string;
  readonly sharded: boolean;
  wanted: boolean;
  /** Where the server last confirmed it. */
  connection?: TimedConnection;
  /** Changes to one channel run one at a time: clients lose track when they overlap. */
  turn: Promise<void>;
  readonly callers: { resolve(): void; reject(error: unknown): void }[];
}

/** Keeps the wanted channels subscribed, on whichever connections are alive. */
export class HealingSubscriber implements Subscriber {
  private readonly subscriptions = new Map<string, Subscription>();
  private readonly connections: ChannelConnections;
  private retry: NodeJS.Timeout | undefined;
  private retryMs = FIRST_RETRY_MS;
  /** A lapsed subscription is in force again, and the listener has not been told yet. */
  private resumed = false;
  private closed = false;

  constructor(
    private readonly pool: Pool,
    private readonly listener: SubscriberListener,
  ) {
    const deliver = (channel: string, message: string): void => {
      if (!this.closed) listener.onMessage(channel, message);
    };
    this.connections = new ChannelConnections(pool, deliver, this.healLater);
  }

  /** Stays pending through an outage; rejects if the server refuses or the client is closed. */
  async subscribe(channel: string, sharded: boolean): Promise<void> {
    if (this.closed) throw new Error('The connection was closed');
    this.pool.assertUsable();
    await Promise.all(
      this.subscriptionsOf(channel, sharded).map(
        (subscription) =>
          new Promise<void>((resolve, reject) => {
            subscription.wanted = true;
            subscription.callers.push({ resolve, reject });
            void this.reconcile(subscription);
          }),
      ),
    );
  }

  async unsubscribe(channel: string, sharded: boolean): Promise<void> {
    await Promise.all(
      this.subscriptionsOf(channel, sharded).map((subscription) => {
        subscription.wanted = false;
        return this.reconcile(subscription);
      }),
    );
  }

  close(): void {
    this.closed = true;
    clearTimeout(this.retry);
    this.pool.onReopen.delete(this.healLater);
    this.connections.close();
    this.rejectCallers(new Error('The connection was closed'));
    this.subscriptions.clear();
  }

  private subscriptionsOf(channel: string, alsoSharded: boolean): Subscription[] {
    return (alsoSharded && this.pool.driver.cluster ? [false, true] : [false]).map((sharded) => {
      const id = idOf({ channel, sharded });
      const created = { channel, sharded, wanted: false, turn: Promise.resolve(), callers: [] };
      const subscription = this.subscriptions.get(id) ?? created;
      this.subscriptions.set(id, subscription);
      return subscription;
    });
  }

  /** Brings the server in connection with what is wanted by the time its turn comes. Never rejects. */
  private reconcile(subscription: Subscription): Promise<void> {
    const turn = subscription.turn.then(async () => {
      await (subscription.wanted ? this.join(subscription) : this.leave(subscription));
      if (!subscription.wanted && subscription.turn === turn) this.subscriptions.delete(idOf(subscription));
    });
    return (subscription.turn = turn);
  }

  private async join(subscription: Subscription): Promise<void> {
    const { channel, sharded, callers } = subscription;
    let connection: TimedConnection | undefined;
    try {
      if (!isInForce(subscription)) {
        connection = await (sharded ? this.connections.shardOf(channel) : this.connections.plain());
        await connection.request((socket) => socket.subscribe(channel, sharded), CHANNEL_TIMEOUT_MS);
        if (subscription.connection) this.resumed = true;
        subscription.connection = connection;
      }
      for (const caller of callers.splice(0)) caller.resolve();
    } catch (error) {
      const { message } = error as Error;
      if (/^(MOVED|ASK|CLUSTERDOWN|TRYAGAIN|BUSY|LOADING) /.test(message)) connection?.break(error);
      if (!connection || connection.failure || subscription.connection) {
        this.healLater();
        return;
      }
      subscription.wanted = false;
      const serverLacksShards = sharded && message.includes('unknown command');
      for (const caller of callers.splice(0)) {
        if (serverLacksShards) caller.resolve();
        else caller.reject(error);
      }
    }
  }

  private async leave(subscription: Subscription): Promise<void> {
    const { channel, sharded, connection, callers } = subscription;
    subscription.connection = undefined;
    // Whoever still waits for the confirmation has since said that it is not needed.
    for (const caller of callers.splice(0)) caller.resolve();
    await connection
      ?.request((socket) => socket.unsubscribe(channel, sharded), CHANNEL_TIMEOUT_MS)
      .catch(connection.break);
  }

  private readonly healLater = (): void => {
    if (this.closed || this.retry) return;
    if (this.pool.driver.isClosed()) {
      this.rejectCallers(new Error('The Redis client is closed'));
      this.pool.onReopen.add(this.healLater);
      return;
    }
    this.retry = setTimeout(() => void this.heal(), this.retryMs).unref();
    this.retryMs = Math.min(this.retryMs * 2, LONGEST_RETRY_MS);
  };

  private async heal(): Promise<void> {
    const lapsed = (): Subscription[] =>
      [...this.subscriptions.values()].filter(
        (subscription) => subscription.wanted && !isInForce(subscription),
      );
    await Promise.all(lapsed().map((subscription) => this.reconcile(subscription)));
    this.retry = undefined;
    if (lapsed().length > 0) this.healLater();
    else this.retryMs = FIRST_RETRY_MS;
    if (!this.resumed || this.closed) return;
    this.resumed = false;
    this.listener.onResubscribed();
  }

  private rejectCallers(error: Error): void {
    for (const { callers } of this.subscriptions.values()) {
      for (const caller of callers.splice(0)) caller.reject(error);
    }
  }
}

function idOf({ channel, sharded }: Pick<Subscription, 'channel' | 'sharded'>): string {
  return (sharded ? 's' : 'p') + channel;
}

function isInForce({ connection }: Subscription): boolean {
  return connection !== undefined && !connection.failure;
}
