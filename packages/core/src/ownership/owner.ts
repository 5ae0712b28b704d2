import type { Engine } from '../engine/engine.js';
import type { Target } from '../kinds.js';
import type { HoldTracker } from '../locks/base-hold.js';
import type { SingleHold } from '../locks/single-hold.js';
import { Turn } from './turn.js';

/** The holds and turns of named owners, by owner and key. An entry lasts only as long as they do. */
export class OwnerTable {
  readonly holds = new Map<string, SingleHold[]>();
  readonly turns = new Map<string, Turn>();
  /** How many `withLock` branches are waiting for a read lock. */
  readonly readers = new Map<string, number>();
}

/** A logical thread: one `asOwner` call, or an `owner` string. */
export class Owner implements HoldTracker<SingleHold> {
  /** Other processes may use an `owner` string too, so Redis counts its holds. */
  readonly portable: boolean;
  private readonly table: OwnerTable;

  constructor(
    readonly engine: Engine,
    readonly id: string,
    sharedTable?: OwnerTable,
  ) {
    this.portable = sharedTable !== undefined;
    this.table = sharedTable ?? new OwnerTable();
  }

  /** Oldest first. */
  holdsOn(target: Target): SingleHold[] {
    return this.table.holds.get(this.slot(target))?.filter((hold) => hold.isOn(target)) ?? [];
  }

  track(hold: SingleHold): void {
    const slot = this.slot(hold.target);
    const holds = this.table.holds.get(slot);
    if (holds) holds.push(hold);
    else this.table.holds.set(slot, [hold]);
    hold.thread = this;
  }

  /** A portable owner's hold may have been unlocked by another process, in which case no unlock will come here. */
  lost(hold: SingleHold): void {
    if (this.portable || hold.scoped) this.unlocked(hold);
  }

  unlocked(hold: SingleHold): void {
    const slot = this.slot(hold.target);
    const holds = this.table.holds.get(slot) ?? [];
    const index = holds.lastIndexOf(hold);
    if (index >= 0) holds.splice(index, 1);
    if (holds.length === 0) this.table.holds.delete(slot);
  }

  /** The turn that this owner's outermost `withLock` branches share. The caller must leave it. */
  turnOn(target: Target): Turn {
    const slot = this.slot(target);
    const turn = this.table.turns.get(slot)?.join() ?? new Turn(() => this.table.turns.delete(slot));
    this.table.turns.set(slot, turn);
    return turn;
  }

  /** Whether another `withLock` branch is at the other side of a read-write lock. */
  isUsingOtherSide(target: Target): boolean {
    return target.kind.shared
      ? this.table.turns.has(this.slot(target))
      : this.table.readers.has(this.slot(target)) ||
          this.holdsOn(target).some((hold) => hold.kind === 'read');
  }

  countReader(target: Target, step: 1 | -1): void {
    const slot = this.slot(target);
    const count = (this.table.readers.get(slot) ?? 0) + step;
    if (count > 0) this.table.readers.set(slot, count);
    else this.table.readers.delete(slot);
  }

  private slot({ key }: Target): string {
    return this.portable ? `${this.id.length} ${this.id}${key}` : key;
  }
}
