import type { LockKind } from '../api.js';
import { KINDS, type Target } from '../kinds.js';
import type { Done } from '../store/store.js';
import { ChurnMap } from '../runtime/churn-map.js';
import type { Engine } from './engine.js';
import type { Gate } from './gate.js';
import type { Grant } from './grant.js';
import { Lane } from './lane.js';

/** The lanes of a client, by kind and key. A holder that nobody here waits for stands in for its lane, to save memory. */
export class Lanes {
  private readonly byKind = Object.fromEntries(
    Object.keys(KINDS).map((kind) => [kind, new ChurnMap()]),
  ) as Record<LockKind, ChurnMap<string, Lane | Grant>>;

  constructor(private readonly engine: Engine) {}

  gateOf(target: Target): Gate | undefined {
    const found = this.find(target);
    return found instanceof Lane ? found.gate : undefined;
  }

  /** The grant that gated callers would queue behind. */
  holderOf(target: Target): Grant | undefined {
    const found = this.find(target);
    return found instanceof Lane ? found.gate.grant : found;
  }

  vacate(grant: Grant): Done | undefined {
    const { target } = grant.claim;
    const found = target.kind.gated && this.find(target);
    if (found === grant) this.remove(target);
    return found instanceof Lane ? found.gate.vacate(grant) : undefined;
  }

  private find({ kind, key }: Target): Lane | Grant | undefined {
    return this.byKind[kind.name].map.get(key);
  }

  /** The caller must add a waiter to it. */
  open(target: Target, time: number): Lane {
    const found = this.find(target);
    if (found instanceof Lane) return found;
    const lane = new Lane(this.engine, target, found, time);
    this.byKind[target.kind.name].map.set(target.key, lane);
    return lane;
  }

  dispose({ target, gate: { grant } }: Lane): void {
    if (grant) this.byKind[target.kind.name].map.set(target.key, grant);
    else this.remove(target);
  }

  private remove({ kind, key }: Target): void {
    this.byKind[kind.name].delete(key);
  }

  pollAll(): void {
    for (const lanes of Object.values(this.byKind)) {
      for (const lane of lanes.map.values()) if (lane instanceof Lane) lane.poll();
    }
  }
}
