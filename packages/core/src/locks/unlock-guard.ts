import { AmbiguousOwnerError } from '../errors.js';
import type { Attribution } from '../ownership/open-attempts.js';
import type { Hold } from './hold.js';

/** Decides what an `unlock()` with no owner ends. There is one for each lock object, which it also stands for. */
export class UnlockGuard {
  /** Holds that were released in the place of a like one, with the holds that could have been meant. */
  #replaced: WeakMap<Hold, readonly Hold[]> | undefined = undefined;

  /** Gives the caller's hold, which may be a lost one. It throws if the caller could be the holder or somebody else. */
  choose(lockName: string, { held, ended, unproven }: Attribution<Hold>): Hold | undefined {
    const [oldest] = held;
    if (!oldest && ended?.hold) return ended.hold;
    // Each caller unlocks once, so when every failure has had its refusal, the next call is the holder's.
    ended?.close();
    if (!oldest) return undefined;
    if (ended)
      throw ambiguous(lockName, held, `another attempt has ${ended.hold ? 'lost its hold' : 'failed'}`);
    if (unproven)
      throw ambiguous(lockName, held, 'a helper that awaits before it locks took it through another object');
    if (held.length === 1) return oldest;

    // Of several readers or permit holders any one may go, if they are alike and nobody watches its signal.
    const alike = held.every((hold) => hold.isPlain && hold.permits === oldest.permits);
    const spare = alike ? held.find((hold) => !hold.isWatched) : undefined;
    if (!spare) throw ambiguous(lockName, held, 'it has several holds that differ');
    return this.#replace(spare, held);
  }

  /** What `hold.unlock()` ends, if `hold` itself went in another's place. */
  standInFor(hold: Hold): Hold | undefined {
    const others = this.#replaced?.get(hold) ?? [];
    this.#replaced?.delete(hold);
    const other = others.find((each) => each.isHeld());
    return other && this.#replace(other, others);
  }

  #replace(hold: Hold, among: readonly Hold[]): Hold {
    (this.#replaced ??= new WeakMap()).set(hold, among);
    return hold;
  }
}

/** If the caller was the holder, it has no other way to release. So the holds are left to run out. */
function ambiguous(lockName: string, holds: readonly Hold[], cause: string): AmbiguousOwnerError {
  for (const hold of holds) hold.letGo();
  return new AmbiguousOwnerError(
    `${cause}, and unlock() cannot tell whose call this is. Nothing was released, and the hold will run out. ` +
      'Keep the hold that lock() returns and call hold.unlock(), or use withLock().',
    { lockName },
  );
}
