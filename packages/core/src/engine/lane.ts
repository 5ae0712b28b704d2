import type { Target } from '../kinds.js';
import { type Busy, holderOf, type Reply } from '../store/replies.js';
import { Chain } from './chain.js';
import { now } from './clock.js';
import { courtesyMs } from './courtesy.js';
import type { Engine } from './engine.js';
import { Refusal } from './failures.js';
import { Grant } from './grant.js';
import type { Waiter } from './waiter.js';
import type { WakeHandler } from './wakeups.js';
import { Alarm } from './watchdog.js';

/** Also the check-in that keeps waiters alive in Redis, which allows four times as long. */
const POLL_MS = 1000;
const FIRST_BACKOFF_MS = 4;
const MAX_OUTAGE_BACKOFF_MS = 250;
/** The most callers that one grant is passed on to. */
const MAX_PASSES = 64;

/** This process's waiters for one lock. They share one poll, so their traffic does not grow with their number. */
export class Lane extends Alarm {
  private readonly contenders = new Chain<Waiter>();
  /**
   * Gated callers behind `gate`. A plain queue, because async-mutex cannot drop one waiter that gives up
   * nor show the next one, and would add promises to each hand-over.
   */
  local: Chain<Waiter> | undefined = undefined;
  /** The one gated caller that contends or holds, or a pause that gives other processes their chance. */
  private gate: Waiter | Grant | 'pause' | undefined = undefined;
  private pauseMs = 0;
  private busy: Busy | undefined = undefined;
  private error: Error | undefined = undefined;
  /** Since when Redis has owed this lane a useful answer. */
  private askedAt = Infinity;
  private backoffMs = FIRST_BACKOFF_MS;
  private hasStale = false;
  private onMessage: WakeHandler | undefined = undefined;

  constructor(
    readonly engine: Engine,
    readonly target: Target,
    /** Since when this process has kept the lock to itself. */
    private streakStart: number,
  ) {
    super();
  }

  /** The grant that gated callers are queued behind. */
  get grant(): Grant | undefined {
    return this.gate instanceof Grant ? this.gate : undefined;
  }

  add(waiter: Waiter, gated: boolean): void {
    if (gated && this.gate && (this.gate !== 'pause' || this.holdsBack(waiter))) {
      (this.local ??= new Chain()).push(waiter);
      if (this.position < 0) this.pollWithin(POLL_MS);
      waiter.noteContention();
    } else {
      if (gated) this.gate ??= waiter;
      this.contend(waiter, now());
    }
  }

  /** A pause spares callers whose wait it would use up, since the lock may well be free. */
  holdsBack({ claim, terms }: Waiter): boolean {
    return this.gate === 'pause' && claim.intent === 'wait' && terms.waitMs > 2 * this.pauseMs;
  }

  private contend(waiter: Waiter, time: number): void {
    waiter.contending = true;
    this.contenders.push(waiter);
    waiter.attempt(false, time);
  }

  remove(waiter: Waiter): void {
    (waiter.contending ? this.contenders : this.local)?.remove(waiter);
    this.engine.forget(waiter);
    if (this.gate === waiter) this.open();
    else this.disposeIfIdle();
  }

