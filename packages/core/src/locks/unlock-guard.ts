import { AmbiguousOwnerError } from '../errors.js';
import type { Attribution } from '../ownership/attribution.js';
import type { Ownership } from '../ownership/ownership.js';
import type { Announcer } from './announcer.js';
import type { Hold } from './hold.js';
import { doubtful, StandIns } from './stand-ins.js';

/** For the holds that an `unlock()` with no owner may end, through whichever object. */
const announcers = new WeakMap<Hold, Announcer>();

/** Decides what an `unlock()` with no owner ends. There is one for each lock object, which it also stands for. */
export class UnlockGuard {
  #standIns: StandIns | undefined = undefined;

  constructor(private readonly ownership: Ownership<Hold>) {}

  /** Gives the caller's hold, which may be a lost one. It throws if the caller could be the holder or somebody else. */
  choose(lockName: string, own: Attribution<Hold>): Hold | undefined | Promise<Hold | undefined> {
    const { held, ended } = own;
    if (held.length === 0) {
      if (!ended?.hold) ended?.close();
      return ended?.hold;
    }
    if (ended)
      throw this.#refuse(lockName, own, `another attempt has ${ended.hold ? 'lost its hold' : 'failed'}`);
    if (held.length > 1) return this.#chooseAmong(lockName, own);
    return this.#end(held[0]?.hold, own);
  }

  presented(hold: Hold, announcer: Announcer): void {
    announcers.set(hold, announcer);
  }

  /** Of several readers or permit holders any one may go, if they are alike. */
  async #chooseAmong(lockName: string, own: Attribution<Hold>): Promise<Hold | undefined> {
    // A hold that has just been granted may not have reached its user yet.
    await this.ownership.settle();
    const inUse = own.held.flatMap(({ isHeld, hold }) => (isHeld && hold ? [hold] : []));
    if (inUse.length < 2) return this.#end(inUse[0], own);
    const held = inUse.map((hold) => hold.current).filter((hold) => !hold.isReplaced && hold.isHeld());
    if (held.length === 0) return undefined;
    // A re-entry may outlast its user's unlock, and then its permit cannot serve another user too.
    const isFree = (hold: Hold): boolean => !hold.isNested || hold.target.limit === undefined;
    const alike = held.every((hold) => hold.isPlain && isFree(hold) && hold.permits === held[0]?.permits);
    if (!alike) throw this.#refuse(lockName, own, 'it has several holds that differ');
    this.#standIns ??= new StandIns((hold) => announcers.get(hold));
    return this.#standIns.replace(held[0] as Hold, held, own.isDoubtful ? doubtful(lockName) : undefined);
  }

  /** A late caller may never come, so refusing for it would block the name for good. The holder is told instead. */
  #end(hold: Hold | undefined, { isDoubtful }: Attribution<Hold>): Hold | undefined {
    if (hold && isDoubtful) announcers.get(hold)?.abort(doubtful(hold.target.name));
    return hold?.toEnd();
  }

  /** If the caller was the holder, it has no other way to release. So the holds are left to run out. */
  #refuse(lockName: string, own: Attribution<Hold>, cause: string): AmbiguousOwnerError {
    own.ended?.close();
    for (const attempt of own.held) {
      attempt.refuse();
      attempt.hold?.current.letExpire();
    }
    return new AmbiguousOwnerError(
      `${cause}, and unlock() cannot tell whose call this is. Nothing was released, and the hold will run out. ` +
        'Keep the hold that lock() returns and call hold.unlock(), or use withLock().',
      { lockName },
    );
  }
}
