import { slotOf } from '../runtime/slot.js';
import type { RedisAdapter } from '../adapter.js';
import { outsideLocks } from '../runtime/context.js';
import type { Scheduler } from '../runtime/scheduler.js';
import type { Target } from '../kinds.js';
import { BATCH_SIZE, type Operation } from './batch.js';
import type { Identity } from './claim.js';
import type { Keys } from './keys.js';
import { Pacer } from './pacer.js';
import { type ReplicaOptions, Replication } from './replication.js';
import { Runner } from './runner.js';
import { Shard, type ShardHost } from './shard.js';

/** What every store of one client shares. */
export interface StoreContext {
  readonly keys: Keys;
  readonly identity: Identity;
  readonly scheduler: Scheduler;
}

export interface ServerOptions extends ReplicaOptions {
  /** Given for a node of a quorum. */
  readonly onStanding?: (line: string) => void;
}

/** Sorts operations into shards, and sends those of one tick together. */
export class Batcher implements ShardHost {
  readonly runner: Runner;
  readonly pacer: Pacer;
  readonly replication: Replication;
  readonly scheduler: Scheduler;
  readonly #adapter: RedisAdapter;
  /** Undefined where operations go by slot. */
  private whole: Shard | undefined;
  private readonly unslotted: Shard | undefined;
  private readonly slots = new Map<number, Shard>();
  private readonly tags = new Map<string, Shard>();
  private unflushed: Shard[] = [];
  private closed = false;

  constructor(
    adapter: RedisAdapter,
    private readonly context: StoreContext,
    private readonly options: ServerOptions,
  ) {
    this.#adapter = adapter;
    this.pacer = new Pacer(context.scheduler.runtime);
    this.runner = new Runner(adapter);
    this.replication = new Replication(options, adapter.topology);
    this.scheduler = context.scheduler;
    if (adapter.topology !== 'cluster') this.whole = this.unslotted = this.createShard(undefined);
  }

  shardOf(target: Target): Shard {
    if (this.whole) return this.whole;
    // Hashing a key costs more than the rest of an operation, and most keys have one of a few tags.
    const tag = this.context.keys.fixedTagOf(target.key);
    let shard = tag === undefined ? undefined : this.tags.get(tag);
    if (shard) return shard;
    const slot = slotOf(this.#adapter.keyPrefix + target.key);
    shard = this.slots.get(slot) ?? this.createShard(slot);
    this.slots.set(slot, shard);
    if (tag !== undefined) this.tags.set(tag, shard);
    return shard;
  }

  add(operation: Operation): void {
    const shard = this.shardOf(operation.target);
    const waiting = shard.add(operation);
    if (waiting >= BATCH_SIZE) outsideLocks(() => shard.flush());
    else if (waiting === 1) this.schedule(shard);
  }

  schedule(shard: Shard): void {
    if (this.unflushed.push(shard) > 1) return;
    // An idle connection is used at once. A busy one can wait for the other requests of this turn of the loop.
    const idle = shard === this.whole && shard.inFlight === 0;
    const { runtime } = this.scheduler;
    outsideLocks(() => (idle ? runtime.nextTick(this.flush) : runtime.nextTurn(this.flush)));
  }

  private readonly flush = (): void => {
    const shards = this.unflushed;
    this.unflushed = [];
    for (const shard of shards) shard.flushIfDue();
  };

  /** A Cluster behind a proxy looks like one server until a batch spans slots. */
  regroup(shard: Shard, operations: Operation[]): boolean {
    if (shard !== this.unslotted || this.options.onStanding) return false;
    this.whole = undefined;
    for (const operation of operations) this.add(operation);
    return true;
  }

  onStanding(line: string): void {
    this.options.onStanding?.(line);
  }

  isClosed(): boolean {
    return this.closed || this.#adapter.isClosed();
  }

  close(): void {
    this.closed = true;
    this.runner.close();
  }

  private createShard(slot: number | undefined): Shard {
    const { keys, identity } = this.context;
    return new Shard(this, {
      prefix: keys.prefix,
      ledgerKey: keys.ledger(slot),
      receiptKey: keys.receipt(identity.clientId, slot),
      quorum: this.options.onStanding !== undefined,
      sentinel: this.#adapter.topology === 'sentinel',
      slotted: slot !== undefined,
    });
  }
}