  /** Only those who wait already are served by a grant, so each process gets through its backlog once per round. */
  reserveFor(waiter: Waiter): number {
    if (!this.local || this.gate !== waiter || this.target.kind.module !== 'lock') return 0;
    return Math.min(this.local.size, MAX_PASSES);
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

  won(waiter: Waiter, grant: Grant, polled: boolean): void {
    const { gate } = this;
    // A named owner does not queue at the gate, but must stand aside for Java like any other caller.
    if (
      gate === waiter ||
      (!gate && this.target.kind.module === 'redisson' && waiter.claim.intent === 'wait')
    )
      this.gate = grant;
    this.heard();
    this.backoffMs = FIRST_BACKOFF_MS;
    // If the message for this waiter was missed, so may the next one's have been.
    if (polled && !this.target.kind.gated) waiter.next?.attempt(true);
    // Redis granted what a caller here believes it holds.
    if (gate instanceof Grant && gate.owner !== grant.owner) gate.verify();
  }

  /** `dropped` says that Redis had forgotten the waiter, and so probably the others too. */
  blocked(busy: Busy, dropped: boolean): void {
    if (dropped) {
      for (const waiter of this.contenders.toArray().slice(1)) waiter.stale = true;
      this.hasStale = true;
    }
    this.heard(busy);
    if (!this.grant) this.streakStart = now();
    const { retryMs } = this.target;
    if (retryMs !== undefined) this.pollWithin(Math.min(busy.retryMs + 1, retryMs * (0.5 + Math.random())));
    else this.pollWithin(Math.min(busy.retryMs + 1, this.listen() && !busy.split ? POLL_MS : this.backoffMs));
  }

  troubled(waiter: Waiter, error: Error): void {
    waiter.stale = this.hasStale = true;
    this.asked(now());
    this.setError(error);
    this.pollWithin(Math.min(this.backoffMs, MAX_OUTAGE_BACKOFF_MS));
  }

  /** When a caller with no deadline should stop waiting for Redis to answer. */
  giveUpAt(time: number, patienceMs: number): number {
    const heardAt = this.error ? -Infinity : this.engine.store.heardAt(this.target);
    return Math.max(Math.min(this.askedAt, time), heardAt) + patienceMs;
  }

  /** Why a wait that ends now says nothing about the lock being busy, if so. */
  outage(time: number, certain: boolean): Error | undefined {
    const known = this.busy !== undefined || this.gate instanceof Grant || this.gate === 'pause';
    if (!certain && !this.error && known && time - this.askedAt < POLL_MS) return undefined;
    return this.error ?? this.engine.store.silence(this.target);
  }

  refusal(): Refusal {
    const { gate, busy } = this;
    if (gate instanceof Grant) {
      const holder = gate.describe();
      return new Refusal(() => holder);
    }
    return new Refusal(() => busy && holderOf(busy, this.target.kind));
  }

  /** Passes the grant to the next caller in this process, if it may be. */
  pass(grant: Grant, time: number): boolean {
    const successor = this.local?.first;
    if (!successor || this.gate !== grant || !grant.passTo(successor, time)) return false;
    successor.inherit(grant);
    return true;
  }

  /** The grant's release has just been sent. Returns what to call with the reply, if the lane waits for it. */
  vacate(grant: Grant): ((reply: Reply) => void) | undefined {
    if (this.gate !== grant) return undefined;
    if (this.target.kind.module === 'lock') {
      // The next attempt joins the release's batch, and the queue in Redis puts it behind the other processes.
      if (this.local?.first) this.busy ??= { type: 'busy', retryMs: 0, joined: false, holder: '' };
      this.open();
      return undefined;
    }
    this.gate = 'pause';
    this.pauseMs = 0;
    return (reply) => {
      this.pauseMs = courtesyMs(this.target, reply, now() - this.streakStart, this.engine.wakeups);
      if (this.pauseMs === 0) this.resume();
      else this.engine.watchdog.after(this.pauseMs, () => this.resume());
    };
  }

  private resume(): void {
    this.gate = undefined;
    this.attemptAll();
    this.open();
  }

  ring(): void {
    this.backoffMs = Math.min(this.backoffMs * 2, POLL_MS);
    if (this.contenders.size === 0 && !this.local?.size) return;
    this.pollWithin(Math.max(POLL_MS, (this.target.retryMs ?? 0) * 1.5));
    this.poll();
  }

  attemptAll(except?: Waiter): void {
    for (const waiter of this.contenders.toArray()) if (waiter !== except) waiter.attempt();
  }

  poll(): void {
    if (this.contenders.first) {
      this.contenders.first.attempt(true);
    } else if (this.gate instanceof Grant && this.local?.first) {
      // Those behind a local holder would otherwise not notice that it has been forced out.
      this.asked(now());
      this.gate.verify((reply) => {
        if (reply.type !== 'failed') this.heard();
      });
    }
  }

  private open(): void {
    const successor = (this.gate = this.engine.isClosing ? undefined : this.local?.first);
    if (!successor) {
      this.disposeIfIdle();
      return;
    }
    this.local?.remove(successor);
    this.contend(successor, now());
  }

  private pollWithin(delayMs: number): void {
    const due = now() + delayMs;
    if (due < this.due) this.engine.watchdog.set(this, due);
  }

  private listen(): boolean {
    const { channel, kind } = this.target;
    if (channel === undefined) return this.engine.listen();
    this.onMessage ??= () => this.attemptAll();
    return this.engine.wakeups.listen(channel, this.onMessage, kind.module === 'redisson');
  }

  private setError(error: Error | undefined): void {
    if (!this.error !== !error) this.engine.watchdog.keepAlive(error ? 1 : -1);
    this.error = error;
  }

  private disposeIfIdle(): void {
    if (this.contenders.size > 0 || this.local?.size) return;
    this.askedAt = Infinity;
    this.setError(undefined);
    this.engine.watchdog.clear(this);
    if (this.gate) return;
    if (this.onMessage) this.engine.wakeups.forget(this.target.channel as string, this.onMessage);
    this.engine.dispose(this);
  }
}
