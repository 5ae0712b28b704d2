import type { LockInfo } from '../api.js';

import type { Engine } from '../engine/engine.js';
import { Refusal } from '../engine/failures.js';
import { hasLimits, type Terms } from '../engine/terms.js';

import type { Owner } from '../ownership/owner.js';
import type { BaseHold } from './base-hold.js';
import { BaseLock } from './base-lock.js';
import { Gathering } from './gathering.js';
import { MultiHold } from './multi-hold.js';
import { targetOf } from './queries.js';
import type { SingleHold } from './single-hold.js';
import { SingleLock } from './single-lock.js';

/** All of several names or none. */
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
    const holds = await new Gathering(this.engine, this.locks, terms, scoped).run();
    if (holds instanceof Refusal) return holds;
    const whole = new MultiHold(
      this.engine,
      this.name,
      terms.label,
      holds,
      holds[this.leadIndex] as SingleHold,
    );
    try {
      if (hasLimits(terms)) await Promise.all(holds.map((hold) => hold.begin(terms)));
      for (const hold of holds) if (hold.ended) hold.assertHeld();
      return whole;
    } catch (error) {
      whole.discard();
      throw error;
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
}
