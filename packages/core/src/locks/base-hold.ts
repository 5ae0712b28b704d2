import { inspect } from 'node:util';
import type { LockKind, UnfencedHold } from '../api.js';
import { parse, schemas } from '../config.js';
import { now } from '../engine/clock.js';
import type { Engine } from '../engine/engine.js';
import { type LockError, LockNotHeldError, LockUnavailableError } from '../errors.js';

import type { SingleHold } from './single-hold.js';

/** Whoever must know of a hold in order to answer `lock.unlock()`. */
export interface HoldTracker<H> {
  lost(hold: H, error: LockError): void;
  unlocked(hold: H): void;
}

export type Released = (error: LockError | undefined) => void;

/** The life of a hold as its user sees it: held, then released or lost, and never held again. */
export abstract class BaseHold implements UnfencedHold {
  tracker: HoldTracker<BaseHold> | undefined = undefined;
  private standIn: (() => BaseHold | undefined) | undefined = undefined;
  protected failure: LockError | undefined = undefined;
  protected unlocked = false;
  protected controller: AbortController | undefined = undefined;
  /** When the user got it, if anybody listened for that or its end. */
  private announcedAt: number | undefined = undefined;

  constructor(
    readonly engine: Engine,
    readonly name: string,
    readonly label: string | undefined,
  ) {}

  abstract readonly owner: string;
  abstract readonly kind: LockKind | 'multi';
  abstract readonly reentered: boolean;
  /** The holds on single names that make it up. */
  abstract readonly members: readonly SingleHold[];

  /** Milliseconds left at `time`. Finding none left declares the loss. */
  abstract timeLeft(time: number): number;
  protected abstract prolong(ms: number): Promise<void>;
  /** Gives up what it rests on. Called once, with `done` unless the hold was lost. */
  protected abstract end(done?: Released): void;
  abstract isInterchangeableWith(other: BaseHold): boolean;
  /** Stops renewing it. */
  abstract runOut(): void;

  get signal(): AbortSignal {
    const standIn = this.standIn?.();
    if (standIn) return standIn.signal;
    this.isHeld();
    this.controller ??= new AbortController();
    if (this.failure) this.controller.abort(this.failure);
    return this.controller.signal;
  }

  get remainingMs(): number {
    if (this.ended) return this.standIn?.()?.remainingMs ?? 0;
    return Math.ceil(this.timeLeft(now()));
  }

  /** As last seen, without a look at the clock. */
  get ended(): boolean {
    return this.unlocked || this.failure !== undefined;
  }

  isHeld(): boolean {
    return !this.ended && this.timeLeft(now()) > 0;
  }

  assertHeld(): void {
    if (this.isHeld()) return;
    throw (
      this.failure ??
      new LockNotHeldError('this hold has been unlocked. Acquire the lock again.', { lockName: this.name })
    );
  }

  async extend(ms: number): Promise<void> {
    const leaseMs = parse(schemas.extension, ms, 'The extension', this.name);
    this.assertHeld();
    await this.prolong(leaseMs);
    this.assertHeld();
  }

  unlock(): Promise<void> {
    const { standIn } = this;
    this.standIn = undefined;
    const other = standIn?.();
    if (other) return other.unlockInStead(standIn);
    return new Promise((resolve, reject) => this.release((error) => (error ? reject(error) : resolve())));
  }

  /** Unlocks for a caller who may have had another hold, which this one's own user then finds through `standIn`. */
  unlockInStead(standIn: (() => BaseHold | undefined) | undefined): Promise<void> {
    const unlocked = this.unlock();
    this.standIn = standIn;
    return unlocked;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.unlock();
  }

  /** `unlock()` without a promise. */
  release(done: Released): void {
    if (this.unlocked) return done(undefined);
    this.isHeld();
    this.unlocked = true;
    this.forget();
    if (this.failure) return done(this.failure);
    this.end((error) => {
      if (error && !(error instanceof LockUnavailableError)) this.tell(error);
      else if (this.announcedAt !== undefined)
        this.engine.events.emit.released?.({ ...this.ending(), error });
      done(error);
    });
  }

  /** Releases a hold that no user will see. */
  discard(): void {
    this.release(() => undefined);
  }

  lose(error: LockError): void {
    if (this.ended) return;
    this.failure = error;
    this.tracker?.lost(this, error);
    this.tell(error);
    this.end();
  }

  /** The loss that ended it, if any. */
  get loss(): LockError | undefined {
    return this.failure;
  }

  announce(startedAt: number): void {
    const { acquired, released, lost } = this.engine.events.emit;
    if (!acquired && !released && !lost) return;
    const { name, kind, label, reentered } = this;
    this.announcedAt = now();
    acquired?.({ name, kind, label, hold: this, waitedMs: this.announcedAt - startedAt, reentered });
  }

  /** What a log shows of it: the rest leads to the Redis client and its password. */
  toJSON(): object {
    return { name: this.name, owner: this.owner, remainingMs: this.remainingMs };
  }

  [inspect.custom](): object {
    return this.toJSON();
  }

  protected forget(): void {
    this.tracker?.unlocked(this);
  }

  private tell(error: LockError): void {
    this.failure = error;
    this.controller?.abort(error);
    if (this.announcedAt !== undefined) this.engine.events.emit.lost?.({ ...this.ending(), error });
  }

  private ending() {
    const { name, kind, label } = this;
    return { name, kind, label, hold: this, heldMs: now() - (this.announcedAt ?? 0) };
  }
}
