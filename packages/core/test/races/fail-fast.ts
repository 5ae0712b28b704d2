import type { LockClient } from 'redlatch';
import { waitFor, type Scope } from '../support/index.js';
import { createClient } from '../support/open.cjs';

const NO_OFFLINE_QUEUE = {
  ioredis: { maxRetriesPerRequest: 0 },
  'node-redis': { disableOfflineQueue: true },
};

/** A client behind proxies whose driver fails its commands in an outage. `failures` counts those for each server. */
export async function openFailFast(scope: Scope) {
  const proxies = await scope.proxies();
  const failures = proxies.map(() => 0);
  const adapters = await Promise.all(
    proxies.map(async ({ url }, index) => {
      const { adapter } = await scope.connect(url, NO_OFFLINE_QUEUE[scope.driver]);
      const { run } = adapter;
      adapter.run = (call) => run(call).catch((error) => (failures[index]++, Promise.reject(error)));
      return adapter;
    }),
  );
  const locks = createClient(adapters, { prefix: scope.prefix }) as LockClient;
  scope.defer(() => locks.close());
  scope.defer(() => proxies.forEach((proxy) => proxy.heal()));
  await locks.getLock('warm-up').withLock(() => {});
  return { locks, proxies, failures };
}

export function failing(failures: number[], least: number): Promise<void> {
  return waitFor(() => failures.every((count) => count >= least), { message: 'commands to fail' });
}
