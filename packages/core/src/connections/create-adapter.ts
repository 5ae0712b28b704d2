import type { RedisAdapter } from '../adapter.js';
import { PipelinedConfirmer } from './confirmer.js';
import { Pool } from './pool.js';
import type { Driver } from './driver.js';
import { plainError } from './plain-error.js';
import { scanPrimaries } from './scan.js';
import { HealingSubscriber } from './subscriber.js';

function rethrowPlain(error: unknown): never {
  throw plainError(error);
}

/** Builds an adapter from a driver, adding reconnection, Cluster routing, deadlines and shutdown. */
export function createAdapter(driver: Driver): RedisAdapter {
  const pool = new Pool(driver);
  return {
    topology: driver.topology,
    keyPrefix: driver.keyPrefix,
    get address() {
      return driver.address;
    },
    isClosed: () => driver.isClosed(),
    run(call) {
      try {
        pool.assertUsable();
        return driver.run(call).catch(rethrowPlain);
      } catch (error) {
        return Promise.reject(plainError(error));
      }
    },
    scan: (glob) => scanPrimaries(pool, glob),
    openSubscriber: (listener) => new HealingSubscriber(pool, listener),
    openConfirmer: () => new PipelinedConfirmer(pool),
  };
}
