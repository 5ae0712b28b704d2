import type * as Adapter from '@redlatch/ioredis';
// Early releases of ioredis 5 have no named export for Redis.
import Redis, { Cluster } from 'ioredis';
import { RECONNECT_MS, serverNameOf, type Connection, type Server, type Target } from './driver.js';
import { addressOf } from './endpoint.js';

function createClient(target: Target): Redis | Cluster {
  const { host, port, username, password, database, tls } = target.endpoints[0];
  const nodes = target.endpoints.map((node) => ({ host: node.host, port: node.port }));
  const access = { username, password, tls: tls ? { servername: serverNameOf(target) } : undefined };
  const retry = (): number => RECONNECT_MS;
  const common = { ...access, db: database, lazyConnect: true, retryStrategy: retry };
  switch (target.topology) {
    case 'standalone':
      return new Redis({ ...common, host, port });
    case 'cluster':
      return new Cluster(nodes, {
        redisOptions: access,
        lazyConnect: true,
        clusterRetryStrategy: retry,
        // A certificate names the host, not the address that ioredis would put in its place.
        dnsLookup: (hostname, use) => {
          use(null, hostname);
        },
      });
    case 'sentinel':
      return new Redis({
        ...common,
        name: target.name,
        sentinels: nodes,
        sentinelPassword: target.sentinelPassword,
        sentinelTLS: access.tls,
        enableTLSForSentinelMode: tls,
        failoverDetector: true,
      });
  }
}

export function open(target: Target, { ioredisAdapter }: typeof Adapter): Connection {
  const client = createClient(target);
  const adapter = ioredisAdapter(client);
  const serverOf = (node: Redis, address: string): Server => ({
    address,
    command: (name, ...args) => node.call(name, ...args),
  });
  return {
    adapter,
    connect: () =>
      new Promise((resolve, reject) => {
        // The event names the cause, and connect() even resolves after a refused SELECT.
        client.on('error', (error: Error & { lastNodeError?: Error }) => {
          reject(error.lastNodeError ?? error);
        });
        client.connect().then(resolve, reject);
      }),
    primaries: () =>
      client instanceof Cluster
        ? client.nodes('master').map((node) => serverOf(node, addressOf(node.options)))
        : [serverOf(client, adapter.address)],
  };
}
