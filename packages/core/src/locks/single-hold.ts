import type { LockKind, WriteHold } from '../api.js';
import { now, recently, usable } from '../engine/clock.js';
import type { Engine } from '../engine/engine.js';
import { lost, toLockError } from '../engine/failures.js';
import type { Grant, Tenant } from '../engine/grant.js';
import { awaitRedis } from '../engine/local-wait.js';
import type { Terms } from '../engine/terms.js';
import type { Alarm } from '../engine/watchdog.js';
import { type LockError, LockConfigError } from '../errors.js';
import type { Target } from '../kinds.js';
import type { Owner } from '../ownership/owner.js';
import type { Turn } from '../ownership/turn.js';
import type { Done } from '../store/store.js';
import { BaseHold, type Released } from './base-hold.js';
import { downgrade } from './downgrade.js';

interface Limits {
  /** When a fixed lease ends. */
  readonly leaseEnd: number;
  /** When `maxHoldMs` ends it. */
  readonly deadline: number;
}

const NO_LIMITS: Limits = { leaseEnd: Infinity, deadline: Infinity };

/** A hold on one name. It has its own lease and limits, on a grant that its re-entries share. */
export class SingleHold extends BaseHold implements Alarm, Tenant, WriteHold {
  position = -1;
  previous: Tenant | undefined = undefined;
  next: Tenant | undefined = undefined;
  readonly fencingToken: number;
  /** It was taken by `withLock`. */
  scoped = false;
  /** Its `withLock` callback has not settled. */
  running = false;
  thread: Owner | undefined = undefined;
  turn: Turn | undefined = undefined;
  /** The hold that it re-entered. */
  frame: SingleHold | undefined = undefined;
  /** The multi-lock hold that it is part of. */
  whole: BaseHold | undefined = undefined;
  /** The ownerless `lock()` holds taken inside its `withLock`. */
  private bare: SingleHold[] | undefined = undefined;
  private readonly grantOwner: string;
  renews: boolean;
  private limits = NO_LIMITS;
  private readonly permits: number;

  constructor(
    engine: Engine,
    public target: Target,
    public grant: Grant,
    terms: Terms,
    parent?: SingleHold,
  ) {
    super(engine, target.name, terms.label);
    this.fencingToken = (
      target.kind.module === 'simple' ? undefined : (parent?.fencingToken ?? grant.token)
    ) as number;
    this.grantOwner = grant.owner;
    this.frame = parent;
    this.renews = terms.renews;
    this.permits = terms.permits;
    // A hung re-entry would otherwise keep the lock that maxHoldMs is there to free.
    if (parent && parent.limits.deadline < Infinity) this.limit({ deadline: parent.limits.deadline });
    grant.attach(this, terms.renews ? terms.leaseMs : 0);
  }

  get owner(): string {
    this.grant.stamp();
    return this.thread?.id ?? this.grantOwner;
  }

  get kind(): LockKind {
    return this.target.kind.name;
  }

  get reentered(): boolean {
    return this.frame !== undefined;
  }

  get members(): readonly SingleHold[] {
    return [this];
  }

  /** Whether code that carries it in its scope is still inside it. Code inside a lost hold must learn of the loss. */
  get isFrame(): boolean {
    return this.running && !this.unlocked;
  }

  isOn({ key, kind }: Target): boolean {
    return this.target.key === key && this.target.kind.family === kind.family;
  }

  adopt(hold: SingleHold): void {
    this.bare = [...this.adopted(), hold];
  }

  adopted(): SingleHold[] {
    return this.bare?.filter((hold) => !hold.unlocked) ?? [];
  }

  /** Starts the clocks of the call's options. Its lease counts from `leasedAt`. */
  start(terms: Terms, leasedAt: number): this {
    const { renews, leaseMs, maxHoldMs, minHoldMs } = terms;
    if (!renews) {
      this.runOut();
      this.limit({ leaseEnd: leasedAt + usable(leaseMs) });
    }
    if (minHoldMs > 0) this.grant.keepUntil = Math.max(this.grant.keepUntil, now() + minHoldMs);
    if (maxHoldMs < Infinity) this.limit({ deadline: Math.min(this.limits.deadline, now() + maxHoldMs) });
    return this;
  }

  /** A re-entry on the same grant, which `begin` puts in force. */
  nest(target: Target, terms: Terms): SingleHold {
    return new SingleHold(this.engine, target, this.grant, terms, this);
  }

