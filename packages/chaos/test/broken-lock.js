// The real library with flaws for each part of the checker to find.
const { randomUUID } = require('node:crypto');
const { createLockClient } = require('redlatch');

const LEAVE_KEY = "redis.call('SET', KEYS[1], '1') return 'ok'";

/** Every hold of the lock has the same token. */
function withoutFencing(lock) {
  const spoil = (hold) =>
    hold &&
    new Proxy(hold, {
      get: (_, key) =>
        key === 'fencingToken' ? 1 : typeof hold[key] === 'function' ? hold[key].bind(hold) : hold[key],
    });
  return {
    lock: (options) => lock.lock(options).then(spoil),
    tryLock: (options) => lock.tryLock(options).then(spoil),
    withLock: (fn, options) => lock.withLock((hold) => fn(spoil(hold)), options),
  };
}

exports.createLockClient = (options) => {
  // Under a prefix of its own, each process excludes only itself.
  const locks = createLockClient({ ...options, prefix: `p${randomUUID()}` });
  const forever = () => new Promise(() => {});
  const flaws = {
    // It does not even exclude its own process, and gives the store no means to tell.
    getLock: () => withoutFencing(locks.getLock(randomUUID())),
    getStripedLock: () => ({ for: () => ({ lock: forever, tryLock: forever, withLock: forever }) }),
    getSimpleLock: (key) => {
      options.redis.run({ command: 'EVAL', script: LEAVE_KEY, keys: ['stray'], args: [] }).catch(() => {});
      return locks.getSimpleLock(key);
    },
  };
  return new Proxy(locks, { get: (_, key) => flaws[key] ?? locks[key].bind(locks) });
};
