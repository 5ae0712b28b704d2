import type { Confirmation } from '../adapter.js';
import type { Scheduler, Timer } from '../runtime/scheduler.js';
import { Backlog } from './backlog.js';
import {
  type Batch,
  CONFIRM,
  type Destination,
  encode,
  RESEND_UNREPLICATED,
  type Operation,
  SINGLE_COPY,
  REFUSE_IF_LATE,
  URGENT,
} from './batch.js';
import type { ReplicaState, Replication } from './replication.js';
import {
  decode,
  DROPPED,
  failed,
  isDemoted,
  isMigrating,
  isRefusal,
  type Reply,
  spansSlots,
} from './replies.js';
import type { ReplyThrottle } from './reply-throttle.js';
import type { Runner } from './runner.js';

const MAX_IN_FLIGHT = 48;
/** A Redis client resends only after it has reconnected, which takes a timer and a handshake. */
const MIN_RESEND_MS = 1;
const MAX_GATHER_MS = 3;
/** Timeouts that fall this close together share one look at the operations. */
const TIMEOUT_STEP_MS = 40;
const MIN_PAUSE_MS = 50;
const MAX_RETRY_DELAY_MS = 250;
/** Long enough for Sentinel to finish a failover, before which node-redis names the old primary. */
const UNREPLICATED_RESEND_MS = 15_000;

type Result = Confirmation | Error;

const isSingleCopy = ({ needs }: Operation): boolean => (needs & SINGLE_COPY) !== 0;

/** What a slot queue needs from the deployment that it is part of. */
export interface SlotHost {
  readonly runner: Runner;
  readonly throttle: ReplyThrottle;
  readonly replication: Replication;
  readonly scheduler: Scheduler;
  readonly address: string;
  /** How long an operation waits for a silent server. */
  readonly timeoutMs: number;
  /** How long the user's connection may be silent before another is tried. */
  readonly bypassMs: number;
  /** Whether the user's client, or this store, is closed. */
  isClosed(): boolean;
  /** Flushes the queue once the callers of this tick have added their operations. */
  schedule(queue: SlotQueue): void;
  /** Returns whether it has taken the operations over, to send them slot by slot. */
  regroup(queue: SlotQueue, operations: Operation[]): boolean;
  /** Gets the first line of each reply from a quorum's node. */
  onStatus(line: string): void;
  /** The operation may have run when its caller was no longer listening. */
  onUnheard(operation: Operation): void;
}

/**
 * The operations that may share a script: all of a server's, or those of one Cluster slot. It sends them in batches,
 * repeats those that fail, and is the one place where an operation times out.
 */
export class SlotQueue implements Timer {
  position = -1;
  heardAt = -Infinity;
  /** Since when an answer has been owed with none arriving. */
  owedSince = Infinity;
  roundTripMs = 0;
  lastError: Error | undefined;
  /** Operations that are not answered yet. */
  unanswered = 0;
  /** How many batches have been closed. */
  batches = 0;
  #filling: Operation[] = [];
  #gathering: Timer | undefined;
  readonly #urgent = new Backlog();
  readonly #ordinary = new Backlog();
  /** The batches that are on the wire or wait for a retry, each at its `receipt`. */
  readonly #open: (Batch | undefined)[] = [];
  readonly #spareReceipts: number[] = [];
  #openUrgent = 0;
  /** The numbers of the batches on the wire, oldest first. */
  readonly #onWire = new Set<number>();
  #sent = 0;
  /** When its timer is due, and how long this process has been paused past such times. That is no silence of Redis. */
  #dueAt = Infinity;
  #pausedMs = 0;
  /** When the oldest batch on the wire was last answered. A server that works through a backlog is not silent. */
  #progressAt = -Infinity;
  /** How many batches are overdue on the user's connection. While there are any, it gets no more. */
  #stuck = 0;
  /**
   * How many batches have ended of which a copy may still be on its way, and how many of those Redis is known to ignore.
   * While the two differ, each batch notes which ones are still awaited.
   */
  #suspects = 0;
  #suspectsNoted = 0;
  readonly #replicas: ReplicaState;

  constructor(
    private readonly host: SlotHost,
    private readonly destination: Destination,
  ) {
    this.#replicas = host.replication.initial();
  }

  get inFlight(): number {
    return this.#open.length - this.#spareReceipts.length;
  }

