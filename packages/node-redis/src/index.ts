import { createAdapter, LockConfigError, scriptArguments, type RedisAdapter } from 'redlatch';
import type { AnyClient, Client, Cluster, Pool, Sentinel } from './clients.js';
import { clusterRoute } from './cluster-route.js';
import { dial } from './dial.js';
import { keyPrefixOf } from './internals.js';
import type { Route } from './route.js';
import { clientRoute, poolRoute, sentinelRoute } from './server-routes.js';

/** A client, pool, cluster or sentinel, described by shape so that any modules, scripts and RESP version fit. */
export interface NodeRedisClient {
  readonly isOpen: boolean;
  connect(): Promise<unknown>;
  sendCommand(...args: never[]): Promise<unknown>;
}

export interface NodeRedisAdapterOptions {
  /**
   * A `createClient()` whose settings the wake-up connection copies, for when pub/sub needs another address or
   * user. It is only read, and need not be connected.
   */
  subscriber?: NodeRedisClient;
}

/** Lets Redlatch use a node-redis client, pool, cluster or sentinel. It stays yours to connect and close. */
export function nodeRedisAdapter(
  client: NodeRedisClient,
  options: NodeRedisAdapterOptions = {},
): RedisAdapter {
  const route = routeOf(client);
  const subscriber = subscriberOf(options);
  const state: AnyClient = client;
  const keyPrefix = keyPrefixOf(state);

  // node-redis reports a closed client and a new one alike.
  let wasOpen = false;
  const isOpen = (): boolean => {
    wasOpen ||= state.isOpen || Boolean(state.socketEpoch);
    return state.isOpen;
  };
  isOpen();

  return createAdapter({
    topology: route.topology,
    cluster: route.cluster,
    keyPrefix,
    get address() {
      return route.address();
    },
    isClosed: () => !isOpen() && wasOpen,
    assertUsable() {
      if (isOpen()) return;
      throw new Error('The node-redis client is not connected: call `await client.connect()` first');
    },
    run: (call) => route.send(scriptArguments([call.command], call, keyPrefix)) as Promise<string>,
    dial: (request) =>
      subscriber && request.purpose === 'channels' ? dial(subscriber, request) : route.dial(request),
  });
}

function routeOf(value: unknown): Route {
  const client = Object(value) as Record<string, unknown>;
  if (typeof client.withTypeMapping === 'function') {
    if ('masters' in client) return clusterRoute(value as Cluster);
    if ('getMasterNode' in client) return sentinelRoute(value as Sentinel);
    if ('totalClients' in client) return poolRoute(value as Pool);
    if (isSingleClient(value)) return clientRoute(value);
  }
  let fix = 'Pass it the result of createClient(), createClientPool(), createCluster() or createSentinel().';
  if (typeof client.status === 'string' && 'isCluster' in client) {
    fix = 'This is an ioredis client: use ioredisAdapter() from @redlatch/ioredis.';
  } else if (typeof client.openSubscriber === 'function') {
    fix = 'This is an adapter already: use it as it is.';
  } else if (typeof client.then === 'function') {
    fix = 'This is a promise: await it first.';
  }
  throw new LockConfigError(`nodeRedisAdapter() needs a client of node-redis 5 or 6. ${fix}`);
}

function subscriberOf(options: unknown): Client | undefined {
  const { subscriber, ...others } = Object(options) as Record<string, unknown>;
  if (typeof options !== 'object' || isSingleClient(options) || Object.keys(others).length > 0) {
    throw new LockConfigError('The second argument of nodeRedisAdapter() may only be `{ subscriber }`.');
  }
  if (subscriber === undefined || isSingleClient(subscriber)) return subscriber;
  throw new LockConfigError(
    '`subscriber` must be the result of createClient() from node-redis, or left out.',
  );
}

function isSingleClient(value: unknown): value is Client {
  return 'isPubSubActive' in Object(value) && 'withTypeMapping' in Object(value);
}
