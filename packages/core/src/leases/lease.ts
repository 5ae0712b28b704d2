import type { WaiterInfo } from '../api.js';
import type { LockError } from '../errors.js';
import type { Events } from '../events.js';
import { usable } from '../runtime/clock.js';
import { List, type Link } from '../runtime/list.js';
import type { Scheduler, Timer } from '../runtime/scheduler.js';
import { failed, type Granted, OK, type Reply } from '../store/replies.js';
import { describeRequest, type Identity, type LeaseRequest } from '../store/request.js';
import type { Done, Store } from '../store/store.js';
import { lost, toLockError, vanished } from './failures.js';
import type { Lifecycle } from './lifecycle.js';

/** A lease is handed over locally only this soon after its grant, which bounds how long a forced unlock goes unseen. */
const HAND_OVER_WINDOW_MS = 25;
const MAX_RETRY_DELAY_MS = 250;

/** Set where a lease did not just run out: Redis no longer had it, or the client closed. */
export type LossCause = 'gone' | 'closed';

/** A hold that rests on a lease. */
export interface LeaseUser extends Link<LeaseUser> {
  lose(error: LockError, cause?: LossCause): void;
}

/** What a lease needs from the client that has it. */
export interface LeaseHost {
  readonly store: Store;
  readonly scheduler: Scheduler;
  readonly events: Events;
  readonly lifecycle: Lifecycle;
  readonly identity: Identity;
  readonly watchdogMs: number;
  /** Gives the lease to the next waiter in this client, if there is one that may have it. */
  handOver(lease: Lease, time: number): boolean;
  /** The lease has ended here. Returns who else wants the reply to its release. */
  leaseEnded(lease: Lease): Done | undefined;
}

/** One lease in Redis, shared by a hold and its re-entries. It renews itself, and tells them when it is lost. */
export class Lease implements Timer, Link<Lease> {
  position = -1;
  previous: Lease | undefined = undefined;
  next: Lease | undefined = undefined;
  #token: number;
  #validUntil: number;
  #expiresAt: number;
  /** The lock stays taken until this time, even when released. By the monotonic clock, which no step can hurry. */
  #keepUntil = 0;
  /** The request of the present holder. After a local hand-over it is not the one that Redis granted. */
  #holder: LeaseRequest;
  #redisShowsEarlierHolder = false;
  /** How many tokens after its own are set aside for local hand-overs. */
  #reservedTokens: number;
  readonly #users = new List<LeaseUser>();
  #renewers = 0;
  #renewMs = 0;
  /** No renewal starts before this time. */
  #renewAfter = 0;
  #isRenewing = false;
  #renewalError: Error | undefined = undefined;
  #isAbandoned = false;
  /** True once released; the reason once lost. */
  #ended: boolean | LockError = false;

  constructor(
    private readonly host: LeaseHost,
    readonly request: LeaseRequest,
    grant: Granted,
    readonly sentAt: number,
  ) {
    this.#holder = request;
    this.#token = grant.reenteredToken || grant.token;
    this.#reservedTokens =
      grant.reenteredToken === 0 && request.leaseMs === host.watchdogMs ? grant.reserved : 0;
    this.#expiresAt = sentAt + request.leaseMs;
    this.#validUntil = sentAt + usable(request.leaseMs);
  }

  get token(): number {
    return this.#token;
  }

  get owner(): string {
    return this.#holder.owner ?? this.#holder.id;
  }

  /** Counted from when the request was sent, so nobody else can have the lock before this time. */
  get expiresAt(): number {
    return this.#expiresAt;
  }

  /** The same, less a safety margin. */
  get validUntil(): number {
    return this.#validUntil;
  }

  get loss(): LockError | undefined {
    return typeof this.#ended === 'object' ? this.#ended : undefined;
  }

  get holdCount(): number {
    return this.#users.size;
  }

