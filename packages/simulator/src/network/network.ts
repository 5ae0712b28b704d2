import type { Random } from '@redlatch/chaos';
import type { Fault } from '../faults.js';
import type { World } from '../world/world.js';

export interface NetworkOptions {
  readonly faults: readonly Fault[];
  /** Each fault that is on strikes one packet in this many. */
  readonly faultOneIn: number;
  /** The longest one-way trip without faults. */
  readonly latencyMs: number;
}

/** What all links share: the seeded choices, and the packets that are under way. */
export class Network {
  /** How often each fault has struck. */
  readonly struck: Partial<Record<Fault, number>> = {};
  private healed = false;
  private lastOfKilled = 0;
  private lastArrival = 0;

  constructor(
    readonly world: World,
    readonly random: Random,
    private readonly options: NetworkOptions,
  ) {}

  /** When a late request of a killed process last arrived. */
  get killedHeardAt(): number {
    return this.lastOfKilled;
  }

  noteRequestOfKilled(): void {
    this.lastOfKilled = this.world.now;
  }

  /** When the last of the packets sent so far arrives. */
  get drainedAt(): number {
    return this.lastArrival;
  }

  /** Decides whether `fault` strikes now. */
  strikes(fault: Fault, oneIn = this.options.faultOneIn): boolean {
    if (this.healed || !this.options.faults.includes(fault) || !this.random.oneIn(oneIn)) return false;
    this.struck[fault] = (this.struck[fault] ?? 0) + 1;
    return true;
  }

  latencyMs(): number {
    return (this.options.latencyMs * this.random.between(200, 1000)) / 1000;
  }

  deliverAt(time: number, deliver: () => void): void {
    this.lastArrival = Math.max(this.lastArrival, time);
    this.world.at(time, deliver);
  }

  /** No fault strikes from now on. Packets that are under way still arrive. */
  heal(): void {
    this.healed = true;
  }
}
