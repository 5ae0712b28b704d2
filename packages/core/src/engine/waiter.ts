import { LockLostError } from '../errors.js';
import type { Claim } from '../store/claim.js';
import type { Busy, Granted, Reply } from '../store/replies.js';
import { type Cancellable, unwatchSignal, watchSignal } from './cancellation.js';
import type { Link } from './chain.js';
import { now, usable } from './clock.js';
import { closed, Refusal, toLockError, unavailable } from './failures.js';
import { Grant } from './grant.js';
import type { Lane } from './lane.js';
import { Question } from './question.js';
import type { Terms } from './terms.js';
import { Alarm } from './watchdog.js';

/** How often a single attempt is repeated when a quorum's votes were split. */
const MAX_SPLITS = 5;
const SPLIT_JITTER_MS = 4;

export interface Caller {
  /** With no grant, a latch has opened. */
  granted(grant: Grant | undefined): void;
  refused(refusal: Refusal): void;
  failed(error: unknown): void;
}

/** The one wait loop: attempt, sleep until woken, attempt again. It owns the deadline and cleans up every exit. */
export class Waiter extends Alarm implements Link<Waiter>, Cancellable {
  previous: Waiter | undefined = undefined;
  next: Waiter | undefined = undefined;
  /** Whether it contends in Redis. Otherwise it queues in memory. */
  contending = false;
  /** Redis may not have it in the queue. */
  stale = false;
  private sentAt = -1;
  private inFlight = false;
  private wokenMeanwhile = false;
  private polled = false;
  private contended = false;
  private queued = false;
  private splits = 0;
  private caller: Caller | undefined;
  private cleanUp: (() => void) | undefined = undefined;

  constructor(
    private readonly lane: Lane,
    readonly claim: Claim,
    readonly terms: Terms,
    caller: Caller,
  ) {
    super();
    this.caller = caller;
    const { waitMs, signal, startedAt } = terms;
    lane.engine.watchdog.set(this, startedAt + (this.hasDeadline ? waitMs : this.patienceMs));
    if (signal) watchSignal(signal, this);
  }

  private get hasDeadline(): boolean {
    return this.terms.waitMs > 0 && this.terms.waitMs < Infinity;
  }

  private get patienceMs(): number {
    const { engine } = this.lane;
    return this.terms.waitMs === 0 ? engine.patienceMs : engine.watchdogMs;
  }

  /** `polled` says that no message named this waiter. */
  attempt(polled = false, time = now()): void {
    if (!this.caller) return;
    if (this.inFlight) {
      this.wokenMeanwhile = true;
      return;
    }
    this.inFlight = true;
    this.wokenMeanwhile = this.stale = false;
    this.polled = polled;
    this.sentAt = time;
    this.lane.asked(time);
    this.lane.engine.store.acquire(this.claim, this.lane.reserveFor(this), (reply) => this.answered(reply));
  }

  private answered(reply: Reply): void {
    this.inFlight = false;
    if (!this.caller) {
      this.cleanUp?.();
      return;
    }
    const { lane, claim } = this;
    if (reply.type === 'granted') this.take(reply);
    else if (reply.type === 'busy') this.sleep(reply);
    else if (reply.type === 'ok') this.leave()?.granted(undefined);
    else if (reply.type === 'failed' && !reply.permanent) lane.troubled(this, reply.error);
    else if (reply.type === 'gone' && claim.target.kind.module === 'latch') this.cancel(latchVanished(claim));
    else this.cancel(toLockError(claim.target.name, reply));
  }

  private take(reply: Granted): void {
    const { lane, claim, sentAt } = this;
    const time = now();
    if (time >= sentAt + usable(Math.min(claim.leaseMs, this.terms.leaseMs))) {
      lane.troubled(this, new Error('the lease had run out when its grant arrived'));
      return;
    }
    const grant = new Grant(lane, claim, reply, sentAt, time);
    lane.won(this, grant, this.polled);
    this.leave()?.granted(grant);
  }

  private sleep(busy: Busy): void {
    const { lane, claim } = this;
    if (claim.intent !== 'wait') {
      lane.heard(busy);
      if (busy.split && this.splits++ < MAX_SPLITS) {
        lane.engine.watchdog.after(Math.random() * SPLIT_JITTER_MS * this.splits, () => this.attempt());
      } else {
        this.noteContention();
        this.leave()?.refused(lane.refusal());
      }
      return;
    }
    if (claim.target.kind.module === 'latch' && claim.info === '') claim.info = busy.holder;
    lane.blocked(busy, busy.joined && this.queued);
    this.queued = true;
    if (this.wokenMeanwhile) this.attempt(this.polled);
    this.noteContention();
  }

  /** Takes over a grant from a holder in this process. */
  inherit(grant: Grant): void {
    this.leave()?.granted(grant);
  }

  noteContention(): void {
    if (this.contended) return;
    this.contended = true;
    const { target, label } = this.claim;
    this.lane.engine.events.emit.contended?.({ name: target.name, kind: target.kind.name, label });
  }

  ring(time: number): void {
    const { lane } = this;
    if (!this.hasDeadline) {
      const due = Math.max(lane.giveUpAt(time, this.patienceMs), lane.engine.watchdog.listenUntil);
      if (due > time) {
        lane.engine.watchdog.set(this, due);
        return;
      }
    }
    const outage = lane.outage(time, !this.hasDeadline);
    if (outage) {
      this.cancel(unavailable(this.claim.target.name, outage));
    } else {
      const refusal = lane.refusal();
      this.abandon()?.refused(refusal);
    }
  }

  override interrupt(): void {
    // A re-entry belongs to a callback, which is allowed to finish.
    if (this.claim.intent !== 'reenter') this.cancel(closed(this.claim.target.name));
  }

  cancel(reason: unknown): void {
    this.abandon()?.failed(reason);
  }

  /** Takes the claim out of Redis: its place in the queue, or a grant that lands too late. */
  private abandon(): Caller | undefined {
    const { claim, lane } = this;
    if (this.caller && this.sentAt >= 0 && claim.target.kind.module !== 'latch') {
      const { answer } = new Question(lane.engine, claim.target, () => undefined);
      const release = (): void => {
        lane.engine.store.release(
          claim,
          { keepMs: 0, retryUntil: now() + Math.max(claim.leaseMs, 5000) },
          answer,
        );
      };
      // Sent now, the release could overtake the attempt.
      if (this.inFlight) this.cleanUp = release;
      else release();
    }
    return this.leave();
  }

  private leave(): Caller | undefined {
    const { caller, lane, terms } = this;
    if (!caller) return undefined;
    this.caller = undefined;
    lane.engine.watchdog.clear(this);
    if (terms.signal) unwatchSignal(terms.signal, this);
    lane.remove(this);
    return caller;
  }
}

function latchVanished({ target }: Claim): LockLostError {
  return new LockLostError('the latch expired or was deleted before it reached zero.', {
    lockName: target.name,
  });
}
