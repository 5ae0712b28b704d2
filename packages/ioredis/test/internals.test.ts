import { Cluster, Redis } from 'ioredis';
import { ioredisAdapter } from '@redlatch/ioredis';

test.each([
  ['manuallyClosing', () => new Redis({ lazyConnect: true })],
  ['startupNodes', () => new Cluster([{ host: '127.0.0.1', port: 1 }], { lazyConnect: true })],
])('a client without %s is refused at once', (field, create) => {
  const client = create();
  expect(() => ioredisAdapter(client)).not.toThrow();
  delete client[field];
  expect(() => ioredisAdapter(client)).toThrow(`has no \`${field}\``);
});

test('a client that builds its commands another way is refused at once', () => {
  const client = Object.assign(new Redis({ lazyConnect: true }), { ping: async () => 'PONG' });
  expect(() => ioredisAdapter(client)).toThrow('has no `Command` class');
});
