import type { WaiterInfo } from '../api.js';
import { LockLostError } from '../errors.js';
import type { Events } from '../events.js';
import type { Target } from '../kinds.js';
import { type Cancellable, unwatchSignal, watchSignal } from '../runtime/cancellation.js';
import { usable } from '../runtime/clock.js';
import { type Link, List } from '../runtime/list.js';
import type { Scheduler, Timer } from '../runtime/scheduler.js';
import { type Busy, type Granted, holderOf, type Reply } from '../store/replies.js';
import { describeRequest, type LeaseRequest } from '../store/request.js';
import type { Done, Store } from '../store/store.js';
import type { BackOff } from './back-off.js';
import type { CallOptions } from './call-options.js';
import { closed, StillBusy, toLockError, unavailable } from './failures.js';
import { Lease } from './lease.js';
import type { Lifecycle } from './lifecycle.js';
import type { WakeHandler, Wakeups } from './wakeups.js';

/** A poll is also the heartbeat that keeps this client's tickets alive in Redis, which allows four times as long. */
const POLL_MS = 1000;
const FIRST_RETRY_MS = 4;
const MAX_OUTAGE_RETRY_MS = 250;
/** How far past its deadline a wait may go to hear whether the lock is busy or Redis is silent. */
const OVERTIME_MS = 25;
/** A failure may only mean that this process was paused, so there is always time for one more attempt. */
const LAST_CHANCE_MS = 50;
/** How often a single attempt is repeated when a quorum's votes were split. */
const MAX_SPLITS = 5;
const MAX_RESERVED_TOKENS = 64;
/** Moving the lock to another process costs two round trips, so one lease serves the local waiters a few times over. */
const ROUNDS_PER_LEASE = 3;

/** Exactly one of these is called for each wait. */
export interface WaitCallbacks {
  granted?(lease: Lease): void;
  /** Redis has ended the wait with no lease, as a latch does at zero. */
  opened?(): void;
  busy(outcome: StillBusy): void;
  failed(error: unknown): void;
}

/** What a wait queue needs from its client. */
export interface QueueHost {
  readonly store: Store;
  readonly scheduler: Scheduler;
  readonly events: Events;
  readonly lifecycle: Lifecycle;
  readonly wakeups: Wakeups;
  readonly backOff: BackOff;
  readonly watchdogMs: number;
  readonly timeoutMs: number;
  /** Routes the wake-ups for a ticket's id to it, or with `false` no longer. */
  route(ticket: Ticket, on: boolean): void;
  /** Subscribes to the client's own channel. Returns whether that is in force already. */
  listen(): boolean;
  leaseFor(request: LeaseRequest, grant: Granted, sentAt: number): Lease;
  withdraw(request: LeaseRequest, wasQueued: boolean): void;
  /** The queue has no waiter left. `holder` is the lease that later callers must wait behind. */
  queueIdle(target: Target, holder: Lease | undefined): void;
}

/** One caller. Like a ticket, it is a record that only its queue writes. */
class Waiter implements Timer, Link<Waiter>, Cancellable {
  position = -1;
  previous: Waiter | undefined = undefined;
  next: Waiter | undefined = undefined;
  /** Undefined while it waits in memory. */
  ticket: Ticket | undefined = undefined;
  state: 'new' | 'contended' | 'overtime' | 'ended' = 'new';

  constructor(
    readonly queue: WaitQueue,
    readonly request: LeaseRequest,
    readonly options: CallOptions,
    readonly callbacks: WaitCallbacks,
  ) {}

  fire(time: number): void {
    this.queue.timeUp(this, time);
  }

  cancel(reason: unknown): void {
    this.queue.cancel(this, reason);
  }
}

