import { slotOf } from '../runtime/slot.js';
import type { RedisAdapter } from '../adapter.js';
import { outsideLocks } from '../runtime/context.js';
import type { Scheduler } from '../runtime/scheduler.js';
import type { Target } from '../kinds.js';
import { BATCH_SIZE, type Operation } from './batch.js';
import type { Identity } from './request.js';
import type { Keys } from './keys.js';
import { ReplyThrottle } from './reply-throttle.js';
import { type ReplicaOptions, Replication } from './replication.js';
import { Runner } from './runner.js';
import { SlotQueue, type SlotHost } from './slot-queue.js';

/** What every store of one client shares. */
export interface StoreContext {
  readonly keys: Keys;
  readonly identity: Identity;
  readonly scheduler: Scheduler;
  readonly watchdogMs: number;
  /** How long an operation waits for a silent Redis. */
  readonly timeoutMs: number;
}

const MIN_BYPASS_MS = 100;
const MAX_BYPASS_MS = 1000;

export interface ServerOptions extends ReplicaOptions {
  /** Given for a node of a quorum. */
  readonly onStatus?: (line: string) => void;
}

/** Sorts operations into slot queues, and sends those of one tick together. */
export class Batcher implements SlotHost {
  readonly runner: Runner;
  readonly throttle: ReplyThrottle;
  readonly replication: Replication;
  readonly scheduler: Scheduler;
  readonly address: string;
  readonly timeoutMs: number;
  readonly bypassMs: number;
  readonly #adapter: RedisAdapter;
  /** Undefined where operations go by slot. */
  private whole: SlotQueue | undefined;
  private readonly unslotted: SlotQueue | undefined;
  private readonly slots = new Map<number, SlotQueue>();
  private readonly tags = new Map<string, SlotQueue>();
  private unflushed: SlotQueue[] = [];
  private closed = false;

  constructor(
    adapter: RedisAdapter,
    private readonly context: StoreContext,
    private readonly options: ServerOptions,
    readonly onUnheard: (operation: Operation) => void,
  ) {
    this.#adapter = adapter;
    this.throttle = new ReplyThrottle(context.scheduler.runtime);
    this.runner = new Runner(adapter);
    this.replication = new Replication(options, adapter.topology);
    this.scheduler = context.scheduler;
    this.address = adapter.address;
    this.timeoutMs = context.timeoutMs;
    // Early enough for a renewal to get through before the lease ends.
    this.bypassMs = Math.min(Math.max(context.watchdogMs / 6, MIN_BYPASS_MS), MAX_BYPASS_MS);
    if (adapter.topology !== 'cluster') this.whole = this.unslotted = this.createQueue(undefined);
  }

  queueOf(target: Target): SlotQueue {
    if (this.whole) return this.whole;
    // Hashing a key costs more than the rest of an operation, and most keys have one of a few tags.
    const tag = this.context.keys.fixedTagOf(target.key);
    let queue = tag === undefined ? undefined : this.tags.get(tag);
    if (queue) return queue;
    const slot = slotOf(this.#adapter.keyPrefix + target.key);
    queue = this.slots.get(slot) ?? this.createQueue(slot);
    this.slots.set(slot, queue);
    if (tag !== undefined) this.tags.set(tag, queue);
    return queue;
  }

  add(operation: Operation): void {
    const queue = this.queueOf(operation.target);
    const waiting = queue.add(operation);
    if (waiting >= BATCH_SIZE) outsideLocks(() => queue.flush());
    else if (waiting === 1) this.schedule(queue);
  }

  schedule(queue: SlotQueue): void {
    if (this.unflushed.push(queue) > 1) return;
    // An idle connection is used at once. A busy one can wait for the other requests of this turn of the loop.
    const idle = queue === this.whole && queue.inFlight === 0;
    const { runtime } = this.scheduler;
    outsideLocks(() => (idle ? runtime.nextTick(this.flush) : runtime.nextTurn(this.flush)));
  }

  private readonly flush = (): void => {
    const queues = this.unflushed;
    this.unflushed = [];
    for (const queue of queues) queue.flushIfDue();
  };

  /** A Cluster behind a proxy looks like one server until a batch spans slots. */
  regroup(queue: SlotQueue, operations: Operation[]): boolean {
    if (queue !== this.unslotted || this.options.onStatus) return false;
    this.whole = undefined;
    for (const operation of operations) this.add(operation);
    return true;
  }

  onStatus(line: string): void {
    this.options.onStatus?.(line);
  }

  isClosed(): boolean {
    return this.closed || this.#adapter.isClosed();
  }

  close(): void {
    this.closed = true;
    for (const queue of [this.unslotted, ...this.slots.values()])
      if (queue?.unanswered === 0) this.scheduler.clear(queue);
    this.runner.close();
  }

  private createQueue(slot: number | undefined): SlotQueue {
    const { keys, identity } = this.context;
    return new SlotQueue(this, {
      prefix: keys.prefix,
      ledgerKey: keys.ledger(slot),
      receiptKey: keys.receipt(identity.clientId, slot),
      awaitedKey: `${keys.receipt(identity.clientId, slot)}awaited`,
      quorum: this.options.onStatus !== undefined,
      sentinel: this.#adapter.topology === 'sentinel',
      slotted: slot !== undefined,
    });
  }
}
