// Every read of what ioredis does not document. A release that changes one of these must fail here, and not lock wrongly.
import type { Cluster, ClusterNode, Command, Redis } from 'ioredis';
import { LockConfigError } from 'redlatch';

function unsupported(what: string): LockConfigError {
  return new LockConfigError(
    `This version of ioredis has no ${what}, which ioredisAdapter() needs. Update Redlatch.`,
  );
}

export function startupNodesOf(client: Cluster): ClusterNode[] {
  const nodes: unknown = Reflect.get(client, 'startupNodes');
  if (!Array.isArray(nodes)) throw unsupported('`startupNodes`');
  return nodes as ClusterNode[];
}

/** The database that `select()` chose. Undefined until the client has connected. */
export function selectedDatabaseOf(client: Redis): number | undefined {
  const selected = client.condition?.select;
  if (selected === undefined && client.status === 'ready') throw unsupported('`condition.select`');
  return selected;
}

/** Gives a test of whether the user has closed the client. A Cluster has the field only from then on. */
export function closingOf(client: Redis | Cluster): () => boolean {
  if (!client.isCluster && !Reflect.has(client, 'manuallyClosing')) throw unsupported('`manuallyClosing`');
  return () => Reflect.get(client, 'manuallyClosing') === true;
}

/**
 * The client may come from another copy of ioredis than an import here would, and their commands do not mix.
 * So let it build one, for a stand-in that sends nothing.
 */
export function commandClassOf(client: Redis | Cluster): typeof Command {
  const standIn = { options: {}, sendCommand: (command: Command) => command.constructor };
  const { ping } = client as unknown as { ping: (this: typeof standIn) => unknown };
  const found = ping.call(standIn);
  if (typeof found !== 'function') throw unsupported('`Command` class behind `ping()`');
  return found as typeof Command;
}
