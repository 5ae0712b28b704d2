import type { Confirmation } from '../adapter.js';
import type { Timer, Scheduler } from '../runtime/scheduler.js';
import { Backlog } from './backlog.js';
import {
  type Batch,
  CONFIRM,
  encode,
  type Envelope,
  FOLLOW_UP,
  type Operation,
  TIMELY,
  URGENT,
} from './batch.js';
import type { Pacer } from './pacer.js';
import type { ReplicaState, Replication } from './replication.js';
import { decode, DROPPED, failed, isRefusal, type Reply } from './replies.js';
import type { Runner } from './runner.js';

const MAX_IN_FLIGHT = 48;
/** A client resends only after it has reconnected, which takes a timer and a handshake. */
const MIN_RESEND_MS = 1;
const MAX_GATHER_MS = 3;
const MAX_RETRY_DELAY_MS = 250;
/** Long enough for Sentinel to finish a failover, before which node-redis names the old primary. */
const FOLLOW_UP_MS = 15_000;
const MIGRATING = /TRYAGAIN|Too many Cluster redirections/;

export interface ShardHost {
  readonly runner: Runner;
  readonly pacer: Pacer;
  readonly replication: Replication;
  readonly scheduler: Scheduler;
  /** Whether the user's client, or this store, is closed. */
  isClosed(): boolean;
  /** Flushes the shard once the callers of this tick have added their operations. */
  schedule(shard: Shard): void;
  /** Returns whether it has taken the operations over, to send them slot by slot. */
  regroup(shard: Shard, operations: Operation[]): boolean;
  /** Gets the first line of each reply from a quorum's node. */
  onStatus(line: string): void;
}

/** The operations that may share a script: all of a server's, or those of one Cluster slot. */
export class Shard {
  heardAt = -Infinity;
  /** Since when an answer has been owed with none arriving. */
  owedSince = Infinity;
  roundTripMs = 0;
  lastError: Error | undefined;
  /** Operations that are not answered yet. */
  backlog = 0;
  /** How many batches have been closed. */
  batches = 0;
  private filling: Operation[] = [];
  private readonly urgent = new Backlog();
  private readonly ordinary = new Backlog();
  /** Batches of urgent operations alone, which have room of their own: attempts that are stuck cannot use it up. */
  private readonly urgentBatches = new Set<Batch>();
  private readonly spareReceipts: number[] = [];
  private receipts = 0;
  /** The numbers of the batches on the wire. A batch gets a new one each time that it is sent. */
  private readonly onWire = new Set<number>();
  private sent = 0;
  /** A copy of a batch that is no longer awaited may still be on its way, and Redis has not been told to ignore it. */
  private mayArriveLate = false;
  private gathering: Timer | undefined;
  private readonly replicas: ReplicaState;

  constructor(
    private readonly host: ShardHost,
    private readonly envelope: Envelope,
  ) {
    this.replicas = host.replication.initial();
  }

  get inFlight(): number {
    return this.receipts - this.spareReceipts.length;
  }

  /** Returns how many operations await the next flush. */
  add(operation: Operation): number {
    this.backlog++;
    return this.filling.push(operation);
  }

  /** A slot gets few operations per tick, so it gathers them, briefly, while its last batch is on the wire. */
  flushIfDue(): void {
    if (!this.envelope.slotted || this.onWire.size === 0) this.flush();
    else if (this.filling.length > 0)
      this.gathering ??= this.host.scheduler.after(MAX_GATHER_MS, () => this.flush());
  }

  flush(): void {
    if (this.gathering) this.host.scheduler.clear(this.gathering);
    this.gathering = undefined;
    const operations = this.filling;
    if (operations.length === 0) return;
    this.filling = [];
    this.batches++;
    if (this.hasRoom && this.urgent.isEmpty && this.ordinary.isEmpty) return this.start(operations, false);
    for (const operation of operations)
      (operation.needs & URGENT ? this.urgent : this.ordinary).add(operation);
    this.drain();
  }

  private get hasRoom(): boolean {
    return this.inFlight - this.urgentBatches.size < MAX_IN_FLIGHT;
  }

  private drain(): void {
    while (!this.urgent.isEmpty && this.urgentBatches.size < MAX_IN_FLIGHT)
      this.start(this.urgent.take(), false, true);
    // An attempt that overtook its own caller's earlier release would find the lock busy.
    while (this.urgent.isEmpty && !this.ordinary.isEmpty && this.hasRoom) {
      const operations = this.wanted(this.ordinary.take());
      if (operations.length > 0) this.start(operations, false);
    }
  }

  /** Leaves out the attempts that were given up while they waited. */
  private wanted(operations: Operation[]): Operation[] {
    return operations.filter(({ claim, done }) => {
      if (!claim?.abandoned && !claim?.votes?.released) return true;
      this.backlog--;
      this.host.scheduler.runtime.nextTick(() => done(DROPPED));
      return false;
    });
  }

  private start(operations: Operation[], bare: boolean, urgent = false): void {
    const batch = { operations, receipt: this.spareReceipts.pop() ?? this.receipts++, bare, failures: 0 };
    if (urgent) this.urgentBatches.add(batch);
    this.send(batch);
  }

  private finish(batch: Batch): void {
    this.spareReceipts.push(batch.receipt);
    this.urgentBatches.delete(batch);
    if (this.inFlight === 0) this.owedSince = Infinity;
    this.drain();
  }