/** A place in Redis. Where there is one for each process, it outlives a waiter that gives up, and serves the next. */
export class Ticket implements Link<Ticket> {
  previous: Ticket | undefined = undefined;
  next: Ticket | undefined = undefined;
  /**
   * - `idle`: nothing has been sent.
   * - `sent`: an attempt is on its way. `sent-and-woken`: a wake-up has overtaken its reply, so another must follow.
   * - `waiting`: Redis has said that the lock is busy.
   * - `unsure`: the last attempt failed, and may or may not have run.
   * - `closed`: it has become a lease, or has been withdrawn.
   */
  state: 'idle' | 'sent' | 'sent-and-woken' | 'waiting' | 'unsure' | 'closed' = 'idle';
  request: LeaseRequest;
  /** Redis has said that it is in the queue there. */
  isQueued = false;
  /** Its last attempt was a poll, and no answer to a wake-up. */
  isPolling = false;
  sentAt = 0;
  /** When the first of its present run of failed attempts was sent. */
  failingSince = Infinity;
  splits = 0;

  constructor(public waiter: Waiter) {
    this.request = waiter.request;
  }
}

/**
 * One client's waiters for one name, and the only wait loop: attempt, sleep until a wake-up or a poll, attempt again.
 * The waiters share one poll, so their traffic does not grow with their number.
 */
export class WaitQueue implements Timer {
  position = -1;
  readonly #tickets = new List<Ticket>();
  /**
   * Where a process has one ticket, who has its turn: that ticket, then its lease, then perhaps a pause that gives other processes
   * their chance. The other waiters are `#behind` it.
   */
  #turn: Ticket | Lease | 'pause' | undefined;
  #behind: List<Waiter> | undefined = undefined;
  #pauseMs = 0;
  /** Since when this process has kept the lock to itself. */
  #keptSince: number;
  /** Redis's latest word on the holder, or `true` if the lock is only known to have had one. */
  #busy: Busy | boolean = false;
  /** Since when Redis has owed this queue a useful answer, and the failure since then. */
  #askedAt = Infinity;
  #error: Error | undefined = undefined;
  #retryMs = FIRST_RETRY_MS;
  #pollSize = 1;
  #onMessage: WakeHandler | undefined = undefined;

  constructor(
    private readonly host: QueueHost,
    private readonly target: Target,
    holder: Lease | undefined,
    time: number,
  ) {
    this.#turn = holder;
    this.#keptSince = time;
  }

  get holder(): Lease | undefined {
    return this.#turn instanceof Lease ? this.#turn : undefined;
  }

  /** The waiters that Redis does not know of: their number, and the first `limit`. */
  describeLocal(limit: number): { count: number; first: WaiterInfo[] } {
    const { clock } = this.host.scheduler;
    const first = this.#behind?.toArray(limit) ?? [];
    return {
      count: this.#behind?.size ?? 0,
      first: first.map(({ request, options }) => describeRequest(request, clock.toWall(options.startedAt))),
    };
  }

