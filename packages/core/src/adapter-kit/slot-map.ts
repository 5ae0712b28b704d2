import type { Dialer } from './dialer.js';
import { addressOf, type ClusterDriver, type Endpoint } from './driver.js';
import type { Line } from './line.js';
import { slotOf } from '../runtime/slot.js';

const PATIENCE_MS = 1000;
const NODES_ASKED = 3;

type SlotRange = [first: unknown, last: unknown, ...nodes: [host: string | null, port: unknown][]];

/** Which primary serves each slot. The user's client has a map too, but may never notice a silent primary. */
export class SlotMap {
  private owners: (Endpoint | undefined)[] = [];
  private nodes: Endpoint[] = [];
  private readonly doubted = new Set<string>();
  private readonly asking = new Set<Line>();
  private refreshing: Promise<void> | undefined;
  private closed = false;

  constructor(
    private readonly dialer: Dialer,
    private readonly cluster: ClusterDriver,
  ) {}

  /** Only the slots of a doubted node wait for a refresh. */
  async primaryOf(key: string): Promise<Endpoint> {
    const slot = slotOf(key);
    const known = this.owners[slot];
    if (!known) await this.refresh();
    else if (this.doubted.has(addressOf(known))) await this.refresh().catch(() => undefined);
    const owner = this.owners[slot];
    if (!owner) throw new Error(`CLUSTERDOWN Hash slot ${slot} is not served`);
    return owner;
  }

  async primaries(): Promise<Endpoint[]> {
    await this.refresh();
    return distinct([...new Set(this.owners)].filter((owner) => owner !== undefined));
  }

  /** The node may have lost its slots: ask the others before it is used again. */
  doubt(node: Endpoint): void {
    this.doubted.add(addressOf(node));
  }

  /** Where a MOVED or ASK reply points. Undefined for any other error. */
  follow(error: Error, from: Endpoint): { node: Endpoint; asking: boolean } | undefined {
    const [, kind, slot, host, port] = /^(MOVED|ASK) (\d+) (.*):(\d+)$/.exec(error.message) ?? [];
    if (!kind) return undefined;
    const node = this.locate(host, port, from);
    if (kind === 'MOVED') this.owners[Number(slot)] = node;
    return { node, asking: kind === 'ASK' };
  }

  close(): void {
    this.closed = true;
    for (const line of this.asking) line.close();
  }

  private refresh(): Promise<void> {
    return (this.refreshing ??= this.load().finally(() => {
      this.refreshing = undefined;
      for (const line of this.asking) line.close();
      this.asking.clear();
    }));
  }

  private async load(): Promise<void> {
    const seeds = await this.cluster.seeds();
    if (this.closed) throw new Error('The connection was closed');
    const candidates = distinct([...seeds, ...this.nodes]);
    // A deposed primary may still believe in its own slots, so it is asked only if there is nobody else.
    const trusted = candidates.filter((node) => !this.doubted.has(addressOf(node)));
    this.doubted.clear();
    const asked = sample(trusted.length > 0 ? trusted : candidates, NODES_ASKED);
    const { from, ranges } = await Promise.any(asked.map((node) => this.ask(node))).catch(
      (error: unknown) => {
        throw (error as { errors: Error[] }).errors[0] ?? new Error('No Cluster node is known yet');
      },
    );

    const owners = new Array<Endpoint | undefined>(16384);
    const nodes: Endpoint[] = [];
    for (const [first, last, ...announced] of ranges) {
      const shard = announced.map(([host, port]) => this.locate(host, port, from));
      owners.fill(shard[0], Number(first), Number(last) + 1);
      nodes.push(...shard);
    }
    this.owners = owners;
    this.nodes = distinct(nodes);
  }

  private async ask(node: Endpoint): Promise<{ from: Endpoint; ranges: SlotRange[] }> {
    const line = this.dialer.open({ node, purpose: 'commands' });
    this.asking.add(line);
    await line.opened;
    return { from: node, ranges: (await line.send(['CLUSTER', 'SLOTS'], PATIENCE_MS)) as SlotRange[] };
  }

  /** A node that gives no host means the host under which `from` was reached. */
  private locate(host: string | null | undefined, port: unknown, from: Endpoint): Endpoint {
    if (!host) return this.cluster.locate({ host: from.host, port: Number(port) });
    return this.cluster.locate({ host, port: Number(port) });
  }
}

export function slotMapFor(dialer: Dialer): SlotMap | undefined {
  return dialer.driver.cluster && new SlotMap(dialer, dialer.driver.cluster);
}

function distinct(nodes: Endpoint[]): Endpoint[] {
  return [...new Map(nodes.map((node) => [addressOf(node), node])).values()];
}

/** Neighbours from a random start. */
export function sample<T>(items: readonly T[], count: number): T[] {
  const start = Math.floor(Math.random() * items.length);
  return [...items.slice(start), ...items.slice(0, start)].slice(0, count);
}
