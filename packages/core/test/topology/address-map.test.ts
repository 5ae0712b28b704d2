import { ioredisAdapter } from '@redlatch/ioredis';
import { nodeRedisAdapter } from '@redlatch/node-redis';
import { startCluster, startProxy } from '@redlatch/testing';
import { versions as ioredisVersions } from '../../../ioredis/test/clients';
import { versions as nodeRedisVersions } from '../../../node-redis/test/clients';
import { ping } from './exercise';

function openIoredis({ Cluster }, natMap) {
  const client = new Cluster(Object.values(natMap), { natMap }).on('error', () => {});
  return { adapter: ioredisAdapter(client), close: () => client.disconnect(), ready: client.ping() };
}

function openNodeRedis({ createCluster }, nodeAddressMap) {
  const rootNodes = Object.values(nodeAddressMap).map((socket) => ({ socket }));
  const client = createCluster({ rootNodes, nodeAddressMap }).on('error', () => {});
  return { adapter: nodeRedisAdapter(client), close: () => client.destroy(), ready: client.connect() };
}

let cluster;
beforeAll(async () => (cluster = await startCluster()));
afterAll(() => cluster.stop());

test.each([
  ...ioredisVersions.map((version) => [...version, openIoredis]),
  ...nodeRedisVersions.map((version) => [...version, openNodeRedis]),
])("%s: the adapter's own connections go where the client's address map says", async (_, library, open) => {
  const proxies = await Promise.all(cluster.servers.map((server) => startProxy(server)));
  const { adapter, close, ready } = open(
    library,
    Object.fromEntries(
      cluster.servers.map(({ host, port }, index) => [
        `${host}:${port}`,
        { host, port: proxies[index].port },
      ]),
    ),
  );
  const confirmer = adapter.openConfirmer();
  try {
    await ready;
    expect((await confirmer.run(ping, 0, 5000)).reply).toBe('pong');
    for (const proxy of proxies) proxy.refuse();
    await expect(confirmer.run(ping, 0, 5000)).rejects.toThrow();
  } finally {
    confirmer.close();
    close();
    await Promise.all(proxies.map((proxy) => proxy.stop()));
  }
});
