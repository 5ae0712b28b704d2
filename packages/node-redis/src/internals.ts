// Every read of what node-redis does not document. A release that changes one of these must fail here, and not lock wrongly.
import { type Endpoint, LockConfigError } from 'redlatch';
import type { AnyClient, Client, Cluster, Sentinel } from './clients.js';

export interface ClusterOptions {
  rootNodes: { url?: string; socket?: Partial<Endpoint> }[];
  nodeAddressMap?: Record<string, Endpoint> | ((address: string) => Endpoint | undefined);
}

function unsupported(field: string): LockConfigError {
  return new LockConfigError(
    `This version of node-redis has no \`${field}\`, which nodeRedisAdapter() needs. Update Redlatch.`,
  );
}

function read<T>(holder: object, field: string): T {
  if (!(field in holder)) throw unsupported(field);
  return Reflect.get(holder, field) as T;
}

/** A prefix that went unnoticed would have upgraded processes lock other keys than the rest. */
export function keyPrefixOf(client: AnyClient): string {
  if ('_keyPrefix' in client)
    return read<string | Buffer | undefined>(client, '_keyPrefix')?.toString() ?? '';
  // node-redis 5 has no prefixes, and nothing that is named for one.
  let isRenamed = false;
  for (let level: object | null = client; level; level = Reflect.getPrototypeOf(level))
    isRenamed ||= Object.getOwnPropertyNames(level).some((name) => /keyprefix/i.test(name));
  if (isRenamed) throw unsupported('_keyPrefix');
  return '';
}

/** What a view of a client, and the client itself, set for every command. */
export function commandOptionsOf(client: Client): object {
  return {
    ...read<object>(read(client, '_self'), '_commandOptions'),
    ...read<object>(client, '_commandOptions'),
  };
}

export function clusterOptionsOf(cluster: Cluster): ClusterOptions {
  return read(cluster, '_options');
}

/** Gives a function that makes the client read the slot map again. */
export function rediscoveryOf(cluster: Cluster): (startWith: Client) => Promise<void> {
  const slots = read<object>(cluster, '_slots');
  return read<(startWith: Client) => Promise<void>>(slots, 'rediscover').bind(slots);
}

/** Gives a function that resolves to the client for the present primary. */
export function primaryClientOf(sentinel: Sentinel): () => Promise<Client> {
  const execute = read<(isReadonly: false, task: (client: Client) => Client) => Promise<Client>>(
    sentinel,
    '_execute',
  );
  return () => execute.call(sentinel, false, (client) => client);
}
