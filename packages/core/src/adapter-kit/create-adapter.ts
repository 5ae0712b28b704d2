import type { RedisAdapter } from '../adapter.js';
import { LaneConfirmer } from './confirmer.js';
import { Dialer } from './dialer.js';
import type { Driver } from './driver.js';
import { plainError } from './plain-error.js';
import { scanPrimaries } from './scan.js';
import { HealingSubscriber } from './subscriber.js';

function rethrowPlain(error: unknown): never {
  throw plainError(error);
}

/** Builds an adapter from a driver, adding reconnection, Cluster routing, deadlines and shutdown. */
export function createAdapter(driver: Driver): RedisAdapter {
  const dialer = new Dialer(driver);
  return {
    topology: driver.topology,
    keyPrefix: driver.keyPrefix,
    get address() {
      return driver.address;
    },
    isClosed: () => driver.isClosed(),
    run(call) {
      try {
        dialer.assertUsable();
        return driver.run(call).catch(rethrowPlain);
      } catch (error) {
        return Promise.reject(plainError(error));
      }
    },
    scan: (glob) => scanPrimaries(dialer, glob),
    openSubscriber: (listener) => new HealingSubscriber(dialer, listener),
    openConfirmer: () => new LaneConfirmer(dialer),
  };
}