  /** Whether Redis must be told to ignore late copies, and no batch is about to leave that could tell it. */
  get owesNote(): boolean {
    return this.#needsNote && this.#filling.length === 0;
  }

  /** A note expires, and what a stuck connection holds may arrive at any time. */
  get #needsNote(): boolean {
    return this.#suspects > this.#suspectsNoted || this.#stuck > 0;
  }

  /** Why an answer is overdue. */
  get silence(): Error {
    return this.lastError ?? new Error(`no answer from ${this.host.address}`);
  }

  /** Returns how many operations await the next flush. */
  add(operation: Operation): number {
    this.unanswered++;
    return this.#filling.push(operation);
  }

  /** A slot gets few operations per tick, so it gathers them, briefly, while its last batch is on the wire. */
  flushIfDue(): void {
    if (!this.destination.slotted || this.#onWire.size === 0) this.flush();
    else if (this.#filling.length > 0)
      this.#gathering ??= this.host.scheduler.after(MAX_GATHER_MS, () => this.flush());
  }

  flush(): void {
    const { scheduler, bypassMs } = this.host;
    if (this.#gathering) scheduler.clear(this.#gathering);
    this.#gathering = undefined;
    const operations = this.#filling;
    if (operations.length === 0) return;
    this.#filling = [];
    this.batches++;
    const time = scheduler.clock.now();
    const since = this.#runningTime(time);
    for (const operation of operations) operation.since = since;
    if (this.position < 0) scheduler.set(this, (this.#dueAt = time + bypassMs / 2));
    if (this.#hasRoom && this.#urgent.isEmpty && this.#ordinary.isEmpty) return this.#start(operations);
    for (const operation of operations)
      (operation.needs & URGENT ? this.#urgent : this.#ordinary).add(operation);
    this.#drain();
  }

  /** Runs now and then for as long as any operation is unanswered. */
  fire(time: number): void {
    const { scheduler, bypassMs } = this.host;
    const now = this.#runningTime(time);
    const silentSince = this.lastError ? -Infinity : this.#progressAt;
    let delayMs = bypassMs / 2;
    if (time < scheduler.listenUntil) {
      delayMs = scheduler.listenUntil - time;
    } else if (now - silentSince >= bypassMs) {
      // All at once and in order, so that none overtakes another.
      const onWire = this.#open
        .flatMap((batch) => (batch?.bypass ? batch : []))
        .sort((a, b) => a.number - b.number);
      if (onWire.some(({ since }) => now - Math.max(since, this.#progressAt) >= bypassMs))
        for (const batch of onWire) batch.bypass?.();
      delayMs = Math.min(delayMs, Math.max(this.#timeOut(now, silentSince) - now, TIMEOUT_STEP_MS));
    }
    const isWanted = this.host.isClosed() ? this.#operations().some(({ done }) => done) : this.unanswered > 0;
    this.#dueAt = isWanted ? time + delayMs : Infinity;
    if (isWanted) scheduler.set(this, this.#dueAt);
    else scheduler.clear(this);
  }

  /** Tells the callers whose time is up. Returns when the next one's is. */
  #timeOut(time: number, silentSince: number): number {
    const timedOut = { ...failed(this.silence), needsNoUndo: true as const };
    let next = Infinity;
    for (const backlog of [this.#urgent, this.#ordinary])
      backlog.prune((operations) => this.#wanted(operations));
    for (const operation of this.#operations()) {
      const { done, since } = operation;
      const deadline = Math.max(since, silentSince) + this.host.timeoutMs;
      if (deadline > time) {
        next = Math.min(next, deadline);
      } else {
        operation.done = undefined;
        done?.(timedOut);
      }
    }
    return next;
  }

  #operations(): Operation[] {
    return this.#open
      .flatMap((batch) => batch?.operations ?? [])
      .concat(this.#urgent.toArray(), this.#ordinary.toArray());
  }

  /** The clock less this process's pauses. Timeouts, and `#progressAt`, are counted in it. */
  #runningTime(time: number): number {
    if (time > this.#dueAt + MIN_PAUSE_MS) {
      this.#pausedMs += time - this.#dueAt;
      this.#dueAt = time;
    }
    return time - this.#pausedMs;
  }

  get #hasRoom(): boolean {
    return this.inFlight - this.#openUrgent < MAX_IN_FLIGHT;
  }

  #drain(): void {
    while (!this.#urgent.isEmpty && this.#openUrgent < MAX_IN_FLIGHT)
      this.#start(this.#wanted(this.#urgent.take()), true);
    // An attempt that overtook its own caller's earlier release would find the lock busy.
    while (this.#urgent.isEmpty && !this.#ordinary.isEmpty && this.#hasRoom)
      this.#start(this.#wanted(this.#ordinary.take()));
  }

  /** Leaves out what was given up, or timed out for good, while it waited. */
  #wanted(operations: Operation[]): Operation[] {
    const { clock, runtime } = this.host.scheduler;
    return operations.filter(({ request, done, retryUntil }) => {
      if (!request?.released && (done || clock.recently() < retryUntil)) return true;
      this.unanswered--;
      if (done) runtime.nextTick(() => done(DROPPED));
      return false;
    });
  }

  #start(operations: Operation[], urgent = false, lockKeyOnly = false): void {
    if (operations.length === 0) return;
    // Apart, so that the others can go round a stuck connection.
    if (operations.some(isSingleCopy) && !operations.every(isSingleCopy)) {
      this.#start(
        operations.filter((operation) => !isSingleCopy(operation)),
        urgent,
        lockKeyOnly,
      );
      return this.#start(operations.filter(isSingleCopy), urgent, lockKeyOnly);
    }
    const receipt = this.#spareReceipts.pop() ?? this.#open.length;
    if (urgent) this.#openUrgent++;
    this.#send(
      (this.#open[receipt] = {
        operations,
        receipt,
        lockKeyOnly,
        urgent,
        failures: 0,
        number: 0,
        since: 0,
        bypass: undefined,
      }),
    );
  }

  #finish({ receipt, urgent }: Batch): void {
    this.#open[receipt] = undefined;
    this.#spareReceipts.push(receipt);
    if (urgent) this.#openUrgent--;
    if (this.inFlight === 0) this.owedSince = Infinity;
    this.#drain();
  }

  #send(batch: Batch): void {
    const { replication, runner, throttle, scheduler } = this.host;
    const { operations } = batch;
    const sentAt = scheduler.clock.now();
    batch.since = this.#runningTime(sentAt);
    this.owedSince = Math.min(this.owedSince, sentAt);
    const asksAboutReplicas = replication.shouldAsk(this.#replicas, sentAt);
    const number = (batch.number = ++this.#sent);
    const isOldest = this.#onWire.size === 0;
    const suspects = this.#suspects;
    const awaited = this.#onWire.add(number);
    const { keys, args, needs, noted } = encode(
      batch,
      this.destination,
      asksAboutReplicas,
      awaited,
      this.#needsNote,
    );
    const replicas = needs & (CONFIRM | RESEND_UNREPLICATED) ? this.#replicas.required : 0;

    const answered = (result: Result): void =>
      throttle.run(operations.length, () => {
        if (!this.#onWire.has(number)) {
          // The Redis client may have resent this copy too, and the earlier note may have expired.
          this.#suspects++;
          return operations.forEach((operation) => this.host.onUnheard(operation));
        }
        const time = scheduler.clock.now();
        const hasFailed = result instanceof Error;
        if (!hasFailed && (isOldest || this.#onWire.keys().next().value === number))
          this.#progressAt = this.#runningTime(time);
        this.#onWire.delete(number);
        batch.bypass = undefined;
        if (hasFailed || (needs & REFUSE_IF_LATE && time - sentAt >= MIN_RESEND_MS)) this.#suspects++;
        if (noted && !hasFailed) this.#suspectsNoted = Math.max(this.#suspectsNoted, suspects);
        if (hasFailed) this.#fail(batch, result);
        else this.#receive(batch, result, asksAboutReplicas, replicas, time);
        if (this.destination.slotted && this.#filling.length > 0) this.host.schedule(this);
      });

    if (this.#replicas.confirming)
      return runner.run(keys, args, { replicas, timeoutMs: replication.options.replicaTimeoutMs }, answered);
    if (this.#stuck > 0) return runner.bypass(keys, args, this.host.timeoutMs, answered);
    // The user's connection may be half-open, or blocked by a BLPOP. Running a batch twice is safe, and the first reply counts.
    let isStuck = false;
    const bypass = (): void => {
      batch.bypass = undefined;
      if (!isStuck) this.#stuck++;
      isStuck = true;
      if (needs & SINGLE_COPY) return;
      runner.bypass(keys, args, this.host.timeoutMs, (result) => {
        // The user's connection may yet answer.
        if (result instanceof Error && this.#onWire.has(number)) batch.bypass = bypass;
        else answered(result);
      });
    };
    batch.bypass = bypass;
    runner.run(keys, args, undefined, (result) => {
      if (isStuck) this.#stuck--;
      else batch.bypass = undefined;
      answered(result);
    });
  }

  /** `waitedFor` is how many replicas WAIT was asked for. */
  #receive(
    batch: Batch,
    { reply, acknowledged }: Confirmation,
    described: boolean,
    waitedFor: number,
    time: number,
  ): void {
    const { replication } = this.host;
    const replicas = this.#replicas;
    const lines = reply.split('\n');
    this.roundTripMs = time - this.owedSince;
    this.heardAt = this.owedSince = time;
    this.lastError = undefined;
    if (described) replication.learn(replicas, lines[0] as string, time);
    else if (this.destination.quorum) this.host.onStatus(lines[0] as string);
    // Only a batch's own description may lower what it needs: another's may come from another server.
    const required = described ? replicas.required : Math.max(waitedFor, replicas.required);
    const unconfirmed = replication.judge(replicas, acknowledged, required, waitedFor > 0, time);

    const retries: Operation[] = [];
    let index = 0;
    for (const operation of batch.operations) {
      let answer = decode(lines[++index] as string, operation.target.kind, operation.reserve);
      if (unconfirmed && operation.needs & CONFIRM && (answer.type === 'granted' || answer.type === 'ok')) {
        // The replica was not known when the batch left, so it goes again, with WAIT.
        if (waitedFor === 0 && !this.host.isClosed()) {
          retries.push(operation);
          continue;
        }
        answer = unconfirmed;
      }
      if (unconfirmed && operation.needs & RESEND_UNREPLICATED && answer.type === 'ok') {
        const retryUntil = Math.min(operation.retryUntil, time + UNREPLICATED_RESEND_MS);
        retries.push({
          ...operation,
          needs: operation.needs ^ RESEND_UNREPLICATED ^ CONFIRM,
          retryUntil,
          done: undefined,
        });
        this.unanswered++;
      }
      this.#settle(operation, answer, retries);
    }
    this.#retry(batch, retries);
  }

  #fail(batch: Batch, error: Error): void {
    const { operations } = batch;
    this.lastError = error;
    this.host.replication.forget(this.#replicas);
    if (isDemoted(error)) this.host.replication.demoted(this.#replicas);
    const refused = isRefusal(error);
    const migrating = isMigrating(error);
    if (spansSlots(error) && this.host.regroup(this, operations)) {
      this.unanswered -= operations.length;
      this.#finish(batch);
    } else if ((refused && operations.length > 1) || (migrating && !batch.lockKeyOnly)) {
      // Alone, a forbidden key fails only its own call, and a single key passes through a migration.
      for (const operation of this.#wanted(operations)) this.#start([operation], false, migrating);
      this.#finish(batch);
    } else {
      const failure = failed(error, refused || this.host.isClosed());
      const retries: Operation[] = [];
      for (const operation of operations) this.#settle(operation, failure, retries);
      this.#retry(batch, retries);
    }
  }

  #settle(operation: Operation, reply: Reply, retries: Operation[]): void {
    const { host } = this;
    if (
      reply.type === 'failed' &&
      !reply.permanent &&
      host.scheduler.clock.now() < operation.retryUntil &&
      !host.isClosed()
    ) {
      this.lastError = reply.error;
      retries.push(operation);
    } else {
      this.unanswered--;
      if (operation.frees && reply.type !== 'failed') operation.frees.freedBy = this;
      if (operation.done) operation.done(reply);
      else host.onUnheard(operation);
    }
  }

  #retry(batch: Batch, operations: Operation[]): void {
    if (operations.length === 0) return this.#finish(batch);
    batch.operations = operations;
    this.host.scheduler.after(Math.min(2 ** batch.failures++ - 1, MAX_RETRY_DELAY_MS), () =>
      this.#send(batch),
    );
  }
}