  /** Asks Redis only if the terms need a longer lease than the grant has. If it rejects, the hold has ended. */
  async begin(terms: Terms): Promise<this> {
    const time = now();
    const neededMs = Math.max(terms.renews ? 0 : terms.leaseMs, terms.minHoldMs);
    try {
      terms.signal?.throwIfAborted();
      if (neededMs > 0 && this.grant.validUntil < time + usable(neededMs)) {
        await awaitRedis(this.engine, this.target, terms, this.prolong(neededMs));
      }
      this.assertHeld();
      return this.start(terms, time);
    } catch (error) {
      this.discard();
      throw error;
    }
  }

  async downgrade(): Promise<this> {
    this.assertHeld();
    if (this.kind === 'write') await downgrade(this);
    else if (this.kind !== 'read')
      throw new LockConfigError('only a write hold can be downgraded.', { lockName: this.name });
    this.assertHeld();
    return this;
  }

  /** Rests on `grant` from now on. `done` follows the release of the old one. */
  moveTo(grant: Grant, done: Done): void {
    const old = this.grant;
    this.target = grant.claim.target;
    this.grant = grant;
    this.leave(old, done);
    grant.attach(this, this.renews ? this.engine.watchdogMs : 0);
  }

  /** Asks Redis whether the hold still stands, and ends it if not. */
  async verify(): Promise<void> {
    const reply = await this.engine.ask(this.target, (done, until) => this.grant.verify(done, until));
    if (reply.type === 'failed') throw toLockError(this.name, reply);
  }

  runOut(): void {
    if (this.renews) {
      this.grant.stopRenewing();
      this.limit({ leaseEnd: this.grant.validUntil });
    }
    this.renews = false;
  }

  isInterchangeableWith(other: BaseHold): boolean {
    const plain = (hold: SingleHold): boolean =>
      hold.limits === NO_LIMITS && hold.grant.keepUntil === 0 && !hold.controller;
    return other instanceof SingleHold && other.permits === this.permits && plain(this) && plain(other);
  }

  override lose(error: LockError): void {
    if (this.ended) return;
    this.thread?.lost(this);
    // The whole is told before any part of it is released.
    this.whole?.lose(error);
    super.lose(error);
  }

  ring(time: number): void {
    this.timeLeft(time);
  }

  override toJSON(): object {
    return { ...super.toJSON(), fencingToken: this.fencingToken };
  }

  timeLeft(time: number): number {
    const { grant, limits } = this;
    // Asked first, since its loss ends the grant.
    const supported = grant.support?.timeLeft(time) ?? Infinity;
    if (!grant.isValid(time)) {
      // The grant may still be telling its other holds.
      if (typeof grant.ended === 'object') this.lose(grant.ended);
      return 0;
    }

    const end = Math.min(limits.leaseEnd, limits.deadline);
    if (time < end) return Math.min(Math.min(end, grant.validUntil) - time, supported);
    this.lose(
      lost(
        this.name,
        time >= limits.deadline ? 'it was held for longer than maxHoldMs' : 'its lease ran out',
      ),
    );
    return 0;
  }

  protected async prolong(ms: number): Promise<void> {
    const time = now();
    const [reply] = await Promise.all([
      this.engine.ask(this.target, (done, until) => this.grant.extend(ms, done, until)),
      this.grant.support?.extend(ms),
    ]);
    if (reply.type !== 'ok') throw this.failure ?? toLockError(this.name, reply);
    const leaseEnd = time + usable(ms);
    if (this.isHeld() && leaseEnd > this.limits.leaseEnd) this.limit({ leaseEnd });
  }

  protected override forget(): void {
    super.forget();
    this.thread?.unlocked(this);
  }

  protected end(done?: Released): void {
    const { turn } = this;
    this.engine.watchdog.clear(this);
    this.leave(
      this.grant,
      done && ((reply) => done(reply.type === 'ok' ? undefined : toLockError(this.name, reply))),
    );
    this.renews = false;
    this.turn = this.frame = undefined;
    turn?.leave();
  }

  private leave(grant: Grant, done?: Done): void {
    if (this.renews) grant.stopRenewing();
    grant.detach(this, recently(), done);
  }

  private limit(change: Partial<Limits>): void {
    const { leaseEnd, deadline } = (this.limits = { ...this.limits, ...change });
    if (!this.ended) this.engine.watchdog.set(this, Math.min(leaseEnd, deadline));
  }
}
