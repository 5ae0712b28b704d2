import type { MultiHold as PublicMultiHold } from '../api.js';
import type { Engine } from '../engine/engine.js';
import { type LockError, LockUnavailableError } from '../errors.js';
import { BaseHold, type Released } from './base-hold.js';
import type { SingleHold } from './single-hold.js';

/** Holds on several names that stand and fall together. */
export class MultiHold extends BaseHold implements PublicMultiHold {
  readonly kind = 'multi';
  private tokens: Record<string, number> | undefined = undefined;

  constructor(
    engine: Engine,
    name: string,
    label: string | undefined,
    readonly members: readonly SingleHold[],
    /** The member whose name was given first. */
    private readonly lead: SingleHold,
  ) {
    super(engine, name, label);
    for (const member of members) member.whole = this;
  }

  get owner(): string {
    return this.lead.owner;
  }

  get fencingToken(): number {
    return this.lead.fencingToken;
  }

  get fencingTokens(): Readonly<Record<string, number>> {
    return (this.tokens ??= Object.fromEntries(
      this.members.map((member) => [member.name, member.fencingToken]),
    ));
  }

  get reentered(): boolean {
    return this.members.every((member) => member.reentered);
  }

  runOut(): void {
    for (const member of this.members) member.runOut();
  }

  isInterchangeableWith(): boolean {
    return false;
  }

  timeLeft(time: number): number {
    return this.members.reduce(
      (least, member) => (this.ended ? 0 : Math.min(least, member.timeLeft(time))),
      Infinity,
    );
  }

  protected async prolong(ms: number): Promise<void> {
    await Promise.all(this.members.map((member) => member.extend(ms)));
  }

  protected override forget(): void {
    super.forget();
    if (this.failure) for (const member of this.members) member.discard();
  }

  protected end(done?: Released): void {
    let pending = this.members.length;
    let worst: LockError | undefined;
    for (const member of this.members) {
      if (this.failure) {
        member.lose(this.failure);
        continue;
      }
      member.release((error) => {
        if (!worst || worst instanceof LockUnavailableError) worst = error ?? worst;
        if (--pending === 0) done?.(worst);
      });
    }
  }
}