  /** How much longer the lock would stay taken if it were released now. */
  get keepMs(): number {
    return this.#keepUntil === 0
      ? 0
      : Math.max(Math.ceil(this.#keepUntil - this.host.scheduler.runtime.now()), 0);
  }

  /** The lock stays taken for `ms` from now, even when released. */
  keepFor(ms: number): void {
    this.#keepUntil = Math.max(this.#keepUntil, this.host.scheduler.runtime.now() + ms);
  }

  /** Ends it at once, whatever `keepFor` asked. */
  force(error: LockError): void {
    this.#keepUntil = 0;
    this.lose(error);
  }

  /** Another process takes care of it: when its holds end here, Redis is not told. */
  abandon(): void {
    this.#isAbandoned = true;
    this.#reservedTokens = 0;
  }

  /** `renewMs` is the lease that the user needs kept up, or 0. */
  attach(user: LeaseUser, renewMs: number): void {
    this.#users.push(user);
    if (renewMs > 0 && this.#renewers++ === 0) this.#renewMs = renewMs;
    this.#schedule();
  }

  stopRenewing(): void {
    this.#renewers--;
  }

  /** `done` gets the outcome of the release, or `ok` at once if the lease lives on. */
  detach(user: LeaseUser, time: number, done?: Done): void {
    this.#users.remove(user);
    const livesOn =
      this.#users.size > 0 || (!this.#ended && this.#reservedTokens > 0 && this.host.handOver(this, time));
    if (livesOn || this.#ended) done?.(OK);
    else this.release(time, done);
  }

  /** Makes `request` the holder, with the next reserved token. Returns false if the lease does not suit it. */
  handOverTo(request: LeaseRequest, time: number): boolean {
    const isFresh = time - this.sentAt < Math.min(HAND_OVER_WINDOW_MS, request.leaseMs / 3);
    if (!isFresh || this.#keepUntil !== 0 || request.leaseMs !== this.request.leaseMs) return false;
    this.#reservedTokens--;
    this.#token++;
    this.#holder = request;
    this.#redisShowsEarlierHolder = true;
    return true;
  }

  /** Tells Redis who holds the lease now. Whoever learns that owner could re-enter with it, so local hand-over ends. */
  revealOwner(): void {
    this.#reservedTokens = 0;
    if (!this.#redisShowsEarlierHolder || this.#ended) return;
    this.#redisShowsEarlierHolder = false;
    const info = this.host.identity.info(this.request.target, 1, this.#holder.label, this.owner);
    this.host.store.reassign(this.request, info, this.#token, 0, (reply) => this.#checkGone(reply));
  }

  /** Makes the lease last at least `leaseMs`, and rides out a short outage. With 0 it asks whether the lease stands. */
  extend(leaseMs: number): Promise<Reply> {
    return this.host.lifecycle.request((done) => this.#extend(leaseMs, true, done));
  }

  /** Asks once whether the lease stands, and ends it if not. */
  verify(done?: Done): void {
    this.#extend(0, false, done);
  }

  /** Also declares the loss, so that a lease that has been seen to end never comes back. */
  isValid(time: number): boolean {
    if (!this.#ended && time >= this.#validUntil) {
      const { target } = this.request;
      const cause = this.#renewers > 0 ? (this.#renewalError ?? this.host.store.silence(target)) : undefined;
      const reason = cause
        ? 'its lease could not be renewed in time (Redis was unavailable, or this process paused)'
        : 'its lease ran out';
      // The rest of the lease is the margin in which the holder learns of the loss before a rival enters.
      this.keepFor(this.#expiresAt - time);
      this.lose(lost(target.name, reason, cause));
    }
    return !this.#ended;
  }

  lose(error: LockError, cause?: LossCause): void {
    if (this.#ended) return;
    this.#ended = error;
    for (const user of this.#users.toArray()) user.lose(error, cause);
    // Even a lost lease may linger, on a minority of nodes or through a renewal that lands late.
    this.release(this.host.scheduler.clock.now());
  }

  release(time: number, done?: Done): void {
    const { host } = this;
    this.#ended ||= true;
    host.scheduler.clear(this);
    if (this.#isAbandoned) {
      host.leaseEnded(this)?.(OK);
      return done?.(OK);
    }
    const retryUntil = Math.max(this.#expiresAt, time + this.#renewMs);
    host.lifecycle.requests.begin();
    host.store.release(this.request, { keepMs: this.keepMs, releasedAt: time, retryUntil }, (reply) => {
      tellQueue?.(reply);
      done?.(reply);
      host.lifecycle.requests.end();
    });
    // After the release, so that the next waiter's attempt follows it in the same batch.
    const tellQueue = host.leaseEnded(this);
  }

  fire(time: number): void {
    if (!this.isValid(time)) return;
    if (time >= this.#revealAt) this.revealOwner();
    if (time >= this.#renewAt) this.#renew(time);
    this.#schedule();
  }

  describe(): WaiterInfo {
    return describeRequest(this.#holder, this.host.scheduler.clock.toWall(this.sentAt));
  }

  /** Most local successors are gone before anybody could ask who they are, so Redis is told only of those that stay. */
  get #revealAt(): number {
    return this.#redisShowsEarlierHolder ? this.sentAt + 2 * HAND_OVER_WINDOW_MS : Infinity;
  }

  /** A third into the lease, rounded down so that leases taken at about the same time are renewed in one batch. */
  get #renewAt(): number {
    if (this.#renewers === 0) return Infinity;
    const step = this.#renewMs / 30;
    return Math.max(Math.floor((this.#expiresAt - 20 * step) / step) * step, this.#renewAfter);
  }

  #schedule(): void {
    if (!this.#ended)
      this.host.scheduler.set(this, Math.min(this.#validUntil, this.#renewAt, this.#revealAt));
  }

  /** Only `ok` extends the lease here: an unknown outcome never does. */
  #extend(leaseMs: number, retries: boolean, done?: Done, sentAt = this.host.scheduler.clock.now()): void {
    this.#reservedTokens = 0;
    this.host.store.renew(this.request, leaseMs, retries, (reply) => {
      this.#checkGone(reply);
      if (reply.type === 'ok' && this.isValid(this.host.scheduler.clock.recently())) {
        this.#expiresAt = Math.max(this.#expiresAt, sentAt + leaseMs);
        this.#validUntil = Math.max(this.#validUntil, sentAt + usable(leaseMs));
      }
      done?.(reply);
      this.#schedule();
    });
  }

  #renew(time: number): void {
    if (this.#isRenewing) this.#renewed(failed(this.host.store.silence(this.request.target)));
    this.#isRenewing = true;
    this.#renewAfter = time + this.#renewMs / 3;
    this.#extend(this.#renewMs, false, (reply) => this.#renewed(reply), time);
  }

  #renewed(reply: Reply): void {
    this.#isRenewing = false;
    const retryDelayMs = Math.min(this.#renewMs / 10, MAX_RETRY_DELAY_MS);
    this.#renewAfter = reply.type === 'ok' ? 0 : this.host.scheduler.clock.now() + retryDelayMs;
    this.#renewalError = reply.type === 'failed' ? reply.error : undefined;
    if (!this.#renewalError || this.#ended) return;
    const { name, kind } = this.request.target;
    const { label } = this.#holder;
    this.host.events.emit.renewalFailed?.({ name, kind: kind.name, label, error: toLockError(name, reply) });
  }

  #checkGone(reply: Reply): void {
    if (!this.#ended && (reply.type === 'gone' || reply.type === 'conflict'))
      this.lose(vanished(this.request.target.name), 'gone');
  }
}
