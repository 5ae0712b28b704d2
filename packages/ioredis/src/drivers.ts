import type { Cluster, ClusterNode, Redis } from 'ioredis';
import { LockConfigError, type Driver, type Endpoint } from 'redlatch';
import { dial } from './dial.js';
import { closingOf, selectedDatabaseOf, startupNodesOf } from './internals.js';
import { scriptRunner } from './runner.js';

export function serverDriver(client: Redis): Driver {
  const { sentinels, name, role, path } = client.options;
  if (sentinels && role !== 'master') {
    throw new LockConfigError(
      "Locks need the primary. Give ioredisAdapter() a client with `role: 'master'`.",
    );
  }
  return {
    ...commonTo(client),
    topology: sentinels ? 'sentinel' : 'standalone',
    address: sentinels ? `${String(name)} via ${describe(sentinels[0])}` : (path ?? describe(client.options)),
    dial: (request) => dial(client, { db: selectedDatabaseOf(client) ?? client.options.db }, request),
  };
}

export function clusterDriver(client: Cluster): Driver {
  const { natMap } = client.options;
  const startupNodes = startupNodesOf(client);
  // Kept because the client forgets its nodes while it reconnects.
  let known: Redis[] = [];
  const nodes = (): Redis[] => {
    const present = client.nodes();
    if (present.length > 0) known = present;
    return known;
  };

  return {
    ...commonTo(client),
    topology: 'cluster',
    address: `cluster at ${describe(startupNodes[0])}`,
    cluster: {
      async seeds() {
        // Like any first command, this starts a lazy client and waits until it has found its nodes.
        if (nodes().length === 0) await client.ping();
        return nodes().map(endpointOf);
      },
      locate(announced) {
        const address = describe(announced);
        return (typeof natMap === 'function' ? natMap(address) : natMap?.[address]) ?? announced;
      },
    },
    async dial(request) {
      // A startup node may have a password of its own.
      const template = nodes().find((node) => describe(node.options) === describe(request.node)) ?? known[0];
      if (!template) throw new Error('No Cluster node is known yet');
      return dial(template, { ...request.node }, request);
    },
  };
}

function commonTo(client: Redis | Cluster): Pick<Driver, 'keyPrefix' | 'isClosed' | 'run'> {
  const keyPrefix = (client.options.keyPrefix as string | Buffer | undefined)?.toString() ?? '';
  const isClosing = closingOf(client);
  return {
    keyPrefix,
    run: scriptRunner(client, keyPrefix),
    isClosed() {
      const { status } = client;
      // ioredis 5 never reaches 'end' if closed between two attempts, nor does its Cluster if closed during one.
      const stalled = client.isCluster ? status !== 'connecting' : status === 'reconnecting';
      return status === 'end' || (stalled && isClosing());
    },
  };
}

function endpointOf({ options }: Redis): Endpoint {
  return { host: options.host ?? 'localhost', port: options.port ?? 6379 };
}

/** Host and port alone: a node given as a URL may hold a password. */
function describe(node: ClusterNode | undefined): string {
  if (typeof node === 'string')
    return node
      .replace(/^\w+:\/\//, '')
      .replace(/^.*@/s, '')
      .replace(/[/?].*/s, '');
  if (typeof node === 'number') return `localhost:${node}`;
  return `${node?.host ?? 'localhost'}:${node?.port ?? 6379}`;
}
