import type { RedisAdapter, Runtime, Subscriber, SubscriberListener } from 'redlatch';
import type { Connection } from './connection.js';
import type { RedisNode, Subscription } from './redis-node.js';

/** The user's connection to one server, and the one that the lock client opens for itself. */
export interface Connections {
  readonly user: Connection;
  readonly own: Connection;
}

/** An adapter for a simulated server, which has no replicas. */
export function createAdapter(node: RedisNode, { user, own }: Connections, runtime: Runtime): RedisAdapter {
  return {
    topology: 'standalone',
    keyPrefix: '',
    address: node.address,
    runtime,
    isClosed: () => false,
    run: (call) => user.request(() => node.run(call), 'either'),
    async *scan(glob) {
      yield await user.request(() => node.keys(glob), 'either');
    },
    openSubscriber: (listener) => openSubscriber(node, own, listener),
    openConfirmer: () => ({
      run: (call) => own.request(() => ({ reply: node.run(call), acknowledged: 0 }), 'reject'),
      close: () => undefined,
    }),
  };
}

function openSubscriber(node: RedisNode, connection: Connection, listener: SubscriberListener): Subscriber {
  const wanted = new Set<string>();
  let inForce = new Set<string>();
  const subscription: Subscription = {
    hears: (channel) => connection.host.alive && inForce.has(channel),
    send: (channel, message) =>
      connection.push(
        () => wanted.has(channel) && listener.onMessage(channel, message),
        () => wanted.size > 0 && listener.onResubscribed(),
      ),
  };
  // The server learns the whole set each time, as it does from a real subscriber that has reconnected.
  const update = (): Promise<void> => connection.request(() => void (inForce = new Set(wanted)), 'resend');

  node.subscriptions.add(subscription);
  return {
    subscribe(channel) {
      wanted.add(channel);
      return update();
    },
    unsubscribe(channel) {
      wanted.delete(channel);
      return update();
    },
    close() {
      wanted.clear();
      node.subscriptions.delete(subscription);
    },
  };
}
