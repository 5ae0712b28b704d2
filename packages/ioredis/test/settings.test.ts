import { once } from 'node:events';
import { inspect } from 'node:util';
import { ioredisAdapter } from '@redlatch/ioredis';
import { startProxy, startRedis, waitFor } from '@redlatch/testing';
import { createClient } from 'redis';
import { LockConfigError } from 'redlatch';
import { deaf, exercise, ping } from '../../core/test/topology/exercise';
import { versions } from './clients';

const PASSWORD = 'p@ss/w0rd';
let server;
const cleanups = [];
beforeAll(async () => (server = await startRedis({ password: PASSWORD })));
afterEach(() => Promise.all(cleanups.splice(0).map((cleanup) => cleanup())));
afterAll(() => server.stop());

describe.each(versions)('%s', (_, { Redis, Cluster }) => {
  function open(url, options = {}) {
    const client = new Redis(url, options).on('error', () => {});
    cleanups.push(() => client.disconnect());
    return client;
  }

  test.each([
    { lazyConnect: true, db: 5 },
    { protocol: 2 },
    { protocol: 3, replyMapping: 'resp3' },
    { enableAutoPipelining: true, keyPrefix: Buffer.from('bytes:') },
    { commandTimeout: 20_000, socketTimeout: 20_000, maxRetriesPerRequest: null },
  ])('works with %j', (options) => exercise(ioredisAdapter(open(server.url, options))));

  test('works over TLS', async () => {
    await using secure = await startRedis({ tls: true, password: PASSWORD });
    await exercise(ioredisAdapter(open(secure.url, { tls: { ca: secure.tlsCa } })));
  });

  test('follows the database that select() chose', async () => {
    const client = open(server.url);
    await client.select(7);
    await exercise(ioredisAdapter(client));
  });

  test('connects nothing until it is used', () => {
    const client = open(server.url, { lazyConnect: true });
    const duplicate = jest.spyOn(client, 'duplicate');
    const adapter = ioredisAdapter(client);
    adapter.openSubscriber(deaf);
    adapter.openConfirmer();
    expect([client.status, adapter.isClosed(), duplicate.mock.calls]).toEqual(['wait', false, []]);
  });

  test('puts no listener on the client', async () => {
    const client = open(server.url);
    await client.ping();
    const listeners = () => client.eventNames().map((name) => [name, client.listenerCount(name)]);
    const before = listeners();
    const subscribers = Array.from({ length: 15 }, () => ioredisAdapter(client).openSubscriber(deaf));
    await Promise.all(subscribers.map((subscriber) => subscriber.subscribe('channel', false)));
    expect(listeners()).toEqual(before);
  });

  test('its own connections come back although the client would not, nor queue', async () => {
    const client = open(server.url, {
      retryStrategy: null,
      enableOfflineQueue: false,
      autoResubscribe: false,
    });
    await once(client, 'ready');
    const onResubscribed = jest.fn();
    await ioredisAdapter(client)
      .openSubscriber({ ...deaf, onResubscribed })
      .subscribe('channel', false);
    await server.command('CLIENT', 'KILL', 'TYPE', 'pubsub');
    await waitFor(() => onResubscribed.mock.calls.length === 1);
  });

  test('subscriptions return once a closed client is connected and used again', async () => {
    const client = open(server.url);
    const adapter = ioredisAdapter(client);
    const onResubscribed = jest.fn();
    await adapter.openSubscriber({ ...deaf, onResubscribed }).subscribe('reopened', false);
    await client.quit();
    await waitFor(async () => (await server.command('PUBLISH', 'reopened', '')) === 0);
    await client.connect();
    await adapter.run(ping);
    await waitFor(() => onResubscribed.mock.calls.length === 1);
  });

  test('a subscription made during an outage is confirmed after it', async () => {
    const proxy = await startProxy(server);
    cleanups.push(() => proxy.stop());
    proxy.refuse();
    const client = open(proxy.url, { password: PASSWORD });
    const subscribed = ioredisAdapter(client).openSubscriber(deaf).subscribe('outage', false);
    await new Promise((resolve) => client.once('reconnecting', resolve));
    proxy.heal();
    await subscribed;
    expect(await server.command('PUBLISH', 'outage', '')).toBe(1);
  });

  test('a client closed between two connection attempts counts as closed', async () => {
    await using gone = await startRedis();
    const client = open(gone.url, { retryStrategy: () => 60_000 });
    const adapter = ioredisAdapter(client);
    await client.ping();
    await gone.kill();
    await waitFor(() => client.status === 'reconnecting');
    expect(adapter.isClosed()).toBe(false);
    client.disconnect();
    expect(adapter.isClosed()).toBe(true);
  });

  test('a wrong password is named as the cause, and not shown', async () => {
    const adapter = ioredisAdapter(open(server.port, { host: server.host, password: 'wrong-secret' }));
    for (const call of [() => adapter.run(ping), () => adapter.openConfirmer().run(ping, 1, 50)]) {
      const error = await call().catch((reason) => reason);
      expect(error.message).toMatch(/^WRONGPASS/);
      expect(inspect(error, { depth: 9, showHidden: true })).not.toContain('wrong-secret');
    }
  });

  test('a Cluster node given as a URL is named without its password', () => {
    const { address } = ioredisAdapter(new Cluster([server.url], { lazyConnect: true }));
    expect(address).toBe(`cluster at ${server.host}:${server.port}`);
  });

  test('a Sentinel client for replicas is refused', () => {
    const sentinels = [{ host: server.host, port: server.port }];
    const client = new Redis({ sentinels, name: 'main', role: 'slave', lazyConnect: true });
    expect(() => ioredisAdapter(client)).toThrow(/role: 'master'/);
  });
});

test.each([
  ['a node-redis client', createClient(), /nodeRedisAdapter/],
  ['a promise', Promise.resolve(), /await it/],
  ['a URL', 'redis://:secret@localhost', /new Redis/],
  ['nothing', undefined, /new Redis/],
  ['options', { host: 'localhost' }, /new Redis/],
])('%s is refused, naming the fix', (_, junk, fix) => {
  expect(() => ioredisAdapter(junk)).toThrow(LockConfigError);
  expect(() => ioredisAdapter(junk)).toThrow(fix);
});
