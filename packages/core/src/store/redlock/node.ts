import type { RedisAdapter } from '../../adapter.js';
import type { Clock } from '../../runtime/clock.js';
import { KINDS, type Target } from '../../kinds.js';
import type { StoreContext } from '../batcher.js';
import { ServerStore } from '../server-store.js';
import type { SlotQueue } from '../slot-queue.js';

const GRACE_MS = 50;
const MAX_GRACE_MS = 1000;

/** What a node's ledger said in its latest reply. */
export interface NodeStatus {
  readonly identity: string;
  /** Its ledger was found empty, and nobody has set the end of its quarantine yet. */
  readonly isUnchecked: boolean;
  readonly trusted: boolean;
  /** By the local clock, when every lease that it knows of will have ended. */
  readonly leasesEndAt: number;
  readonly token: number;
  readonly ageMs: number;
}

/** One node of a quorum. */
export class QuorumNode {
  readonly store: ServerStore;
  readonly ledger: Target;
  readonly queue: SlotQueue;
  readonly bit: number;
  private readonly clock: Clock;
  status: NodeStatus | undefined;

  constructor(
    adapter: RedisAdapter,
    readonly index: number,
    context: StoreContext,
    onStatus: (status: NodeStatus) => void,
  ) {
    this.clock = context.scheduler.clock;
    this.store = new ServerStore(adapter, context, {
      replicas: 0,
      replicaTimeoutMs: 0,
      onStatus: (line) => onStatus((this.status = parseStatus(line, this.clock.now()))),
    });
    this.ledger = { name: 'ledger', kind: KINDS.lock, key: context.keys.ledger() };
    this.queue = this.store.queueOf(this.ledger);
    this.bit = 1 << index;
  }

  get isDown(): boolean {
    return this.queue.lastError !== undefined || this.clock.now() - this.queue.owedSince > MAX_GRACE_MS;
  }

  /** From when its answer is no longer worth waiting for, if a majority has answered. */
  get overdueAt(): number {
    const { lastError, owedSince, roundTripMs } = this.queue;
    return lastError
      ? 0
      : Math.min(owedSince, this.clock.now()) + Math.min(GRACE_MS + 3 * roundTripMs, MAX_GRACE_MS);
  }
}

function parseStatus(line: string, time: number): NodeStatus {
  const [identity = '', trustedInMs, horizonMs, token, ageMs] = line.split(' ');
  return {
    identity,
    isUnchecked: trustedInMs === '-1',
    trusted: trustedInMs === '0',
    leasesEndAt: time + Number(horizonMs),
    token: Number(token),
    ageMs: Number(ageMs),
  };
}
