// Plain JavaScript, because child processes load this file too. There it gets the built packages.

let template;

/** `createClient` builds a class for each new URL, which takes longer than most tests. `duplicate` does not. */
function nodeRedisClient(url, options) {
  const { createClient } = require('redis');
  const settings = { url, socket: { reconnectStrategy: 50 }, ...options };
  return options ? createClient(settings) : (template ??= createClient()).duplicate(settings);
}

const drivers = {
  async ioredis(url, options) {
    const { Redis } = require('ioredis');
    const raw = new Redis(url, { lazyConnect: true, retryStrategy: () => 50, ...options });
    raw.on('error', () => {});
    await raw.connect();
    return { raw, adapter: require('@redlatch/ioredis').ioredisAdapter(raw), close: () => raw.disconnect() };
  },

  async 'node-redis'(url, options) {
    const raw = nodeRedisClient(url, options);
    raw.on('error', () => {});
    await raw.connect();
    const close = () => raw.isOpen && raw.destroy();
    return { raw, adapter: require('@redlatch/node-redis').nodeRedisAdapter(raw), close };
  },
};

/** A connected Redis client (`raw`), its `adapter`, and `close()`. */
exports.connect = (driver, url, options) => drivers[driver](url, options);

/** A lock client: a Redlock client when there are several adapters. */
exports.createClient = (adapters, options) => {
  const { createLockClient, createRedlockClient } = require('redlatch');
  return adapters.length > 1
    ? createRedlockClient({ nodes: adapters, ...options })
    : createLockClient({ redis: adapters[0], ...options });
};

/** Every kind of lock, by a name that can be sent to a child process. */
exports.getters = {
  lock: (locks, name, options) => locks.getLock(name, options),
  fair: (locks, name, options) => locks.getFairLock(name, options),
  write: (locks, name, options) => locks.getReadWriteLock(name, options).writeLock(),
  read: (locks, name, options) => locks.getReadWriteLock(name, options).readLock(),
  semaphore: (locks, name, options) => locks.getSemaphore(name, { permits: 1, ...options }),
  multi: (locks, name, options) =>
    locks.getMultiLock(Array.isArray(name) ? name : [name, `${name}+`], options),
  striped: (locks, name, options) => locks.getStripedLock(name, { stripes: 4, ...options }).for('sku'),
  simple: (locks, name, options) => locks.getSimpleLock(name, options),
  redisson: (locks, name, options) => locks.getRedissonLock(name, options),
};
