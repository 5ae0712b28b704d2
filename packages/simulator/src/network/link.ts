import type { Network } from './network.js';

const MAX_DELAY_MS = 400;
const MAX_REORDER_MS = 100;

/** One direction between a process and a server. Without faults, packets arrive once and in order. */
export class Link {
  private lastArrival = 0;
  private partition = { until: 0, stalls: false };

  constructor(private readonly network: Network) {}

  /** Until then packets are lost or, with `stalls`, kept back as TCP keeps them. */
  cut(until: number, stalls: boolean): void {
    if (until > this.partition.until) this.partition = { until, stalls };
  }

  /** Returns false if the packet is lost. */
  send(deliver: () => void): boolean {
    const { network, partition } = this;
    const { world, random } = network;
    if ((world.now < partition.until && !partition.stalls) || network.strikes('drop')) return false;

    let arrival = Math.max(Math.max(world.now, partition.until) + network.latencyMs(), this.lastArrival);
    if (network.strikes('delay')) arrival += random.between(1, MAX_DELAY_MS);
    // Later packets wait behind a delayed one, but pass a reordered one.
    this.lastArrival = arrival;
    if (network.strikes('reorder')) arrival += random.between(1, MAX_REORDER_MS);
    network.deliverAt(arrival, deliver);
    return true;
  }
}
