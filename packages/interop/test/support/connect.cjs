// Plain JavaScript, because the Node peer loads this file too. There it gets the built packages.
const { ioredisAdapter } = require('@redlatch/ioredis');
const { nodeRedisAdapter } = require('@redlatch/node-redis');
const { Cluster, Redis } = require('ioredis');
const { createClient, createCluster } = require('redis');
const { createLockClient, createRedlockClient } = require('redlatch');

const drivers = {
  async ioredis(url, cluster) {
    const raw = cluster ? new Cluster([url], { lazyConnect: true }) : new Redis(url, { lazyConnect: true });
    await raw.on('error', () => {}).connect();
    return { raw, adapter: ioredisAdapter(raw), close: () => raw.disconnect() };
  },

  async 'node-redis'(url, cluster) {
    const raw = cluster ? createCluster({ rootNodes: [{ url }] }) : createClient({ url });
    await raw.on('error', () => {}).connect();
    return { raw, adapter: nodeRedisAdapter(raw), close: () => raw.destroy() };
  },
};

exports.ADAPTERS = Object.keys(drivers);

/** A lock client and the Redis clients under it. Several `urls` make a Redlock client. */
exports.connect = async ({ adapter, urls, cluster, watchdogMs }) => {
  const connections = await Promise.all(urls.map((url) => drivers[adapter](url, cluster)));
  const nodes = connections.map((connection) => connection.adapter);
  const locks =
    nodes.length > 1
      ? createRedlockClient({ nodes, watchdogMs })
      : createLockClient({ redis: nodes[0], watchdogMs });
  const close = async () => {
    await locks.close();
    for (const connection of connections) connection.close();
  };
  return { locks, clients: connections.map(({ raw }) => raw), close };
};
