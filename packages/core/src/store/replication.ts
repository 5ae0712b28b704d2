import type { RedisAdapter } from '../adapter.js';
import { warn } from '../errors.js';
import { failed, type Failed, isRefusal } from './replies.js';

const RECHECK_MS = 1000;
/** Longer than Sentinel takes from promoting one replica to moving the others. */
const SETTLE_MS = 2000;

export interface ReplicaOptions {
  readonly replicas: number | 'auto';
  readonly replicaTimeoutMs: number;
}

/** What is known of one slot queue's replicas. Only `Replication` writes it. */
export interface ReplicaState {
  required: number;
  /** Once true, the server is only ever reached through the confirmer, which keeps its calls in order. */
  confirming: boolean;
  checkedAt: number;
  /** Since when too few replicas have been there. */
  shortSince: number;
}

/** Decides how many replicas must confirm a grant. */
export class Replication {
  /** To a deposed primary it looks as if its replica had just left, so having had one is never forgotten. */
  private readonly expected = new Map<string, number>();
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
    // The user's connection may still lead to a replaced primary. The confirmer asks the Sentinels.
    const confirming = required > 0 || (this.automatic && this.topology === 'sentinel');
    return { required, confirming, checkedAt: -Infinity, shortSince: Infinity };
  }

  /** After a failover any batch might still reach the old primary, so each one asks until there is a replica again. */
  shouldAsk(state: ReplicaState, time: number): boolean {
    return (
      this.automatic && (time - state.checkedAt > RECHECK_MS || (state.confirming && state.required === 0))
    );
  }

  learn(state: ReplicaState, description: string, time: number): void {
    const [status, id = '', prompt] = description.split(' ');
    const known = this.expected.get(id) ?? 0;
    // Where there have been replicas, a lone server that Sentinel did not promote is an old primary that restarted.
    const suspect = this.topology === 'sentinel' && status === 'alone' && this.expected.size > 0;
    if (status === 'replicated' || suspect || known > 0) {
      // Sentinel may promote any replica while the old primary goes on feeding the rest, so there all must confirm.
      const present = this.topology === 'sentinel' ? Math.max(Number(prompt), 1) : 1;
      if (present < known) state.shortSince = Math.min(state.shortSince, time);
      if (present >= known || time - state.shortSince > SETTLE_MS) this.expected.set(id, present);
    }
    const needed =
      status === 'hidden' ? this.assume() : status === 'bereft' ? 0 : (this.expected.get(id) ?? 0);
    state.required = this.automatic ? needed : 0;
    state.confirming ||= needed > 0;
    state.checkedAt = time;
  }

  /** After a failure, the next batch may reach another server. */
  forget(state: ReplicaState): void {
    state.checkedAt = -Infinity;
  }

  /** The user's connection may stay with a demoted primary. The confirmer connects again until it finds the new one. */
  demoted(state: ReplicaState): void {
    state.confirming = true;
  }

  /** Why the writes of a batch are unconfirmed, if they are. `acknowledged` is WAIT's answer, where it `waited`. */
  judge(
    state: ReplicaState,
    acknowledged: number | Error,
    required: number,
    waited: boolean,
    time: number,
  ): Failed | undefined {
    if (typeof acknowledged !== 'number') {
      if (!isRefusal(acknowledged)) return failed(acknowledged);
      return this.tolerateRefusal(state, acknowledged) ? undefined : failed(acknowledged, true);
    }
    if (acknowledged >= required) {
      state.shortSince = Infinity;
      return undefined;
    }
    if (waited) {
      state.shortSince = Math.min(state.shortSince, time);
      this.forget(state);
    }
    const advice = 'bring a replica back, or set the "replicas" option';
    return failed(
      new Error(`${acknowledged} of ${required} required replicas confirmed the write; ${advice}`),
    );
  }

  /** Returns whether to carry on without WAIT, which is so unless the user named a number of replicas. */
  private tolerateRefusal(state: ReplicaState, refusal: Error): boolean {
    if (this.options.replicas !== 'auto') return false;
    this.automatic = false;
    state.required = 0;
    this.warnOnce(`Redis has replicas but refuses WAIT (${refusal.message})`);
    return true;
  }

  private assume(): number {
    if (this.topology === 'sentinel') return 1;
    this.warnOnce('Redis refuses INFO, which would show whether it has replicas');
    return 0;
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