  private send(batch: Batch): void {
    const { replication, runner } = this.host;
    const time = this.host.scheduler.clock.now();
    this.owedSince = Math.min(this.owedSince, time);
    const describe = replication.shouldAsk(this.replicas, time);
    const number = ++this.sent;
    const { keys, args, needs, noted } = encode(
      batch,
      this.envelope,
      describe,
      this.onWire.add(number),
      this.mayArriveLate,
    );
    if (noted) this.mayArriveLate = false;
    const awaited = needs & (CONFIRM | FOLLOW_UP) ? this.replicas.required : 0;
    const wait = this.replicas.confirming
      ? { replicas: awaited, timeoutMs: replication.options.replicaTimeoutMs }
      : undefined;
    runner.run(keys, args, wait, (result) => {
      this.host.pacer.run(batch.operations.length, () => {
        this.onWire.delete(number);
        const mayBeResent = needs & TIMELY && this.host.scheduler.clock.now() - time >= MIN_RESEND_MS;
        if (mayBeResent || result instanceof Error) this.mayArriveLate = true;
        if (result instanceof Error) this.fail(batch, result);
        else this.receive(batch, result, describe, awaited);
        if (this.envelope.slotted && this.filling.length > 0) this.host.schedule(this);
      });
    });
  }

  private receive(
    batch: Batch,
    { reply, acknowledged }: Confirmation,
    described: boolean,
    awaited: number,
  ): void {
    const lines = reply.split('\n');
    this.heardAt = this.host.scheduler.clock.now();
    this.roundTripMs = this.heardAt - this.owedSince;
    this.owedSince = this.heardAt;
    this.lastError = undefined;
    if (described) this.host.replication.learn(this.replicas, lines[0] as string, this.heardAt);
    else if (this.envelope.quorum) this.host.onStatus(lines[0] as string);
    // Only a batch's own description may lower what it needs: another's may come from another server.
    const doubt = this.doubt(
      acknowledged,
      described ? this.replicas.required : Math.max(awaited, this.replicas.required),
      awaited > 0,
    );

    const retries: Operation[] = [];
    let index = 0;
    for (const operation of batch.operations) {
      let answer = decode(lines[++index] as string, operation.target.kind, operation.reserve);
      if (doubt && operation.needs & CONFIRM && (answer.type === 'granted' || answer.type === 'ok')) {
        if (awaited === 0 && !this.host.isClosed()) {
          retries.push(operation);
          continue;
        }
        answer = doubt;
      }
      if (doubt && operation.needs & FOLLOW_UP && answer.type === 'ok') {
        const retryUntil = Math.min(operation.retryUntil, this.host.scheduler.clock.now() + FOLLOW_UP_MS);
        retries.push({
          ...operation,
          needs: operation.needs ^ FOLLOW_UP ^ CONFIRM,
          retryUntil,
          done: () => undefined,
        });
        this.backlog++;
      }
      this.settle(operation, answer, retries);
    }
    this.retry(batch, retries);
  }

  private doubt(acknowledged: number | Error, required: number, waited: boolean): Reply | undefined {
    if (typeof acknowledged !== 'number') {
      if (!isRefusal(acknowledged)) return failed(acknowledged);
      return this.host.replication.tolerateRefusal(this.replicas, acknowledged)
        ? undefined
        : failed(acknowledged, true);
    }
    const { replicas } = this;
    if (acknowledged >= required) {
      replicas.shortSince = Infinity;
      return undefined;
    }
    if (waited) {
      replicas.shortSince = Math.min(replicas.shortSince, this.host.scheduler.clock.now());
      replicas.checkedAt = -Infinity;
    }
    const advice = 'bring a replica back, or set the "replicas" option';
    return failed(
      new Error(`${acknowledged} of ${required} required replicas confirmed the write; ${advice}`),
    );
  }

  private fail(batch: Batch, error: Error): void {
    const { operations } = batch;
    this.lastError = error;
    this.replicas.checkedAt = -Infinity;
    const refused = isRefusal(error);
    const migrating = MIGRATING.test(error.message);
    if (error.message.startsWith('CROSSSLOT') && this.host.regroup(this, operations)) {
      this.backlog -= operations.length;
      this.finish(batch);
    } else if ((refused && operations.length > 1) || (migrating && !batch.bare)) {
      // Alone, a forbidden key fails only its own call, and a single key passes through a migration.
      for (const operation of this.wanted(operations)) this.start([operation], migrating);
      this.finish(batch);
    } else {
      const failure = failed(error, refused || this.host.isClosed());
      const retries: Operation[] = [];
      for (const operation of operations) this.settle(operation, failure, retries);
      this.retry(batch, retries);
    }
  }

  private settle(operation: Operation, reply: Reply, retries: Operation[]): void {
    if (
      reply.type === 'failed' &&
      !reply.permanent &&
      this.host.scheduler.clock.now() < operation.retryUntil &&
      !this.host.isClosed()
    ) {
      this.lastError = reply.error;
      retries.push(operation);
    } else {
      this.backlog--;
      operation.done(reply);
    }
  }

  private retry(batch: Batch, operations: Operation[]): void {
    if (operations.length === 0) {
      this.finish(batch);
      return;
    }
    batch.operations = operations;
    this.host.scheduler.after(Math.min(2 ** batch.failures++ - 1, MAX_RETRY_DELAY_MS), () =>
      this.send(batch),
    );
  }
}
