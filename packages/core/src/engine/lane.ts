import type { Target } from '../kinds.js';
import { type Busy, holderOf } from '../store/replies.js';
import { List } from '../runtime/list.js';
import type { Engine } from './engine.js';
import { StillBusy } from './failures.js';
import { Gate } from './gate.js';
import type { Lease } from './lease.js';
import type { Waiter } from './waiter.js';
import type { WakeHandler } from './wakeups.js';
import type { Timer } from '../runtime/scheduler.js';

/** Also the check-in that keeps waiters alive in Redis, which allows four times as long. */
const POLL_MS = 1000;
const FIRST_BACKOFF_MS = 4;
const MAX_OUTAGE_BACKOFF_MS = 250;

/** This process's waiters for one lock. They share one poll, so their traffic does not grow with their number. */
export class Lane implements Timer {
  position = -1;
  readonly gate: Gate;
  /** Somebody has been seen to hold the lock. */
  knownBusy = false;
  private readonly contenders = new List<Waiter>();
  private busy: Busy | undefined = undefined;
  private error: Error | undefined = undefined;
  /** Since when Redis has owed this lane a useful answer. */
  private askedAt = Infinity;
  private backoffMs = FIRST_BACKOFF_MS;
  private hasStale = false;
  private burst = 1;
  private onMessage: WakeHandler | undefined = undefined;

  constructor(
    readonly engine: Engine,
    readonly target: Target,
    holder: Lease | undefined,
    time: number,
  ) {
    this.gate = new Gate(this, holder, time);
  }

  add(waiter: Waiter, gated: boolean): void {
    if (!gated || this.gate.admit(waiter)) return this.contend(waiter, this.engine.clock.recently());
    if (this.position < 0) this.pollWithin(POLL_MS);
    waiter.noteContention();
  }

  contend(waiter: Waiter, time: number): void {
    waiter.contending = true;
    this.contenders.push(waiter);
    if (!waiter.hasAsked) waiter.attempt(false, time);
  }

  remove(waiter: Waiter): void {
    const { gate } = this;
    (waiter.contending ? this.contenders : gate.queue)?.remove(waiter);
    this.engine.forget(waiter);
    if (gate.occupant === waiter) gate.open();
    else this.disposeIfIdle();
  }

  asked(time: number): void {
    if (time < this.askedAt) this.askedAt = time;
  }

  heard(busy?: Busy): void {
    this.askedAt = Infinity;
    this.busy = busy ?? this.busy;
    this.setError(undefined);
    if (!this.hasStale) return;
    this.hasStale = false;
    for (const waiter of this.contenders.toArray()) if (waiter.stale) waiter.attempt();
  }

  won(waiter: Waiter, grant: Lease, polled: boolean): void {
    this.gate.won(waiter, grant);
    this.heard();
    this.backoffMs = FIRST_BACKOFF_MS;
    const { kind } = this.target;
    if (!polled || kind.gated) return;
    // If the message for this waiter was missed, so may have been those of the next. More are asked while they win.
    this.burst = kind.name === 'read' ? Infinity : kind.shared ? 2 * this.burst : 1;
    const others = this.contenders.toArray(this.burst + 1).filter((other) => other !== waiter);
    for (const other of others) other.attempt(other === others.at(-1));
  }

  /** `dropped` is a waiter that Redis had forgotten, and so probably the others too. */
  blocked(busy: Busy, dropped: Waiter | undefined): void {
    if (dropped) {
      for (const waiter of this.contenders.toArray()) {
        waiter.stale ||= waiter.queued && waiter !== dropped;
        waiter.queued = false;
      }
      this.hasStale = true;
    }
    this.heard(busy);
    this.burst = 1;
    if (!this.gate.grant) this.gate.streakStart = this.engine.clock.now();
    const { retryMs } = this.target;
    if (retryMs !== undefined)
      this.pollWithin(Math.min(busy.retryMs + 1, retryMs * (0.5 + this.engine.runtime.random())));
    else this.pollWithin(Math.min(busy.retryMs + 1, this.listen() && !busy.split ? POLL_MS : this.backoffMs));
  }

  troubled(waiter: Waiter, error: Error): void {
    waiter.stale = this.hasStale = true;
    this.asked(this.engine.clock.now());
    this.setError(error);
    this.pollWithin(Math.min(this.backoffMs, MAX_OUTAGE_BACKOFF_MS));
  }

  /** When a caller with no deadline should stop waiting for Redis to answer. */
  giveUpAt(time: number, patienceMs: number): number {
    const heardAt = this.error ? -Infinity : this.engine.store.heardAt(this.target);
    return Math.max(Math.min(this.askedAt, time), heardAt) + patienceMs;
  }

  /** Why a wait that ends now says nothing about the lock being busy, if so. */
  outage({ claim }: Waiter, time: number, certain: boolean): Error | undefined {
    const { grant, occupant } = this.gate;
    const known =
      this.knownBusy || this.busy || (grant && grant.owner !== claim.owner) || occupant === 'pause';
    if (!certain && !this.error && known && time - this.askedAt < POLL_MS) return undefined;
    return this.error ?? this.engine.store.silence(this.target);
  }

  refusal(): StillBusy {
    const { busy } = this;
    const local = this.gate.grant?.describe();
    return new StillBusy(() => local ?? (busy && holderOf(busy, this.target.kind)));
  }

  fire(): void {
    this.backoffMs = Math.min(this.backoffMs * 2, POLL_MS);
    if (this.contenders.size === 0 && this.gate.waiting === 0) return;
    this.pollWithin(Math.max(POLL_MS, (this.target.retryMs ?? 0) * 1.5));
    this.poll();
  }

  attemptAll(except?: Waiter): void {
    for (const waiter of this.contenders.toArray()) if (waiter !== except) waiter.attempt();
  }

  poll(): void {
    const { grant, waiting, contender } = this.gate;
    if (contender?.isMisdescribed && contender !== this.contenders.first) contender.attempt();
    if (this.contenders.first) {
      this.contenders.first.attempt(true);
    } else if (grant && waiting > 0) {
      // Those behind a local holder would otherwise not notice that it has been forced out.
      this.asked(this.engine.clock.now());
      grant.verify((reply) => {
        if (reply.type !== 'failed') this.heard();
      });
    }
  }

  disposeIfIdle(): void {
    const { engine, gate, target } = this;
    if (this.contenders.size > 0 || gate.waiting > 0) return;
    this.askedAt = Infinity;
    this.setError(undefined);
    engine.scheduler.clear(this);
    // With the locks of other libraries the gate has work to do at the release.
    if (gate.occupant && target.kind.module !== 'lock') return;
    if (this.onMessage) engine.wakeups.forget(target.channel as string, this.onMessage);
    engine.lanes.dispose(this);
  }

  private pollWithin(delayMs: number): void {
    const due = this.engine.clock.now() + delayMs;
    if (due < this.engine.scheduler.dueOf(this)) this.engine.scheduler.set(this, due);
  }

  private listen(): boolean {
    const { channel, kind } = this.target;
    if (channel === undefined) return this.engine.listen();
    this.onMessage ??= () => this.attemptAll();
    return this.engine.wakeups.listen(channel, this.onMessage, kind.module === 'redisson');
  }

  private setError(error: Error | undefined): void {
    if (!this.error !== !error) this.engine.scheduler.keepAlive(error ? 1 : -1);
    this.error = error;
  }
}
