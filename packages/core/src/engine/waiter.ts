import { LockLostError } from '../errors.js';
import type { Claim } from '../store/claim.js';
import { type Busy, DROPPED, type Granted, type Reply } from '../store/replies.js';
import { type Cancellable, unwatchSignal, watchSignal } from '../runtime/cancellation.js';
import type { Link } from '../runtime/list.js';
import { usable } from '../runtime/clock.js';
import { closed, StillBusy, toLockError, unavailable } from './failures.js';
import { Lease } from './lease.js';
import type { Lane } from './lane.js';
import type { CallOptions } from './call-options.js';
import type { Timer } from '../runtime/scheduler.js';

/** How often a single attempt is repeated when a quorum's votes were split. */
const MAX_SPLITS = 5;
const SPLIT_JITTER_MS = 4;
/** How far past its deadline a short wait may go to hear whether the lock is busy or Redis is silent. */
const OVERTIME_MS = 25;

export interface Caller {
  /** With no grant, a latch has opened. */
  granted(grant: Lease | undefined): void;
  refused(refusal: StillBusy): void;
  failed(error: unknown): void;
}

/** The one wait loop: attempt, sleep until woken, attempt again. It owns the deadline and cleans up every exit. */
export class Waiter implements Timer, Link<Waiter>, Cancellable {
  position = -1;
  previous: Waiter | undefined = undefined;
  next: Waiter | undefined = undefined;
  /** Whether it contends in Redis. Otherwise it queues in memory. */
  contending = false;
  /** Redis may not have it in the queue. */
  stale = false;
  /** Redis has said that it is in the queue. */
  queued = false;
  /** Redis still shows its place under the owner and label of the caller that left it. */
  isMisdescribed = false;
  private sentAt = -1;
  /** The attempt that is on its way, and whom its reply goes to. */
  private inFlight: { waiter: Waiter } | undefined = undefined;
  private wokenMeanwhile = false;
  private wasQueued = false;
  private polled = false;
  private contended = false;

  private splits = 0;
  private caller: Caller | undefined;
  /** Since when its attempts have had no useful answer. */
  private askedAt = Infinity;
  private overtime = false;

  constructor(
    private readonly lane: Lane,
    public claim: Claim,
    /** The number in its claim's id. */
    public serial: number,
    readonly options: CallOptions,
    caller: Caller,
  ) {
    this.caller = caller;
    const { waitMs, signal, startedAt } = options;
    lane.engine.scheduler.set(this, startedAt + (this.hasDeadline ? waitMs : this.patienceMs));
    if (signal) watchSignal(signal, this);
  }

  private get hasDeadline(): boolean {
    return this.options.waitMs > 0 && this.options.waitMs < Infinity;
  }

  private get patienceMs(): number {
    const { engine } = this.lane;
    return this.options.waitMs === 0 ? engine.patienceMs : engine.watchdogMs;
  }

  /** `polled` says that no message named this waiter. */
  attempt(polled = false, time = this.lane.engine.clock.now()): void {
    if (!this.caller || this.lane.gate.holdsBack(this)) return;
    if (this.inFlight) {
      this.wokenMeanwhile = true;
      return;
    }
    const attempt = (this.inFlight = { waiter: this });
    this.wokenMeanwhile = this.stale = this.isMisdescribed = false;
    this.polled = polled;
    this.sentAt = time;
    this.askedAt = Math.min(this.askedAt, time);
    this.lane.asked(time);
    this.lane.engine.store.acquire(this.claim, this.lane.gate.reserveFor(this), (reply) =>
      attempt.waiter.answered(reply),
    );
  }

  private answered(reply: Reply): void {
    const { lane, claim } = this;
    this.inFlight = undefined;
    if (!this.caller) {
      // The first release may have overtaken the attempt.
      if (reply !== DROPPED) this.withdraw();
    } else if (reply.type === 'granted') {
      this.take(reply);
    } else if (reply.type === 'busy') {
      this.sleep(reply);
    } else if (reply.type === 'failed' && !reply.permanent) {
      lane.troubled(this, reply.error);
    } else {
      // What ends this wait ends the others too, and they have no poll of their own.
      lane.heard();
      if (this.polled) lane.attemptAll(this);
      if (reply.type === 'ok') this.leave()?.granted(undefined);
      else if (reply.type === 'gone' && claim.target.kind.module === 'latch')
        this.cancel(latchVanished(claim));
      else this.cancel(toLockError(claim.target.name, reply));
    }
  }

  private take(reply: Granted): void {
    const { lane, claim, sentAt } = this;
    if (this.lane.engine.clock.recently() >= sentAt + usable(Math.min(claim.leaseMs, this.options.leaseMs))) {
      lane.troubled(this, new Error('the lease had run out when its grant arrived'));
      return;
    }
    const grant = new Lease(lane.engine, claim, reply, sentAt);
    lane.won(this, grant, this.polled);
    this.leave()?.granted(grant);
  }

