import { createClient, createCluster, createSentinel } from 'redis';
import { nodeRedisAdapter } from '@redlatch/node-redis';

const node = { host: '127.0.0.1', port: 1 };

/** The client as a later version might be, which has given `field` another name. */
function without(client: object, field: string): never {
  const later = Object.assign(Object.create(client), { [`${field}V2`]: undefined });
  return new Proxy(later, {
    has: (_, name) => name !== field && name in client,
    get: (_, name) => (name === field ? undefined : client[name]),
  }) as never;
}

test.each([
  ['_keyPrefix', () => createClient({ keyPrefix: 'app:' })],
  ['_self', () => createClient()],
  ['_commandOptions', () => createClient()],
  ['_options', () => createCluster({ rootNodes: [{ socket: node }] })],
  ['_slots', () => createCluster({ rootNodes: [{ socket: node }] })],
  ['_execute', () => createSentinel({ name: 'primary', sentinelRootNodes: [node] })],
])('a client without %s is refused at once', (field, create) => {
  expect(() => nodeRedisAdapter(create())).not.toThrow();
  expect(() => nodeRedisAdapter(without(create(), field))).toThrow(`has no \`${field}\``);
});
