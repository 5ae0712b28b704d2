// Each library's lock behind one interface: `lock(leaseMs)` and `tryLock()` resolve to a hold, the latter to null
// when it is busy. A lease of 0 means renewal, where the library has it.
const { randomUUID } = require('node:crypto');
const { setTimeout: sleep } = require('node:timers/promises');
const { Mutex, RedlockMutex } = require('redis-semaphore');
const Redlock4 = require('redlock');
const { default: Redlock5, ExecutionError } = require('redlock5');

const DEFAULT_LEASE_MS = 30_000;
/** Redlatch stands aside for 75 ms, which is sure to let in only those who poll at least as often. */
const POLLING = { retryDelay: 50, retryJitter: 20 };
const DELETE = "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0";

const redlatch = (lock) => ({
  lock: (leaseMs) => lock.lock(leaseMs ? { leaseMs } : undefined),
  tryLock: () => lock.tryLock(),
});

const nullIf = (Busy) => (error) => (error instanceof Busy ? null : Promise.reject(error));

function semaphore(create, watchdogMs) {
  const acquire = async (options) => {
    const mutex = create({ lockTimeout: watchdogMs, refreshInterval: watchdogMs / 3, ...options });
    return (await mutex.tryAcquire()) ? { unlock: () => mutex.release() } : null;
  };
  return {
    lock: (leaseMs) =>
      acquire({ acquireTimeout: Infinity, ...(leaseMs && { lockTimeout: leaseMs, refreshInterval: 0 }) }),
    tryLock: () => acquire({ acquireAttemptsLimit: 1 }),
  };
}

module.exports = ({ locks, clients }, watchdogMs) => ({
  redisson: (name) => redlatch(locks.getRedissonLock(name)),
  fenced: (name) => redlatch(locks.getRedissonLock(name, { fenced: true })),
  owned: (name) => redlatch(locks.getRedissonLock(name, { owner: randomUUID() })),
  simple: (key) => redlatch(locks.getSimpleLock(key)),

  'redlock 4': (key) => ({
    lock: (leaseMs) =>
      new Redlock4(clients, { ...POLLING, retryCount: -1 }).lock(key, leaseMs || DEFAULT_LEASE_MS),
    tryLock: () =>
      new Redlock4(clients, { retryCount: 0 }).lock(key, DEFAULT_LEASE_MS).catch(nullIf(Redlock4.LockError)),
  }),

  'redlock 5': (key) => {
    const acquire = async (leaseMs, retryCount) => {
      const redlock = new Redlock5(clients, { ...POLLING, retryCount });
      const held = await redlock.acquire([key], leaseMs || DEFAULT_LEASE_MS).catch(nullIf(ExecutionError));
      return held && { unlock: () => held.release() };
    };
    // Until its retries end, it keeps each node that it has won and counts it against itself. With `retryCount: -1`,
    // two split votes would shut everybody out for a whole lease.
    const lock = async (leaseMs) => (await acquire(leaseMs, 10)) ?? lock(leaseMs);
    return { lock, tryLock: () => acquire(0, 0) };
  },

  'redis-semaphore': (key) => {
    // The package puts this prefix back.
    const name = key.replace(/^mutex:/, '');
    return semaphore(
      (options) =>
        clients.length > 1 ? new RedlockMutex(clients, name, options) : new Mutex(clients[0], name, options),
      watchdogMs,
    );
  },

  'SET NX': (key) => {
    const tryLock = async (leaseMs) => {
      const token = randomUUID();
      const taken = await clients[0].set(key, token, 'PX', leaseMs || DEFAULT_LEASE_MS, 'NX');
      return taken && { unlock: () => clients[0].eval(DELETE, 1, key, token) };
    };
    const lock = async (leaseMs) => (await tryLock(leaseMs)) ?? sleep(50, leaseMs).then(lock);
    return { lock, tryLock };
  },
});
