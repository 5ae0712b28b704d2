import type { RedisAdapter, Subscriber } from '../adapter.js';
import { outsideLocks } from '../runtime/context.js';
import type { Clock } from '../runtime/clock.js';

const RESUBSCRIBE_MS = 5000;

/** Called with a message, or with none when some may have been missed. */
export type WakeHandler = (message?: string) => void;

interface Subscription {
  readonly sharded: boolean;
  readonly handlers: Set<WakeHandler>;
  /** For each server: whether it is in force, or from when to ask (again). */
  readonly states: (true | number)[];
}

/** A client's one listener: a subscriber connection to each server, opened when somebody first has to wait. */
export class Wakeups {
  readonly #adapters: readonly RedisAdapter[];
  #subscribers: Subscriber[] | undefined;
  private readonly subscriptions = new Map<string, Subscription>();
  private closed = false;

  constructor(
    adapters: readonly RedisAdapter[],
    private readonly clock: Clock,
  ) {
    this.#adapters = adapters;
  }

  /** May be repeated. Returns whether the channel is being heard already. */
  listen(channel: string, handler: WakeHandler, sharded = false): boolean {
    if (this.closed) return false;
    let subscription = this.subscriptions.get(channel);
    if (!subscription) {
      subscription = { sharded, handlers: new Set(), states: this.#adapters.map(() => 0) };
      this.subscriptions.set(channel, subscription);
    }
    subscription.handlers.add(handler);
    for (const [server, state] of subscription.states.entries()) {
      if (state !== true && state <= this.clock.now())
        outsideLocks(() => this.subscribe(channel, subscription, server));
    }
    return subscription.states.includes(true);
  }

  hears(channel: string): boolean {
    return this.subscriptions.get(channel)?.states.includes(true) ?? false;
  }

  forget(channel: string, handler: WakeHandler): void {
    const subscription = this.subscriptions.get(channel);
    if (!subscription?.handlers.delete(handler) || subscription.handlers.size > 0) return;
    this.subscriptions.delete(channel);
    // A failure means that the connection is gone, and the subscription with it.
    for (const subscriber of this.#subscribers ?? [])
      subscriber.unsubscribe(channel, subscription.sharded).catch(() => undefined);
  }

  close(): void {
    this.closed = true;
    this.subscriptions.clear();
    for (const subscriber of this.#subscribers ?? []) subscriber.close();
  }

  private subscribe(channel: string, subscription: Subscription, server: number): void {
    this.#subscribers ??= this.#adapters.map((adapter) =>
      adapter.openSubscriber({
        onMessage: (from, message) => tell(this.subscriptions.get(from), message),
        onResubscribed: () => this.subscriptions.forEach((each) => tell(each)),
      }),
    );
    subscription.states[server] = Infinity;
    (this.#subscribers[server] as Subscriber).subscribe(channel, subscription.sharded).then(
      () => {
        subscription.states[server] = true;
        tell(subscription);
      },
      // Waiters poll meanwhile, which is all that a server without pub/sub allows.
      () => (subscription.states[server] = this.clock.now() + RESUBSCRIBE_MS),
    );
  }
}

function tell(subscription: Subscription | undefined, message?: string): void {
  for (const handler of subscription?.handlers ?? []) handler(message);
}
