import { hostname } from 'node:os';
import type { WaiterInfo } from '../api.js';
import type { LockError } from '../errors.js';
import type { Claim } from '../store/claim.js';
import { failed, type Failed, type Granted, OK, type Reply } from '../store/replies.js';
import type { Done } from '../store/store.js';
import { List, type Link } from '../runtime/list.js';
import { usable } from '../runtime/clock.js';
import type { Engine } from './engine.js';
import { lost, toLockError, vanished } from './failures.js';

import { Question } from './question.js';
import type { Waiter } from './waiter.js';
import type { Timer } from '../runtime/scheduler.js';

/** A grant is passed on locally only this soon after Redis made it, which bounds how long a forced unlock goes unseen. */
const PASS_WINDOW_MS = 25;
const MAX_RETRY_DELAY_MS = 250;

/** Set where a lease did not just run out: Redis no longer had it, or the client closed. */
export type LossCause = 'gone' | 'closed';

/** A hold that rests on a grant. */
export interface Tenant extends Link<Tenant> {
  lose(error: LockError, cause?: LossCause): void;
}

/** One lease in Redis, shared by a hold and its re-entries. It renews itself, and tells them when it is lost. */
export class Grant implements Timer {
  position = -1;
  token: number;
  /** Counted from when the request was sent. Nobody else can have the lock before this time. */
  validUntil: number;
  /** The same without the safety margin. */
  expiresAt: number;
  /** The lock stays taken until this time, even when released. */
  keepUntil = 0;
  /** The claim of the present holder, which is not the one that Redis granted once the grant has been passed on. */
  private occupant: Claim;
  private readonly tenants = new List<Tenant>();

  private passes: number;
  private renewers = 0;
  private renewMs = 0;
  /** No renewal starts before this time. */
  private renewAfter = 0;
  private unanswered = false;
  private abandoned = false;
  /** It has been passed on, and Redis does not know. */
  private unstamped = false;
  private renewalError: Error | undefined = undefined;
  /** True once released; the reason once lost. */
  ended: boolean | LockError = false;

  constructor(
    private readonly engine: Engine,
    readonly claim: Claim,
    reply: Granted,
    readonly sentAt: number,
  ) {
    this.occupant = claim;
    this.token = reply.ownersToken || reply.token;
    this.passes = reply.ownersToken === 0 && claim.leaseMs === engine.watchdogMs ? reply.reserved : 0;
    this.expiresAt = sentAt + claim.leaseMs;
    this.validUntil = sentAt + usable(claim.leaseMs);
  }

  get owner(): string {
    return this.occupant.owner ?? this.occupant.id;
  }

  get holdCount(): number {
    return this.tenants.size;
  }

  /** The lock stays taken for `ms` from now, even when released. */
  keepFor(ms: number): void {
    this.keepUntil = Math.max(this.keepUntil, this.engine.clock.now() + ms);
  }

  /** Another process takes care of it: when its holds end here, Redis is not told. */
  abandon(): void {
    this.abandoned = true;
    this.passes = 0;
  }

  /** `renewMs` is the lease that the tenant needs kept up, or 0. */
  attach(tenant: Tenant, renewMs: number): void {
    this.tenants.push(tenant);
    if (renewMs > 0 && this.renewers++ === 0) this.renewMs = renewMs;
    this.schedule();
  }

  stopRenewing(): void {
    this.renewers--;
  }

  /** `done` gets the outcome of the release, or `ok` at once if the grant lives on. */
  detach(tenant: Tenant, time: number, done?: Done): void {
    this.tenants.remove(tenant);
    if (this.tenants.size > 0) return done?.(OK);
    if (this.ended || (this.passes > 0 && this.engine.lanes.gateOf(this.claim.target)?.pass(this, time)))
      done?.(OK);
    else this.release(time, done);
  }

  passTo({ claim, terms }: Waiter, time: number): boolean {
    const fresh = time - this.sentAt < Math.min(PASS_WINDOW_MS, claim.leaseMs / 3) && this.keepUntil === 0;
    if (!fresh || !terms.renews || claim.leaseMs !== this.claim.leaseMs) return false;
    this.passes--;
    this.token++;
    this.occupant = claim;

    this.unstamped = true;
    return true;
  }

  /** Tells Redis who holds the grant now. Whoever learns that owner could re-enter with it, so the passing ends. */
  revealOwner(): void {
    this.passes = 0;
    if (!this.unstamped || this.ended) return;
    this.unstamped = false;
    const { claim, engine } = this;
    claim.info = engine.identity.info(claim.target, 1, this.occupant.label, this.owner);
    engine.store.stamp(claim, this.token, 0, (reply) => this.checkGone(reply));
  }

