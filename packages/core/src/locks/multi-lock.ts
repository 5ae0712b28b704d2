import type { LockInfo } from '../api.js';
import { now } from '../engine/clock.js';
import type { Engine } from '../engine/engine.js';
import { Refusal } from '../engine/failures.js';
import type { Terms } from '../engine/terms.js';
import { LockUnavailableError } from '../errors.js';
import type { Owner } from '../ownership/owner.js';
import type { BaseHold } from './base-hold.js';
import { BaseLock } from './base-lock.js';
import { MultiHold } from './multi-hold.js';
import { targetOf } from './queries.js';
import type { SingleHold } from './single-hold.js';
import { SingleLock } from './single-lock.js';

const FIRST_PATIENCE_MS = 100;
const MAX_PATIENCE_MS = 5000;

type Outcome = SingleHold | Refusal;

/**
 * All of several names or none. It first tries them all at once. If one is busy it queues for them in sorted order,
 * which cannot deadlock with other multi-locks and cannot starve; and it lets go of all when one keeps it waiting,
 * since that one's holder may be waiting for a name held here.
 */
export class MultiLock extends BaseLock<MultiHold> {
  readonly kind = 'multi';
  private readonly locks: SingleLock[];
  private readonly leadIndex: number;

  constructor(engine: Engine, names: readonly string[], owner: Owner | undefined) {
    const distinct = [...new Set(names)];
    super(engine, distinct.join(', '), owner);
    const sorted = distinct.toSorted();
    this.locks = sorted.map((name) => new SingleLock(engine, targetOf(engine, name), owner));
    this.leadIndex = sorted.indexOf(distinct[0] as string);
  }

  async acquire(terms: Terms, scoped: boolean): Promise<MultiHold | Refusal> {
    // The call's own lease and limits start once all names are held.
    const gathering: Terms = { ...terms, renews: true, maxHoldMs: Infinity, minHoldMs: 0 };
    let outcomes = await this.tryAll(gathering, scoped);
    for (let patienceMs = FIRST_PATIENCE_MS; ; patienceMs = Math.min(2 * patienceMs, MAX_PATIENCE_MS)) {
      const holds = outcomes.filter((outcome): outcome is SingleHold => !(outcome instanceof Refusal));
      if (holds.length === this.locks.length && holds.every((hold) => hold.isHeld()))
        return this.unite(holds, terms);
      for (const hold of holds) hold.discard();
      const blocked = outcomes.findIndex((outcome) => outcome instanceof Refusal);
      if (terms.once || now() >= terms.startedAt + terms.waitMs)
        return (outcomes[blocked] as Refusal | undefined) ?? new Refusal();
      if (blocked > 0) {
        const probe = await (this.locks[blocked] as SingleLock).acquire(gathering, scoped);
        if (probe instanceof Refusal) return probe;
        probe.discard();
      }
      outcomes = await this.takeInOrder(gathering, scoped, patienceMs * (1 + Math.random()));
    }
  }

  async isLocked(): Promise<boolean> {
    return (await this.each((lock) => lock.isLocked())).includes(true);
  }

  async remainTimeToLive(): Promise<number> {
    return Math.max(...(await this.each((lock) => lock.remainTimeToLive())));
  }

  async inspect(): Promise<LockInfo> {
    const infos = await this.each((lock) => lock.inspect());
    return {
      name: this.name,
      kind: infos.find((info) => info.kind)?.kind,
      holders: infos.flatMap((info) => info.holders),
      waiters: infos.flatMap((info) => info.waiters).slice(0, 100),
      waiterCount: infos.reduce((total, info) => total + info.waiterCount, 0),
    };
  }

  async forceUnlock(): Promise<boolean> {
    return (await this.each((lock) => lock.forceUnlock())).includes(true);
  }

  async unlockElsewhere(): Promise<boolean> {
    return (
      (await this.countElsewhere()) > 0 && (await this.each((lock) => lock.unlockElsewhere())).includes(true)
    );
  }

  async countElsewhere(): Promise<number> {
    return Math.min(...(await this.each((lock) => lock.countElsewhere())));
  }

  protected holdsInScope(): BaseHold[] | undefined {
    const wholes = this.locks[0]?.allHoldsInScope()?.flatMap((hold) => hold.whole ?? []);
    return wholes?.filter(
      ({ members }) =>
        members.length === this.locks.length &&
        members.every((member, index) => member.name === this.locks[index]?.name),
    );
  }

  private each<T>(ask: (lock: SingleLock) => Promise<T>): Promise<T[]> {
    return Promise.all(this.locks.map(ask));
  }

  private async tryAll(terms: Terms, scoped: boolean): Promise<Outcome[]> {
    const once: Terms = { ...terms, once: true };
    const results = await Promise.allSettled(this.locks.map((lock) => lock.acquire(once, scoped)));
    const outcomes = results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
    const failure = results.find((result) => result.status === 'rejected');
    if (!failure) return outcomes;
    for (const outcome of outcomes) if (!(outcome instanceof Refusal)) outcome.discard();
    throw failure.reason;
  }

  /** Stops at the first name that stays busy. */
  private async takeInOrder(terms: Terms, scoped: boolean, patienceMs: number): Promise<Outcome[]> {
    const outcomes: Outcome[] = [];
    const deadline = terms.startedAt + terms.waitMs;
    try {
      for (const lock of this.locks) {
        const startedAt = now();
        const limited = outcomes.length > 0 && startedAt + patienceMs < deadline;
        const outcome = await lock
          .acquire(limited ? { ...terms, startedAt, waitMs: patienceMs } : terms, scoped)
          .catch((error: unknown) => {
            // The probe that follows rides the outage out on the call's own terms.
            if (limited && error instanceof LockUnavailableError) return new Refusal();
            throw error;
          });
        outcomes.push(outcome);
        if (outcome instanceof Refusal) break;
      }
      return outcomes;
    } catch (error) {
      for (const outcome of outcomes) if (!(outcome instanceof Refusal)) outcome.discard();
      throw error;
    }
  }

  private unite(holds: SingleHold[], terms: Terms): MultiHold | Promise<MultiHold> {
    const whole = new MultiHold(
      this.engine,
      this.name,
      terms.label,
      holds,
      holds[this.leadIndex] as SingleHold,
    );
    if (terms.renews && terms.minHoldMs === 0 && terms.maxHoldMs === Infinity) return whole;
    return Promise.all(holds.map((hold) => hold.begin(terms))).then(
      () => whole,
      (error: unknown) => {
        whole.discard();
        throw error;
      },
    );
  }
}
