import type { RedisAdapter } from '../../adapter.js';
import type { Clock } from '../../runtime/clock.js';
import { KINDS, type Target } from '../../kinds.js';
import type { StoreContext } from '../batcher.js';
import { ServerStore } from '../server-store.js';
import type { Shard } from '../shard.js';

const GRACE_MS = 50;
const MAX_GRACE_MS = 1000;

/** What a node's ledger said in its latest reply. */
export interface Standing {
  readonly identity: string;
  /** Nobody has vouched for it since its ledger was empty. */
  readonly blank: boolean;
  readonly trusted: boolean;
  /** By the local clock, when every lease that it knows of will have ended. */
  readonly horizon: number;
  readonly token: number;
  readonly ageMs: number;
}

/** One node of a quorum. */
export class Voter {
  readonly store: ServerStore;
  readonly ledger: Target;
  readonly shard: Shard;
  readonly bit: number;
  private readonly clock: Clock;
  standing: Standing | undefined;

  constructor(
    adapter: RedisAdapter,
    readonly index: number,
    context: StoreContext,
    onStanding: (standing: Standing) => void,
  ) {
    this.clock = context.scheduler.clock;
    this.store = new ServerStore(adapter, context, {
      replicas: 0,
      replicaTimeoutMs: 0,
      onStanding: (line) => onStanding((this.standing = parseStanding(line, this.clock.now()))),
    });
    this.ledger = { name: 'ledger', kind: KINDS.lock, key: context.keys.ledger() };
    this.shard = this.store.shardOf(this.ledger);
    this.bit = 1 << index;
  }

  get isDown(): boolean {
    return this.shard.lastError !== undefined || this.clock.now() - this.shard.owedSince > MAX_GRACE_MS;
  }

  /** From when its answer is no longer worth waiting for, if a majority has answered. */
  get overdueAt(): number {
    const { lastError, owedSince, roundTripMs } = this.shard;
    return lastError
      ? 0
      : Math.min(owedSince, this.clock.now()) + Math.min(GRACE_MS + 3 * roundTripMs, MAX_GRACE_MS);
  }
}

function parseStanding(line: string, time: number): Standing {
  const [identity = '', trustedInMs, horizonMs, token, ageMs] = line.split(' ');
  return {
    identity,
    blank: trustedInMs === '-1',
    trusted: trustedInMs === '0',
    horizon: time + Number(horizonMs),
    token: Number(token),
    ageMs: Number(ageMs),
  };
}
