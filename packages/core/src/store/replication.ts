import type { RedisAdapter } from '../adapter.js';
import { warn } from '../errors.js';

const RECHECK_MS = 1000;

export interface ReplicaOptions {
  readonly replicas: number | 'auto';
  readonly replicaTimeoutMs: number;
}

/** What is known of one shard's replicas. */
export interface ReplicaState {
  required: number;
  /** Once true, the shard is only ever reached through the confirmer, which keeps its calls in order. */
  confirming: boolean;
  checkedAt: number;
}

/** Decides how many replicas must confirm a grant. */
export class Replication {
  /** To a deposed primary it looks as if its replica had just left, so having had one is never forgotten. */
  private readonly replicated = new Set<string>();
  private automatic: boolean;
  private warned = false;

  constructor(
    readonly options: ReplicaOptions,
    private readonly topology: RedisAdapter['topology'],
  ) {
    this.automatic = options.replicas === 'auto';
  }

  initial(): ReplicaState {
    const required = this.options.replicas === 'auto' ? 0 : this.options.replicas;
    return { required, confirming: required > 0, checkedAt: -Infinity };
  }

  /** After a failover any batch might still reach the old primary, so each one asks until there is a replica again. */
  shouldAsk(state: ReplicaState, time: number): boolean {
    return (
      this.automatic && (time - state.checkedAt > RECHECK_MS || (state.confirming && state.required === 0))
    );
  }

  learn(state: ReplicaState, description: string, time: number): void {
    const [status, id = ''] = description.split(' ');
    if (status === 'replicated') this.replicated.add(id);
    const needed = status === 'hidden' ? this.assume() : status !== 'bereft' && this.replicated.has(id);
    state.required = needed && this.automatic ? 1 : 0;
    state.confirming ||= needed;
    state.checkedAt = time;
  }

  /** Returns whether to carry on without WAIT, which is so unless the user named a number of replicas. */
  tolerateRefusal(state: ReplicaState, refusal: Error): boolean {
    if (this.options.replicas !== 'auto') return false;
    this.automatic = false;
    state.required = 0;
    this.warnOnce(`Redis has replicas but refuses WAIT (${refusal.message})`);
    return true;
  }

  private assume(): boolean {
    if (this.topology === 'sentinel') return true;
    this.warnOnce('Redis refuses INFO, which would show whether it has replicas');
    return false;
  }

  private warnOnce(reason: string): void {
    if (this.warned) return;
    this.warned = true;
    warn(
      'REDLATCH_UNCONFIRMED',
      `${reason}, so a failover may forget a lock. Allow the command, or set the "replicas" option.`,
    );
  }
}