  private sleep(busy: Busy): void {
    const { lane, claim } = this;
    this.askedAt = Infinity;
    if (this.overtime) {
      lane.heard(busy);
      this.giveUp();
      return;
    }
    if (claim.intent !== 'wait') {
      lane.heard(busy);
      if (busy.split && this.splits++ < MAX_SPLITS) {
        lane.engine.scheduler.after(lane.engine.runtime.random() * SPLIT_JITTER_MS * this.splits, () =>
          this.attempt(),
        );
      } else {
        this.noteContention();
        this.leave()?.refused(lane.refusal());
      }
      return;
    }
    if (claim.target.kind.module === 'latch' && claim.info === '') claim.info = busy.holder;
    lane.blocked(busy, busy.joined && this.queued ? this : undefined);
    this.queued = this.wasQueued = true;
    if (this.wokenMeanwhile) this.attempt(this.polled);
    this.noteContention();
  }

  /** Takes over a grant from a holder in this process. */
  inherit(grant: Lease): void {
    this.leave()?.granted(grant);
  }

  noteContention(): void {
    if (this.contended) return;
    this.contended = true;
    const { target, label } = this.claim;
    this.lane.engine.events.emit.contended?.({ name: target.name, kind: target.kind.name, label });
  }

  fire(time: number): void {
    const { lane } = this;
    const { scheduler } = lane.engine;
    lane.asked(this.askedAt);
    if (!this.hasDeadline) {
      const due = Math.max(lane.giveUpAt(time, this.patienceMs), scheduler.listenUntil);
      if (due > time) return scheduler.set(this, due);
    }
    const outage = lane.outage(this, time, !this.hasDeadline);
    if (!outage) return this.giveUp();
    if (this.overtime || !this.hasDeadline) return this.cancel(unavailable(this.claim.target.name, outage));
    this.overtime = true;
    scheduler.set(this, time + OVERTIME_MS);
  }

  private giveUp(): void {
    const refusal = this.lane.refusal();
    this.abandon()?.refused(refusal);
  }

  interrupt(): void {
    const { engine } = this.lane;
    if (this.claim.intent === 'reenter' ? engine.isClosed : !engine.admits(this.options))
      this.cancel(closed(this.claim.target.name));
  }

  cancel(reason: unknown): void {
    this.abandon()?.failed(reason);
  }

  private abandon(): Caller | undefined {
    if (this.caller && this.sentAt >= 0 && !this.leavePlaceTo(this.lane.gate.successorOf(this)))
      this.withdraw();
    return this.leave();
  }

  /**
   * The place in Redis belongs to the process. If each caller that gave up took it along, a backlog whose oldest caller
   * is always about to time out would never get to the front.
   */
  private leavePlaceTo(successor: Waiter | undefined): boolean {
    if (!successor) return false;
    const { claim, inFlight, lane } = this;
    if (claim.info === successor.claim.info && claim.leaseMs === successor.claim.leaseMs)
      successor.claim = claim;
    // An attempt that may have been granted was made in this caller's words, which do not suit the successor.
    else if (inFlight || this.stale || !this.queued) return false;
    else successor.claim = { ...successor.claim, id: claim.id, votes: claim.votes };

    [this.serial, successor.serial] = [successor.serial, this.serial];
    lane.engine.register(successor);
    if (inFlight) inFlight.waiter = successor;
    successor.inFlight = inFlight;
    successor.isMisdescribed = this.isMisdescribed || successor.claim !== claim;
    successor.sentAt = this.sentAt;
    successor.askedAt = this.askedAt;
    successor.queued = this.queued;
    successor.wasQueued = this.wasQueued;
    successor.stale = this.stale;
    successor.wokenMeanwhile = this.wokenMeanwhile;
    return true;
  }

  /** Whether Redis has been asked for it, or for the caller whose place it took. */
  get hasAsked(): boolean {
    return this.sentAt >= 0;
  }

  private withdraw(): void {
    this.claim.abandoned = true;
    if (this.claim.target.kind.module !== 'latch') this.lane.engine.withdraw(this.claim, this.wasQueued);
  }

  private leave(): Caller | undefined {
    const { caller, lane, options } = this;
    if (!caller) return undefined;
    this.caller = undefined;
    lane.engine.scheduler.clear(this);
    if (options.signal) unwatchSignal(options.signal, this);
    lane.remove(this);
    return caller;
  }
}

function latchVanished({ target }: Claim): LockLostError {
  return new LockLostError('the latch expired or was deleted before it reached zero.', {
    lockName: target.name,
  });
}
