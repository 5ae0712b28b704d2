import type { LockInfo, LockKind, SemaphoreLockOptions } from '../api.js';
import { parse, schemas } from '../config.js';
import type { Cancellable } from '../engine/cancellation.js';
import type { Applicant, Engine } from '../engine/engine.js';
import { Refusal } from '../engine/failures.js';
import type { Grant } from '../engine/grant.js';
import { type Terms, toTerms } from '../engine/terms.js';
import { LockConfigError } from '../errors.js';
import { KINDS, sameMode, type Target } from '../kinds.js';
import { type Admission, admit } from '../ownership/admission.js';
import type { Owner } from '../ownership/owner.js';
import { framesOn } from '../ownership/scope.js';
import type { Entry } from '../store/replies.js';
import type { BaseHold } from './base-hold.js';
import { BaseLock } from './base-lock.js';
import { forceUnlock, inspectLock, readState, removeHolds } from './queries.js';
import { SingleHold } from './single-hold.js';

const NOBODY: Applicant = {};

/** A lock of any kind on one name. */
export class SingleLock extends BaseLock<SingleHold> {
  constructor(
    engine: Engine,
    readonly target: Target,
    owner: Owner | undefined,
  ) {
    super(engine, target.name, owner);
  }

  get kind(): LockKind {
    return this.target.kind.name;
  }

  /** `stranger` is for whom it acquires if the call has no owner and re-enters nothing. */
  acquire(terms: Terms, scoped: boolean, stranger = NOBODY): Promise<SingleHold | Refusal> {
    const { owner } = this;
    const frames = this.frames();
    if (!owner && frames.length === 0) return this.acquireAnew(terms, stranger, undefined, scoped);
    return this.acquireAs({ lock: this, terms, scoped, frames, owner });
  }

  private async acquireAs(call: Admission): Promise<SingleHold | Refusal> {
    const { scoped, frames, owner } = call;
    const reader = scoped && this.kind === 'read' ? owner : undefined;
    reader?.countReader(this.target, 1);
    try {
      const outcome = await admit(call);
      if (outcome instanceof Refusal || outcome.ended) return outcome;
      outcome.scoped = scoped;
      if (owner) owner.track(outcome);
      else if (!scoped) frames.at(-1)?.adopt(outcome);
      return outcome;
    } finally {
      reader?.countReader(this.target, -1);
    }
  }

  /** Asks Redis for a grant. `parent` is the caller's hold in another mode. */
  acquireAnew(
    terms: Terms,
    applicant: Applicant,
    parent?: SingleHold,
    scoped = false,
    onWaiting?: (waiter: Cancellable) => void,
  ): Promise<SingleHold | Refusal> {
    const { engine, target } = this;
    return new Promise((resolve, reject) => {
      const granted = (grant: Grant | undefined): void => {
        // Another process may have unlocked the parent, and then this is a new hold with a new token.
        const anew = parent && !applicant.holds && grant?.token !== parent.fencingToken;
        if (anew) parent.grant.verify();
        const hold = new SingleHold(engine, target, grant as Grant, terms, anew ? undefined : parent);
        hold.scoped = scoped;
        resolve(hold.start(terms, hold.grant.sentAt));
      };
      const waiter = engine.acquire(target, terms, applicant, { granted, refused: resolve, failed: reject });
      onWaiting?.(waiter);
    });
  }

  async isLocked(): Promise<boolean> {
    return (await this.holders()).length > 0;
  }

  async remainTimeToLive(): Promise<number> {
    const longest = (await this.holders()).reduce((most, holder) => Math.max(most, holder.remainingMs), -2);
    return longest === Infinity ? -1 : longest;
  }

  inspect(): Promise<LockInfo> {
    return inspectLock(this.engine, this.target);
  }

  forceUnlock(): Promise<boolean> {
    return forceUnlock(this.engine, this.target, (holder) => this.covers(holder));
  }

  async unlockElsewhere(): Promise<boolean> {
    // Another process may be unlocking the same hold.
    for (let newest; (newest = (await this.heldElsewhere()).at(-1));) {
      if (
        await removeHolds(
          this.engine,
          this.target,
          [newest.id],
          this.target.kind.module === 'lock' || undefined,
        )
      )
        return true;
      if (newest.host === undefined && this.kind === 'redisson') break;
    }
    return false;
  }

  async countElsewhere(): Promise<number> {
    return (await this.heldElsewhere()).length;
  }

  /** Also the holds that are part of a multi-lock's. */
  allHoldsInScope(): SingleHold[] | undefined {
    const { owner, target } = this;
    const frames = this.frames();
    if (!owner && frames.length === 0) return undefined;
    const bare = owner ? owner.holdsOn(target) : frames.flatMap((frame) => frame.adopted());
    return [...new Set([...frames, ...bare])].filter((hold) => sameMode(hold.target.kind, target.kind));
  }

  protected holdsInScope(): BaseHold[] | undefined {
    return this.allHoldsInScope()?.filter((hold) => hold.scoped || !hold.whole);
  }

  protected override termsOf(options: SemaphoreLockOptions | undefined, waitMs: number): Terms {
    if (this.kind !== 'semaphore' || options === undefined) return super.termsOf(options, waitMs);
    const terms = toTerms(
      parse(schemas.permitsCall, options, 'The options', this.name),
      waitMs,
      this.engine.watchdogMs,
    );
    const { limit = 1 } = this.target;
    if (terms.permits <= limit) return terms;
    throw new LockConfigError(`permits is ${terms.permits}, but the semaphore has only ${limit}.`, {
      lockName: this.name,
    });
  }

  /** An explicit owner is a stranger to another owner's `withLock`. */
  private frames(): readonly SingleHold[] {
    const frames = framesOn(this.engine, this.target);
    const { explicitOwner } = this;
    return explicitOwner ? frames.filter((frame) => frame.owner === explicitOwner.id) : frames;
  }

  /** Each side of a read-write lock answers for its own holders. */
  private covers(holder: Entry): boolean {
    return this.target.kind.family !== 'read-write' || holder.kind === this.kind;
  }

  private async holders(): Promise<Entry[]> {
    return (await readState(this.engine, this.target)).holders.filter((holder) => this.covers(holder));
  }

  private async heldElsewhere(): Promise<Entry[]> {
    const { clientId } = this.engine.identity;
    return (await this.holders()).filter(
      ({ id, kind, owner, holdCount }) =>
        owner === this.explicitOwner?.id &&
        holdCount > 0 &&
        sameMode(KINDS[kind], this.target.kind) &&
        !id.startsWith(clientId),
    );
  }
}
