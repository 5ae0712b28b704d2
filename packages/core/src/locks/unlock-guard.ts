import { AmbiguousOwnerError } from '../errors.js';
import { lost } from '../leases/failures.js';
import type { Attribution } from '../ownership/open-attempts.js';
import type { Ownership } from '../ownership/ownership.js';
import type { Announcer } from './announcer.js';
import type { Hold } from './hold.js';

/** Decides what an `unlock()` with no owner ends. There is one for each lock object, which it also stands for. */
export class UnlockGuard {
  /** Holds that were released in the place of a like one, with the holds that could have been meant. */
  #replaced: WeakMap<Hold, readonly Hold[]> | undefined = undefined;
  /** For the holds that were taken through this object. */
  #announcers: WeakMap<Hold, Announcer> | undefined = undefined;

  constructor(private readonly ownership: Ownership<Hold>) {}

  /** Gives the caller's hold, which may be a lost one. It throws if the caller could be the holder or somebody else. */
  choose(lockName: string, own: Attribution<Hold>): Hold | undefined | Promise<Hold | undefined> {
    const { held, ended, unproven } = own;
    if (held.length === 0) {
      if (!ended?.hold) this.ownership.unlockRefused(own);
      return ended?.hold;
    }
    if (ended)
      throw this.#refuse(lockName, own, `another attempt has ${ended.hold ? 'lost its hold' : 'failed'}`);
    if (unproven)
      throw this.#refuse(
        lockName,
        own,
        'a helper that awaits before it locks took it through another object',
      );
    if (own.mayBeLate) this.#warnHolders(lockName, own);
    return held.length === 1 ? held[0]?.hold : this.#chooseAmong(lockName, own);
  }

  presented(hold: Hold, announcer: Announcer): void {
    (this.#announcers ??= new WeakMap()).set(hold, announcer);
  }

  /** The hold that now serves the user of `hold`, if that one went in another's place. */
  standInFor(hold: Hold): Hold | undefined {
    return hold.unlocked ? this.#replaced?.get(hold)?.find((each) => each.isHeld()) : undefined;
  }

  /** The hold that `hold.unlock()` or `hold.transfer()` ends. */
  toEnd(hold: Hold): Hold {
    const [other, among = []] = [this.standInFor(hold), this.#replaced?.get(hold)];
    this.#replaced?.delete(hold);
    return other ? this.#replace(other, among) : hold;
  }

  /** Of several readers or permit holders any one may go, if they are alike. */
  async #chooseAmong(lockName: string, own: Attribution<Hold>): Promise<Hold | undefined> {
    // A hold that has just been granted may not have reached its user yet.
    await this.ownership.settle();
    const held = own.held.flatMap(({ hold }) => (hold?.isHeld() ? [hold] : []));
    if (held.length < 2) return held[0];
    const alike = held.every((hold) => hold.isPlain && hold.permits === held[0]?.permits);
    const spare = alike ? held.find((hold) => !this.#replaced?.has(hold)) : undefined;
    if (!spare) throw this.#refuse(lockName, own, 'it has several holds that differ');
    return this.#replace(spare, held);
  }

  #replace(hold: Hold, among: readonly Hold[]): Hold {
    (this.#replaced ??= new WeakMap()).set(hold, among);
    this.#announcers?.get(hold)?.follow(among);
    return hold;
  }

  /** Refusing again would block the name for good. So the hold goes, and its holder is told before a rival can enter. */
  #warnHolders(lockName: string, { held }: Attribution<Hold>): void {
    const reason = "an unlock() ended it that may have been an earlier holder's";
    for (const { hold } of held) if (hold) this.#announcers?.get(hold)?.abort(lost(lockName, reason));
  }

  /** If the caller was the holder, it has no other way to release. So the holds are left to run out. */
  #refuse(lockName: string, own: Attribution<Hold>, cause: string): AmbiguousOwnerError {
    this.ownership.unlockRefused(own);
    for (const { hold } of own.held) hold?.letExpire();
    return new AmbiguousOwnerError(
      `${cause}, and unlock() cannot tell whose call this is. Nothing was released, and the hold will run out. ` +
        'Keep the hold that lock() returns and call hold.unlock(), or use withLock().',
      { lockName },
    );
  }
}
