import type { Subscriber, SubscriberListener } from '../adapter.js';
import { CHANNEL_PATIENCE_MS, ChannelLines } from './channel-lines.js';
import type { Dialer } from './dialer.js';
import type { Line } from './line.js';

const FIRST_RETRY_MS = 25;
const LONGEST_RETRY_MS = 1000;

interface Subscription {
  readonly channel: string;
  readonly sharded: boolean;
  wanted: boolean;
  /** Where the server last confirmed it. */
  line?: Line;
  /** Changes to one channel run one at a time: clients lose track when they overlap. */
  turn: Promise<void>;
  readonly callers: { resolve(): void; reject(error: unknown): void }[];
}

/** Keeps the wanted channels subscribed, on whichever connections are alive. */
export class HealingSubscriber implements Subscriber {
  private readonly subscriptions = new Map<string, Subscription>();
  private readonly lines: ChannelLines;
  private retry: NodeJS.Timeout | undefined;
  private retryMs = FIRST_RETRY_MS;
  /** A lapsed subscription is in force again, and the listener has not been told yet. */
  private resumed = false;
  private closed = false;

  constructor(
    private readonly dialer: Dialer,
    private readonly listener: SubscriberListener,
  ) {
    const deliver = (channel: string, message: string): void => {
      if (!this.closed) listener.onMessage(channel, message);
    };
    this.lines = new ChannelLines(dialer, deliver, this.healLater);
  }

  /** Stays pending through an outage; rejects if the server refuses or the client is closed. */
  async subscribe(channel: string, sharded: boolean): Promise<void> {
    if (this.closed) throw new Error('The connection was closed');
    this.dialer.assertUsable();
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
    this.dialer.onReopen.delete(this.healLater);
    this.lines.close();
    this.rejectCallers(new Error('The connection was closed'));
    this.subscriptions.clear();
  }

  private subscriptionsOf(channel: string, alsoSharded: boolean): Subscription[] {
    return (alsoSharded && this.dialer.driver.cluster ? [false, true] : [false]).map((sharded) => {
      const id = idOf({ channel, sharded });
      const created = { channel, sharded, wanted: false, turn: Promise.resolve(), callers: [] };
      const subscription = this.subscriptions.get(id) ?? created;
      this.subscriptions.set(id, subscription);
      return subscription;
    });
  }

  /** Brings the server in line with what is wanted by the time its turn comes. Never rejects. */
  private reconcile(subscription: Subscription): Promise<void> {
    const turn = subscription.turn.then(async () => {
      await (subscription.wanted ? this.join(subscription) : this.leave(subscription));
      if (!subscription.wanted && subscription.turn === turn) this.subscriptions.delete(idOf(subscription));
    });
    return (subscription.turn = turn);
  }

  private async join(subscription: Subscription): Promise<void> {
    const { channel, sharded, callers } = subscription;
    let line: Line | undefined;
    try {
      if (!isInForce(subscription)) {
        line = await (sharded ? this.lines.shardOf(channel) : this.lines.plain());
        await line.request((connection) => connection.subscribe(channel, sharded), CHANNEL_PATIENCE_MS);
        if (subscription.line) this.resumed = true;
        subscription.line = line;
      }
      for (const caller of callers.splice(0)) caller.resolve();
    } catch (error) {
      const { message } = error as Error;
      if (/^(MOVED|ASK|CLUSTERDOWN|TRYAGAIN|BUSY|LOADING) /.test(message)) line?.break(error);
      if (!line || line.failure || subscription.line) {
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
    const { channel, sharded, line, callers } = subscription;
    subscription.line = undefined;
    // Whoever still waits for the confirmation has since said that it is not needed.
    for (const caller of callers.splice(0)) caller.resolve();
    await line
      ?.request((connection) => connection.unsubscribe(channel, sharded), CHANNEL_PATIENCE_MS)
      .catch(line.break);
  }

  private readonly healLater = (): void => {
    if (this.closed || this.retry) return;
    if (this.dialer.driver.isClosed()) {
      this.rejectCallers(new Error('The Redis client is closed'));
      this.dialer.onReopen.add(this.healLater);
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

function isInForce({ line }: Subscription): boolean {
  return line !== undefined && !line.failure;
}
