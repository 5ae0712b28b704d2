import { inspect } from 'node:util';
import { nodeRedisAdapter } from '@redlatch/node-redis';
import { startRedis, waitFor } from '@redlatch/testing';
import { Redis } from 'ioredis';
import { createClient, createClientPool } from 'redis';
import { LockConfigError } from 'redlatch';
import { deaf, exercise, ping } from '../../core/test/topology/exercise';
import { versions } from './clients';

const PASSWORD = 'p@ss/w0rd';
let server;
const clients = [];
beforeAll(async () => (server = await startRedis({ password: PASSWORD })));
afterEach(() => clients.splice(0).forEach((client) => client.isOpen && client.destroy()));
afterAll(() => server.stop());

describe.each(versions)('%s', (_, redis) => {
  describe.each(['createClient', 'createClientPool'])('%s', (factory) => {
    function create(options = {}) {
      const client = redis[factory]({ url: server.url, ...options }).on('error', () => {});
      clients.push(client);
      return client;
    }
    const open = (options?) => create(options).connect();

    test.each([
      { RESP: 2, database: 5 },
      { RESP: 3, clientSideCache: { ttl: 0 } },
      { disableOfflineQueue: true, pingInterval: 1000, commandOptions: { timeout: 20_000 } },
    ])('works with %j', async (options) => exercise(nodeRedisAdapter(await open(options))));

    test('works over TLS', async () => {
      await using secure = await startRedis({ tls: true, password: PASSWORD });
      const client = await open({ url: `${secure.url}/2`, socket: { tls: true, ca: secure.tlsCa } });
      await exercise(nodeRedisAdapter(client));
    });

    test('works through a view with another type mapping and an aborted signal', async () => {
      const typeMapping = { [redis.RESP_TYPES.BLOB_STRING]: Buffer };
      const client = await open();
      await exercise(
        nodeRedisAdapter(client.withCommandOptions({ typeMapping, abortSignal: AbortSignal.abort() })),
      );
    });

    test('says to call connect(), and works once that is done', async () => {
      const client = create();
      const adapter = nodeRedisAdapter(client);
      await expect(adapter.run(ping)).rejects.toThrow(/connect\(\)/);
      await expect(adapter.openConfirmer().run(ping, 0, 50)).rejects.toThrow(/connect\(\)/);
      await expect(adapter.openSubscriber(deaf).subscribe('channel', false)).rejects.toThrow(/connect\(\)/);
      expect([client.isOpen, adapter.isClosed()]).toEqual([false, false]);
      await client.connect();
      await exercise(adapter);
      expect(adapter.address).toBe(`${server.host}:${server.port}`);
      await client.close();
      expect(adapter.isClosed()).toBe(true);
    });

    test('puts no listener on the client', async () => {
      const client = await open();
      const listeners = () => client.eventNames().map((name) => [name, client.listenerCount(name)]);
      const before = listeners();
      const subscribers = Array.from({ length: 15 }, () => nodeRedisAdapter(client).openSubscriber(deaf));
      await Promise.all(subscribers.map((subscriber) => subscriber.subscribe('channel', false)));
      expect(listeners()).toEqual(before);
    });

    test('its own connections come back although the client would not', async () => {
      const client = await open({ socket: { reconnectStrategy: false } });
      const onResubscribed = jest.fn();
      await nodeRedisAdapter(client)
        .openSubscriber({ ...deaf, onResubscribed })
        .subscribe('channel', false);
      await server.command('CLIENT', 'KILL', 'TYPE', 'pubsub');
      await waitFor(() => onResubscribed.mock.calls.length === 1);
    });

    test('`subscriber` supplies the settings for pub/sub, and is left unconnected', async () => {
      await server.command('ACL', 'SETUSER', 'deaf', 'on', '>secret', '~*', '&*', '+@all', '-subscribe');
      const client = await open({ url: `redis://deaf:secret@${server.host}:${server.port}` });
      const subscriber = redis.createClient({ url: server.url });
      await exercise(nodeRedisAdapter(client, { subscriber }));
      expect(subscriber.isOpen).toBe(false);
    });

    test('a password that has been revoked is named as the cause, and not shown', async () => {
      await server.command('ACL', 'SETUSER', 'revoked', 'on', '>old-secret', '~*', '+@all');
      const client = await open({ url: `redis://revoked:old-secret@${server.host}:${server.port}` });
      await server.command('ACL', 'SETUSER', 'revoked', 'resetpass');
      const error = await nodeRedisAdapter(client)
        .openConfirmer()
        .run(ping, 1, 50)
        .catch((reason) => reason);
      expect(error.message).toMatch(/^WRONGPASS/);
      expect(inspect(error, { depth: 9, showHidden: true })).not.toContain('old-secret');
    });
  });

  test('follows the database that select() chose', async () => {
    const client = await redis.createClient({ url: server.url }).connect();
    clients.push(client);
    await client.select(7);
    await exercise(nodeRedisAdapter(client));
  });

  test('a cluster or sentinel that is not connected says to call connect()', async () => {
    const cluster = nodeRedisAdapter(redis.createCluster({ rootNodes: [{ url: server.url }] }));
    const sentinelRootNodes = [{ host: server.host, port: server.port }];
    const sentinel = nodeRedisAdapter(redis.createSentinel({ name: 'main', sentinelRootNodes }));
    await expect(cluster.run(ping)).rejects.toThrow(/connect\(\)/);
    await expect(sentinel.run(ping)).rejects.toThrow(/connect\(\)/);
    expect(cluster.address).toBe(`cluster at ${server.host}:${server.port}`);
  });
});

test.each([
  ['an ioredis client', [new Redis({ lazyConnect: true })], /ioredisAdapter/],
  ['a promise', [Promise.resolve()], /await it/],
  ['a URL', ['redis://:secret@localhost'], /createClient/],
  ['nothing', [], /createClient/],
  ['a pool as subscriber', [createClient(), { subscriber: createClientPool() }], /`subscriber` must/],
  ['a subscriber without its braces', [createClient(), createClient()], /\{ subscriber \}/],
  ['an unknown option', [createClient(), { sub: createClient() }], /\{ subscriber \}/],
])('%s is refused, naming the fix', (_, args, fix) => {
  expect(() => nodeRedisAdapter(...args)).toThrow(LockConfigError);
  expect(() => nodeRedisAdapter(...args)).toThrow(fix);
});
