import { routingKey, type Endpoint } from 'redlatch';
import { describe, PLAIN_REPLY, UNTIMED, type Cluster } from './clients.js';
import { dial } from './dial.js';
import { clusterOptionsOf, rediscoveryOf } from './internals.js';
import type { Route } from './route.js';

const REDISCOVER_EVERY_MS = 500;
/** Gives up on a command that is queued for a dead node, so that it can be sent to its successor. */
const WHILE_DEGRADED = { ...PLAIN_REPLY, timeout: REDISCOVER_EVERY_MS };
const STILL_CONNECTING = 'The Cluster client has not found its nodes yet';

export function clusterRoute(cluster: Cluster): Route {
  const { rootNodes, nodeAddressMap } = clusterOptionsOf(cluster);
  const readSlotMap = rediscoveryOf(cluster);
  const locate = ({ host, port }: Endpoint): Endpoint => {
    const address = describe({ host, port });
    const mapped = typeof nodeAddressMap === 'function' ? nodeAddressMap(address) : nodeAddressMap?.[address];
    return mapped ?? { host, port };
  };

  // node-redis 5 reads the slot map again only after MOVED, which a dead primary never sends.
  let rediscoverAt = 0;
  const rediscover = (): void => {
    const healthy = cluster.masters.find(({ client }) => client?.isReady)?.client;
    if (!healthy || performance.now() < rediscoverAt) return;
    rediscoverAt = performance.now() + REDISCOVER_EVERY_MS;
    readSlotMap(healthy).catch(() => undefined);
  };

  const [root] = rootNodes;
  return {
    topology: 'cluster',
    address: () => `cluster at ${root?.url ? new URL(root.url).host : describe(root?.socket)}`,
    cluster: { locate, seeds: () => Promise.resolve([...cluster.masters, ...cluster.replicas].map(locate)) },
    send(command) {
      if (cluster.masters.length === 0) throw new Error(STILL_CONNECTING);
      const degraded = cluster.masters.some(({ client }) => client?.isReady === false);
      if (degraded) rediscover();
      return cluster.sendCommand(
        routingKey(command[3] ?? ''),
        false,
        command,
        degraded ? WHILE_DEGRADED : UNTIMED,
      );
    },
    async dial(request) {
      const node = cluster.masters.find(({ client }) => client) ?? cluster.masters[0];
      if (!node) throw new Error(STILL_CONNECTING);
      return dial(node.client ?? (await cluster.nodeClient(node)), request, { node: request.node });
    },
  };
}