  add(request: LeaseRequest, options: CallOptions, callbacks: WaitCallbacks): void {
    const waiter = new Waiter(this, request, options, callbacks);
    if (hasDeadline(options)) this.host.scheduler.set(waiter, options.startedAt + options.waitMs);
    else if (this.#error) this.#watchOutage(waiter);
    if (options.signal) watchSignal(options.signal, waiter);

    const takesTurns =
      this.target.kind.tickets === 'per-process' && request.intent === 'wait' && !request.mayHold;
    if (!takesTurns || !this.#turn || (this.#turn === 'pause' && !this.#mustPause(waiter))) {
      const ticket = this.#issue(waiter);
      if (takesTurns) this.#turn ??= ticket;
      return this.attempt(ticket, false, this.host.scheduler.clock.recently());
    }
    (this.#behind ??= new List()).push(waiter);
    if (this.position < 0) this.#pollWithin(POLL_MS);
    this.#noteContention(waiter);
  }

  attempt(ticket: Ticket, isPolling = false, time = this.host.scheduler.clock.now()): void {
    if (ticket.state === 'closed' || this.#mustPause(ticket.waiter)) return;
    if (ticket.state === 'sent' || ticket.state === 'sent-and-woken') ticket.state = 'sent-and-woken';
    else this.#send(ticket, isPolling, time);
  }

  #send(ticket: Ticket, isPolling: boolean, time: number, follows?: LeaseRequest): void {
    ticket.state = 'sent';
    ticket.isPolling = isPolling;
    ticket.sentAt = time;
    this.#askedAt = Math.min(this.#askedAt, time);
    // After a local hand-over Redis still shows the first owner, who could re-enter. So only leases with no owner go on.
    const mayHandOver =
      this.#turn === ticket && this.target.kind.wake === 'queue' && ticket.request.owner === undefined;
    const reserve = mayHandOver
      ? Math.min(ROUNDS_PER_LEASE * (this.#behind?.size ?? 0), MAX_RESERVED_TOKENS)
      : 0;
    this.host.store.acquire(ticket.request, reserve, (reply) => this.#answered(ticket, reply), follows);
  }

  #answered(ticket: Ticket, reply: Reply): void {
    const wasWoken = ticket.state === 'sent-and-woken';
    if (ticket.state === 'closed') {
      // The withdrawal may have overtaken the attempt.
      if (reply.type !== 'failed' || !reply.needsNoUndo) this.host.withdraw(ticket.request, ticket.isQueued);
    } else if (reply.type === 'busy') {
      ticket.state = 'waiting';
      this.#blocked(ticket, reply, wasWoken);
    } else if (reply.type === 'granted') {
      this.#granted(ticket, reply);
    } else if (reply.type === 'failed' && !reply.permanent) {
      this.#failed(reply.error, ticket);
    } else {
      this.#concluded(ticket, reply);
    }
  }

  #granted(ticket: Ticket, grant: Granted): void {
    const { request, waiter, sentAt } = ticket;
    const { kind } = this.target;
    if (
      this.host.scheduler.clock.recently() >=
      sentAt + usable(Math.min(request.leaseMs, waiter.options.leaseMs))
    )
      return this.#failed(new Error('the lease had run out when its grant arrived'), ticket, 0);

    const lease = this.host.leaseFor(request, grant, sentAt);
    const front = this.#turn;
    // Where Redis keeps no queue, a release is followed by a pause. That goes for an owner that took no turn here, too.
    const mayPause = kind.tickets === 'per-process' && kind.wake !== 'queue' && request.intent === 'wait';
    if (front === ticket || (!front && mayPause)) this.#turn = lease;
    // Redis has granted what another caller here believes it holds.
    else if (front instanceof Lease && front.owner !== lease.owner) front.verify();
    this.#close(ticket, false);
    this.#clearOutage();
    this.#retryMs = FIRST_RETRY_MS;
    if (ticket.isPolling && kind.pollGrowth > 0) {
      const others = this.#tickets.toArray((this.#pollSize *= kind.pollGrowth));
      for (const other of others) this.attempt(other, other === others.at(-1));
    }
    this.#end(waiter).granted?.(lease);
  }

  #blocked(ticket: Ticket, busy: Busy, wasWoken: boolean): void {
    const { host, target } = this;
    const { waiter, request } = ticket;
    ticket.failingSince = Infinity;
    this.#busy = busy;
    this.#clearOutage();
    if (waiter.state === 'overtime') return this.#giveUp(waiter);
    if (request.intent !== 'wait') {
      if (busy.split && ticket.splits++ < MAX_SPLITS) {
        host.scheduler.after(host.scheduler.runtime.random() * FIRST_RETRY_MS * ticket.splits, () =>
          this.attempt(ticket),
        );
        return;
      }
      this.#noteContention(waiter);
      // A listener may have cancelled it.
      if (waiter.state === 'ended') return;
      this.#close(ticket, false);
      host.store.drop(request);
      this.#giveUp(waiter);
      return;
    }

    const { infoAfterBusy } = target.kind;
    if (infoAfterBusy) ticket.request = { ...request, info: infoAfterBusy(request.info, busy.holder) };
    // If Redis had forgotten this ticket, it has probably forgotten the others too.
    if (busy.joined && ticket.isQueued)
      for (const other of this.#tickets.toArray()) {
        if (other === ticket || !other.isQueued) continue;
        other.isQueued = false;
        this.attempt(other);
      }
    ticket.isQueued = true;
    this.#pollSize = 1;
    if (!this.holder) this.#keptSince = host.scheduler.clock.now();
    this.#pollWithin(Math.min(busy.retryMs + 1, this.#pollIntervalAfter(busy)));
    if (wasWoken) this.attempt(ticket, ticket.isPolling);
    this.#noteContention(waiter);
  }

  /** For a reply that no further attempt would change. */
  #concluded(ticket: Ticket, reply: Reply): void {
    const { name, kind } = this.target;
    this.#close(ticket, reply.type !== 'ok');
    this.#clearOutage();
    // It holds for the other waiters too, who have no poll of their own.
    if (ticket.isPolling) this.#attemptAll();
    const callbacks = this.#end(ticket.waiter);
    if (reply.type === 'ok') callbacks.opened?.();
    else if (reply.type === 'gone' && kind.goneProblem)
      callbacks.failed(new LockLostError(kind.goneProblem, { lockName: name }));
    else callbacks.failed(toLockError(name, reply));
  }

  #clearOutage(): void {
    this.#askedAt = Infinity;
    if (!this.#error) return;
    this.#error = undefined;
    this.host.scheduler.keepAlive(-1);
    for (const ticket of this.#tickets.toArray()) if (ticket.state === 'unsure') this.attempt(ticket);
  }

  /** Redis has been silent for at most `silentMs`. If the attempt is older than that, this process was paused. */
  #failed(error: Error, ticket?: Ticket, silentMs = this.host.timeoutMs): void {
    const earliest = this.host.scheduler.clock.now() - silentMs;
    if (!this.#error) this.#askedAt = Math.max(this.#askedAt, earliest);
    if (ticket) {
      ticket.state = 'unsure';
      ticket.failingSince = Math.min(ticket.failingSince, Math.max(ticket.sentAt, earliest));
      this.#askedAt = Math.min(this.#askedAt, ticket.failingSince);
    }
    if (!this.#error) {
      this.#retryMs = FIRST_RETRY_MS;
      // There may be no connection to keep the process alive.
      this.host.scheduler.keepAlive(1);
      for (const waiter of this.#waiters()) this.#watchOutage(waiter);
    }
    this.#error = error;
    this.#pollWithin(Math.min(this.#retryMs, MAX_OUTAGE_RETRY_MS));
  }

  /** A waiter with no deadline needs a timer only while Redis is failing. */
  #watchOutage(waiter: Waiter): void {
    const { scheduler } = this.host;
    if (waiter.position < 0) scheduler.set(waiter, scheduler.clock.now() + LAST_CHANCE_MS);
  }

  timeUp(waiter: Waiter, time: number): void {
    const { host, target } = this;
    const { options, ticket } = waiter;
    if (hasDeadline(options)) {
      if (this.#isKnownBusy(waiter, time)) return this.#giveUp(waiter);
      if (waiter.state !== 'overtime') {
        waiter.state = 'overtime';
        return host.scheduler.set(waiter, time + OVERTIME_MS);
      }
    } else {
      const since = Math.min(this.#error ? this.#askedAt : Infinity, ticket?.failingSince ?? Infinity);
      if (since === Infinity) return;
      const patienceMs = options.waitMs === 0 ? host.timeoutMs : host.watchdogMs;
      const due = Math.max(Math.max(since, options.startedAt) + patienceMs, host.scheduler.listenUntil);
      if (due > time) return host.scheduler.set(waiter, due);
    }
    this.cancel(waiter, unavailable(target.name, this.#error ?? host.store.silence(target)));
  }

  /** Whether a wait that ends now can blame a holder, and not an outage. */
  #isKnownBusy({ request, ticket }: Waiter, time: number): boolean {
    const { holder } = this;
    const isTaken =
      this.#busy !== false || this.#turn === 'pause' || (!!holder && holder.owner !== request.owner);
    const unansweredSince =
      ticket && ticket.state !== 'waiting' && ticket.state !== 'idle' ? ticket.sentAt : time;
    return isTaken && !this.#error && time - Math.min(this.#askedAt, unansweredSince) < POLL_MS;
  }

  cancel(waiter: Waiter, reason: unknown): void {
    if (waiter.state !== 'ended') this.#end(waiter).failed(reason);
  }

  /** Ends the waits that a closing client no longer admits. */
  interrupt(): void {
    // From the back, so that no ticket is passed on to a waiter that is about to go.
    for (const waiter of this.#waiters().reverse()) this.#interrupt(waiter);
  }

  #interrupt(waiter: Waiter): boolean {
    const { lifecycle } = this.host;
    const isOver =
      waiter.request.intent === 'reenter' ? lifecycle.isClosed : !lifecycle.admits(waiter.options);
    if (isOver) this.cancel(waiter, closed(this.target.name));
    return isOver;
  }

  #giveUp(waiter: Waiter): void {
    const [busy, local] = [this.#busy, this.holder?.describe()];
    const holder = (): WaiterInfo | undefined =>
      local ?? (typeof busy === 'object' ? holderOf(busy, this.target.kind) : undefined);
    this.#end(waiter).busy(new StillBusy(holder));
  }

  /** Every wait ends here. */
  #end(waiter: Waiter): WaitCallbacks {
    const { ticket, options } = waiter;
    waiter.state = 'ended';
    this.host.scheduler.clear(waiter);
    if (options.signal) unwatchSignal(options.signal, waiter);
    if (!ticket) this.#behind?.remove(waiter);
    else if (ticket.state !== 'closed') this.#giveUpTicket(ticket);
    if (ticket?.state === 'closed' && this.#turn === ticket) this.#advance();
    else this.#disposeIfIdle();
    return waiter.callbacks;
  }

  /**
   * Keeps the process's place in Redis for its next waiter. If each caller that gave up took the place along, a backlog
   * whose oldest caller is always about to time out would never get to the front.
   */
  #giveUpTicket(ticket: Ticket): void {
    const next = this.#turn === ticket && this.target.kind.wake === 'queue' ? this.#behind?.first : undefined;
    if (next) {
      this.#behind?.remove(next);
      if (next.request.info === ticket.request.info && next.request.leaseMs === ticket.request.leaseMs) {
        next.ticket = ticket;
        ticket.waiter = next;
        return;
      }
      // Other terms need another id: an attempt on the old terms may yet be granted.
      this.#send((this.#turn = this.#issue(next)), false, this.host.scheduler.clock.now(), ticket.request);
    }
    this.#close(ticket, ticket.state !== 'idle');
  }

  #issue(waiter: Waiter): Ticket {
    const ticket = (waiter.ticket = new Ticket(waiter));
    this.#tickets.push(ticket);
    this.host.route(ticket, true);
    return ticket;
  }

  #close(ticket: Ticket, withdraw: boolean): void {
    ticket.state = 'closed';
    this.#tickets.remove(ticket);
    this.host.route(ticket, false);
    if (withdraw) this.host.withdraw(ticket.request, ticket.isQueued);
  }

  /** Gives a lease whose holder has finished to the next waiter, if it suits that one. */
  handOver(lease: Lease, time: number): boolean {
    const successor = this.#turn === lease ? this.#behind?.first : undefined;
    if (!successor?.options.renews || !lease.handOverTo(successor.request, time)) return false;
    this.#end(successor).granted?.(lease);
    return true;
  }

  /** The lease's release has just been sent. Returns what to call with the reply, if the next waiter must wait for it. */
  leaseEnded(lease: Lease): Done | undefined {
    if (this.#turn !== lease) return undefined;
    const { host, target } = this;
    if (target.kind.wake === 'queue') {
      // The next attempt joins the release's batch, and the queue in Redis puts it behind the other processes.
      this.#busy ||= true;
      return void this.#advance();
    }
    this.#turn = 'pause';
    this.#pauseMs = 0;
    const resume = (): void => {
      this.#turn = undefined;
      this.#attemptAll();
      this.#advance();
    };
    return (reply) => {
      const isListening = host.wakeups.hears(target.channel ?? '');
      this.#pauseMs = host.backOff.pauseMs(
        target,
        reply,
        this.#keptSince,
        host.scheduler.clock.now(),
        isListening,
      );
      if (this.#pauseMs === 0) resume();
      else host.scheduler.after(this.#pauseMs, resume);
    };
  }

  /** A caller with a short deadline skips the pause, which would use up its wait while the lock may well be free. */
  #mustPause({ request, options }: Waiter): boolean {
    return this.#turn === 'pause' && request.intent === 'wait' && options.waitMs > 2 * this.#pauseMs;
  }

  /** Sends the first of those who wait in memory to Redis. */
  #advance(): void {
    this.#turn = undefined;
    let successor = this.#behind?.first;
    while (successor && this.#interrupt(successor)) successor = this.#behind?.first;
    if (!successor) return this.#disposeIfIdle();
    this.#behind?.remove(successor);
    this.attempt((this.#turn = this.#issue(successor)));
  }

  fire(): void {
    this.#retryMs = Math.min(this.#retryMs * 2, POLL_MS);
    this.#pollWithin(Math.max(POLL_MS, (this.target.retryMs ?? 0) * 1.5));
    this.poll();
  }

  poll(): void {
    const { first } = this.#tickets;
    if (first) return this.attempt(first, true);
    if (!this.holder || !this.#behind?.first) return;
    // Those behind a local holder would otherwise not notice that it has been forced out.
    const time = this.host.scheduler.clock.now();
    this.#askedAt = Math.min(this.#askedAt, time);
    this.holder.verify((reply) => {
      if (reply.type !== 'failed') this.#clearOutage();
      else if (this.#askedAt <= time) this.#failed(reply.error);
    });
  }

  #attemptAll(): void {
    for (const ticket of this.#tickets.toArray()) this.attempt(ticket);
  }

  #pollWithin(delayMs: number): void {
    const { scheduler } = this.host;
    const due = scheduler.clock.now() + delayMs;
    if (due < scheduler.dueOf(this)) scheduler.set(this, due);
  }

  /** Subscribes to wake-ups, if the kind has any. Polls are frequent until those can be relied on. */
  #pollIntervalAfter({ split }: Busy): number {
    const { host } = this;
    const { channel, kind, retryMs } = this.target;
    if (retryMs !== undefined) return retryMs * (0.5 + host.scheduler.runtime.random());
    const isListening =
      channel === undefined
        ? host.listen()
        : host.wakeups.listen(
            channel,
            (this.#onMessage ??= () => this.#attemptAll()),
            kind.wake === 'sharded-channel',
          );
    return isListening && !split ? POLL_MS : this.#retryMs;
  }

  #noteContention(waiter: Waiter): void {
    if (waiter.state !== 'new') return;
    waiter.state = 'contended';
    const { name, kind } = this.target;
    this.host.events.emit.contended?.({ name, kind: kind.name, label: waiter.request.label });
  }

  #waiters(): Waiter[] {
    return [...this.#tickets.toArray().map(({ waiter }) => waiter), ...(this.#behind?.toArray() ?? [])];
  }

  #disposeIfIdle(): void {
    const { host, target } = this;
    if (this.#tickets.first || this.#behind?.first) return;
    this.#clearOutage();
    host.scheduler.clear(this);
    // It is still needed for the pause that follows the release.
    if (this.#turn && target.kind.wake !== 'queue') return;
    if (this.#onMessage) host.wakeups.forget(target.channel as string, this.#onMessage);
    host.queueIdle(target, this.holder);
  }
}

function hasDeadline({ waitMs }: CallOptions): boolean {
  return waitMs > 0 && waitMs < Infinity;
}