  /** Makes the lease last at least `leaseMs`. Only `ok` extends it here: an unknown outcome never does. */
  extend(leaseMs: number, done?: Done, retryUntil = 0, sentAt = this.engine.clock.now()): void {
    this.passes = 0;
    this.engine.store.renew(this.claim, leaseMs, retryUntil, (reply) => {
      this.checkGone(reply);
      if (reply.type === 'ok' && this.isValid(this.engine.clock.recently())) {
        this.expiresAt = Math.max(this.expiresAt, sentAt + leaseMs);
        this.validUntil = Math.max(this.validUntil, sentAt + usable(leaseMs));
      }
      done?.(reply);
      this.schedule();
    });
  }

  verify(done?: Done, retryUntil = 0): void {
    this.extend(0, done, retryUntil);
  }

  /** Also declares the loss, so that a hold that has been seen to end never comes back. */
  isValid(time: number): boolean {
    if (!this.ended && time >= this.validUntil) {
      const { target } = this.claim;
      const cause = this.renewers > 0 ? (this.renewalError ?? this.engine.store.silence(target)) : undefined;
      const reason = cause
        ? 'its lease could not be renewed in time (Redis was unavailable, or this process paused)'
        : 'its lease ran out';
      // The rest of the lease is the margin in which the holder learns of the loss before a rival enters.
      this.keepUntil = Math.max(this.keepUntil, this.expiresAt);
      this.lose(lost(target.name, reason, cause));
    }
    return !this.ended;
  }

  lose(error: LockError, cause?: LossCause): void {
    if (this.ended) return;
    this.ended = error;
    for (const tenant of this.tenants.toArray()) tenant.lose(error, cause);
    // Even a lost grant may linger, on a minority of nodes or through a renewal that lands late.
    this.release(this.engine.clock.now());
  }

  fire(time: number): void {
    if (!this.isValid(time)) return;
    if (time >= this.stampAt) this.revealOwner();
    if (time >= this.renewAt) this.renew(time);
    this.schedule();
  }

  describe(): WaiterInfo {
    return describeLocal(this.engine, this.occupant, this.sentAt);
  }

  /** Most successors are gone before anybody could ask who they are, so Redis is told only of those that stay. */
  private get stampAt(): number {
    return this.unstamped ? this.sentAt + 2 * PASS_WINDOW_MS : Infinity;
  }

  /** On a grid, so that leases taken at about the same time are renewed in one batch. */
  private get renewAt(): number {
    if (this.renewers === 0) return Infinity;
    const grid = this.renewMs / 30;
    return Math.max(Math.floor((this.expiresAt - 20 * grid) / grid) * grid, this.renewAfter);
  }

  private schedule(): void {
    if (!this.ended) this.engine.scheduler.set(this, Math.min(this.validUntil, this.renewAt, this.stampAt));
  }

  private renew(time: number): void {
    if (this.unanswered) this.renewalFailed(failed(this.engine.store.silence(this.claim.target)));
    this.unanswered = true;
    this.renewAfter = time + this.renewMs / 3;
    this.extend(this.renewMs, (reply) => this.renewed(reply), 0, time);
  }

  private renewed(reply: Reply): void {
    this.unanswered = false;
    this.renewalError = undefined;
    this.renewAfter =
      reply.type === 'ok' ? 0 : this.engine.clock.now() + Math.min(this.renewMs / 10, MAX_RETRY_DELAY_MS);
    if (reply.type === 'failed' && !this.ended) this.renewalFailed(reply);
  }

  private renewalFailed(failure: Failed): void {
    this.renewalError = failure.error;
    const { name, kind } = this.claim.target;
    const { label } = this.occupant;
    this.engine.events.emit.renewalFailed?.({
      name,
      kind: kind.name,
      label,
      error: toLockError(name, failure),
    });
  }

  private checkGone(reply: Reply): void {
    if (!this.ended && (reply.type === 'gone' || reply.type === 'conflict'))
      this.lose(vanished(this.claim.target.name), 'gone');
  }

  release(time: number, done?: Done): void {
    const { claim, engine } = this;
    this.ended ||= true;
    engine.scheduler.clear(this);
    if (this.abandoned) {
      engine.lanes.vacate(this)?.(OK);
      return done?.(OK);
    }
    const keepMs = Math.max(Math.ceil(this.keepUntil - time), 0);
    const question = new Question(
      engine,
      claim.target,
      (reply) => {
        reopen?.(reply);
        done?.(reply);
      },
      time,
    );
    engine.store.release(
      claim,
      { keepMs, retryUntil: Math.max(this.expiresAt, time + this.renewMs) },
      question.answer,
    );
    const reopen = engine.lanes.vacate(this);
  }
}

/** A caller in this process, as `inspect()` would show it. */
export function describeLocal(
  { runtime, clock }: Pick<Engine, 'runtime' | 'clock'>,
  { target, owner, id, label }: Claim,
  since: number,
): WaiterInfo {
  return {
    kind: target.kind.name,
    owner: owner ?? id,
    host: hostname(),
    pid: process.pid,
    label,
    permits: 1,
    since: Math.round(runtime.wallNow() - (clock.now() - since)),
  };
}
