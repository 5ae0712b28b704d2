import {
  createRedlockClient,
  LockConfigError,
  LockUnavailableError,
  type RedisAdapter,
  type RedlockClient,
} from 'redlatch';
import { DRIVERS, failureOf, times, type Scope } from '../support/index.js';
import { connect } from '../support/open.cjs';
import { behindProxies, EXCLUSIVE_KINDS, forSimulatedKinds, freeOn, onNodes, takenOn } from './quorum.js';

function clientOn(scope: Scope, nodes: RedisAdapter[]) {
  const locks = createRedlockClient({ nodes, prefix: scope.prefix });
  scope.defer(() => locks.close());
  return locks;
}

function adaptersFor(scope: Scope, urls: string[]): Promise<RedisAdapter[]> {
  return Promise.all(urls.map(async (url) => (await scope.connect(url)).adapter));
}

onNodes(3, 'nodes may mix adapters, in any order', async (scope) => {
  const [first, second] = await times(2, async (client) => {
    const nodes = await times(3, async (node) => {
      const connection = await connect(DRIVERS[(client + node) % 2], scope.servers[node].url);
      scope.defer(() => connection.close());
      return connection.adapter;
    });
    return clientOn(scope, client ? nodes.reverse() : nodes).getLock(scope.name);
  });
  const hold = await first.lock();
  await takenOn(scope);
  expect(await second.tryLock()).toBeNull();
  const next = second.withLock(({ fencingToken }) => fencingToken);
  await hold.unlock();
  expect(await next).toBeGreaterThan(hold.fencingToken);
  await freeOn(scope);
});

onNodes(3, 'the kinds that need one order are not offered', async (scope) => {
  const locks = await scope.client();
  expect(() => locks.getFairLock(scope.name)).toThrow();
  expect(() => locks.getSemaphore(scope.name, { permits: 2 })).toThrow();
});

onNodes(3, 'no nodes, a raw client and a Cluster are refused at once', async (scope) => {
  const [a, b, c] = await Promise.all(scope.servers.map(({ url }) => scope.connect(url)));
  const cluster = Object.create(c.adapter, { topology: { value: 'cluster' } });
  expect(() => clientOn(scope, [])).toThrow(LockConfigError);
  expect(() => clientOn(scope, [a.adapter, b.adapter, c.raw as never])).toThrow(/Adapter\(/);
  expect(() => clientOn(scope, [a.adapter, b.adapter, cluster])).toThrow(/Cluster/);
});

onNodes(3, 'one adapter given twice is refused at once', async (scope) => {
  const [a, b] = await adaptersFor(scope, [scope.servers[0].url, scope.servers[1].url]);
  expect(() => clientOn(scope, [a, b, a])).toThrow(LockConfigError);
});

const ALIASES: Record<string, (scope: Scope) => Promise<string> | string> = {
  'a second connection': (scope) => scope.servers[0].url,
  'a proxy': async (scope) => (await scope.proxies())[0].url,
  'another database': (scope) => `${scope.servers[0].url}/1`,
  'another database behind a proxy': async (scope) => `${(await scope.proxies())[0].url}/1`,
};

for (const [alias, urlOf] of Object.entries(ALIASES)) {
  const lockWith = async (scope: Scope, third: string, beforeUse = () => {}) => {
    const nodes = await adaptersFor(scope, [scope.servers[0].url, await urlOf(scope), third]);
    beforeUse();
    let locks: RedlockClient | undefined;
    return async () => (locks ??= clientOn(scope, nodes)).getLock(scope.name).withLock(() => {});
  };

  onNodes(3, `a fresh server given again through ${alias} is refused`, async (scope) => {
    const attempt = await lockWith(scope, scope.servers[1].url);
    await expect(attempt()).rejects.toThrow(LockConfigError);
    await freeOn(scope);
  });

  onNodes(3, `a server in use cannot make a majority with itself through ${alias}`, async (scope) => {
    const { proxies } = await behindProxies(scope);
    const attempt = await lockWith(scope, proxies[1].url, () => proxies[1].swallow());
    await expect(attempt()).rejects.toThrow(LockConfigError);
    proxies[1].heal();
    await expect(attempt()).rejects.toThrow(/same server/);
    await freeOn(scope);
  });
}

onNodes(5, "no quorum is LockUnavailableError, with each node's cause", async (scope) => {
  const nodes = await scope.ownServers();
  const { locks, proxies } = await behindProxies(scope);
  proxies[0].swallow();
  await nodes[1].command('CONFIG', 'SET', 'maxmemory', '1');
  await nodes[2].command('ACL', 'SETUSER', 'default', '-evalsha', '-eval');

  const error = await failureOf(locks.getLock(scope.name).tryLock());
  expect(error).toBeInstanceOf(LockUnavailableError);
  expect(error.message).toMatch(new RegExp(`:${proxies[0].port}\\b`));
  expect(error.message).toMatch(new RegExp(`:${proxies[1].port}\\b.*OOM`));
  expect(error.message).toMatch(new RegExp(`:${proxies[2].port}\\b.*NOPERM`));
  await freeOn(scope, nodes.slice(3));
});

forSimulatedKinds(
  EXCLUSIVE_KINDS,
  'no quorum is an error and never null, until the nodes return',
  async (scope, get) => {
    const { locks, proxies } = await behindProxies(scope, 1000);
    proxies[0].refuse();
    proxies[1].refuse();
    await expect(get(locks).tryLock()).rejects.toThrow(LockUnavailableError);
    await expect(get(locks).isLocked()).rejects.toThrow(LockUnavailableError);
    await expect(get(locks).lock()).rejects.toThrow(LockUnavailableError);

    const waiting = get(locks).withLock(() => 'granted', { waitMs: 30_000 });
    proxies[0].heal();
    expect(await waiting).toBe('granted');
  },
);
