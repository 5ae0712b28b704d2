import { everyRunning, firstRunning, running, serverAt } from './group.js';
import { follows } from './replicated.js';
import type { RedisServer } from './server.js';

/** One line of CLUSTER NODES. */
export interface ClusterNode {
  readonly id: string;
  readonly server: RedisServer;
  readonly flags: string[];
  readonly primaryId: string;
  /** Of two claims to a slot, the one with the higher epoch wins. */
  readonly epoch: number;
  readonly slots: [first: number, last: number][];
}

/** The Cluster as one server sees it. */
export async function viewOf(
  servers: RedisServer[],
  observer = firstRunning(servers),
): Promise<ClusterNode[]> {
  const lines = ((await observer.command('CLUSTER', 'NODES')) as string).trim().split('\n');
  return lines.sort().map((line) => {
    const [id = '', address = '', flags = '', primaryId = '', ...rest] = line.split(' ');
    const ranges = rest.slice(4).filter((range) => !range.startsWith('['));
    return {
      id,
      server: serverAt(servers, /:(\d+)@/.exec(address)?.[1]),
      flags: flags.split(','),
      primaryId,
      epoch: Number(rest[2]),
      slots: ranges.map((range) => [Number(range.split('-')[0]), Number(range.split('-').at(-1))]),
    };
  });
}

export function nodeOf(view: ClusterNode[], server: RedisServer): ClusterNode {
  const node = view.find((candidate) => candidate.server === server);
  if (!node) throw new Error(`The server on port ${server.port} is not in this Cluster.`);
  return node;
}

export function ownerOf(view: ClusterNode[], slot: number): ClusterNode {
  const node = view.find(({ slots }) => slots.some(([first, last]) => first <= slot && slot <= last));
  if (!node) throw new Error(`No primary serves slot ${slot}.`);
  return node;
}

/** Whether the running primaries have different epochs, and every running node knows them. */
export async function agreeOnEpochs(servers: RedisServer[]): Promise<boolean> {
  const views = await Promise.all(running(servers).map((server) => viewOf(servers, server)));
  const primaries = views.flat().filter(({ flags }) => flags.includes('myself') && flags.includes('master'));
  return (
    new Set(primaries.map(({ epoch }) => epoch)).size === primaries.length &&
    primaries.every(({ server, epoch }) => views.every((view) => nodeOf(view, server).epoch === epoch))
  );
}

async function isServing(server: RedisServer): Promise<boolean> {
  return ((await server.command('CLUSTER', 'INFO')) as string).includes('cluster_state:ok');
}

/** Whether the running nodes agree on a layout that serves every slot, with their replicas in sync. */
export async function isSettled(servers: RedisServer[]): Promise<boolean> {
  if (!(await everyRunning(servers, isServing))) return false;
  const view = await viewOf(servers);
  const layout = (nodes: ClusterNode[]) =>
    JSON.stringify(nodes.map((node) => [node.id, node.primaryId, node.slots]));
  if (view.length !== servers.length) return false;
  if (view.some(({ server, slots }) => slots.length > 0 && server.state !== 'running')) return false;

  return everyRunning(servers, async (server) => {
    const own = await viewOf(servers, server);
    const suspects = running(servers).filter((peer) =>
      nodeOf(own, peer).flags.some((flag) => flag.startsWith('fail')),
    );
    if (layout(own) !== layout(view) || suspects.length > 0) return false;
    const primary = own.find(({ id }) => id === nodeOf(own, server).primaryId);
    return primary === undefined || follows(server, primary.server);
  });
}
