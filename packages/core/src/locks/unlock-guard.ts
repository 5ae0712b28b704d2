import { AmbiguousOwnerError } from '../errors.js';
import type { Kind } from '../kinds.js';
import type { Attempt } from '../ownership/attempt.js';
import type { Hold } from './hold.js';

interface Entry {
  readonly attempt: Attempt<Hold>;
  /** The guard's count of failures when the hold began, plus the `unlock()` calls turned down since. */
  accounted: number;
  /** The hold before it through this object, if that was lost. */
  readonly predecessor: Hold | undefined;
}

/**
 * The ownerless holds taken through one lock object, for an `unlock()` whose caller async context does not show.
 * Such a caller is the holder only if nobody else has cause to call: no attempt failed and no hold was lost meanwhile.
 */
export class UnlockGuard {
  readonly #entries = new Map<Hold, Entry>();
  #failures = 0;
  #lost: Hold | undefined = undefined;
  /** Holds that were released in the place of a like one, whose own users have yet to unlock. */
  #replaced: WeakSet<Hold> | undefined = undefined;

  failed(): void {
    this.#failures++;
  }

  track(hold: Hold, attempt: Attempt<Hold>): void {
    this.#entries.set(hold, { attempt, accounted: this.#failures, predecessor: this.#lost });
    this.#lost = undefined;
    hold.onEnd(() => {
      // A hold that was left to run out after a refusal causes no further one.
      if (!this.#entries.delete(hold) || hold.unlocked || hold.wasLetGo) return;
      this.#failures++;
      this.#lost = hold;
    });
  }

  holds(kind: Kind): Hold[] {
    return [...this.#entries.keys()].filter((hold) => hold.target.kind === kind && hold.isHeld());
  }

  /** The hold that an unknown caller's `unlock()` ends: a lost one, if nothing is held. It throws if it cannot tell. */
  choose(name: string, kind: Kind): Hold | undefined {
    const holds = this.holds(kind);
    const [oldest] = holds;
    if (!oldest) return this.#lost?.unlocked ? undefined : this.#lost;

    const entries = holds.map((hold) => this.#entries.get(hold) as Entry);
    const lost = entries.find(({ predecessor }) => predecessor?.unlocked === false)?.predecessor;
    const doubted = entries.filter(({ accounted }) => accounted < this.#failures);
    if (lost || doubted.length > 0) {
      // Each such caller unlocks once, so after this many refusals the holder must have called.
      if (lost) lost.discard();
      else for (const entry of doubted) entry.accounted++;
      throw ambiguous(
        name,
        holds,
        `another ${lost ? 'hold through this lock object was lost' : 'attempt through this lock object failed'}`,
      );
    }
    if (holds.length === 1) return oldest;

    // Of several readers or permit holders any one may go, if they are alike and nobody watches its signal.
    const alike = holds.every((hold) => hold.isPlain && hold.permits === oldest.permits);
    const spare = alike ? holds.find((hold) => !hold.isWatched) : undefined;
    if (!spare) throw ambiguous(name, holds, 'several different holds were taken through this lock object');
    return this.#replace(spare);
  }

  /** What `hold.unlock()` ends, if `hold` itself went in another's place. */
  standInFor(hold: Hold): Hold | undefined {
    const [other] = this.#replaced?.delete(hold) ? this.holds(hold.target.kind) : [];
    return other && this.#replace(other);
  }

  #replace(hold: Hold): Hold {
    (this.#replaced ??= new WeakSet()).add(hold);
    this.#entries.get(hold)?.attempt.supersede();
    return hold;
  }
}

/** If the caller was the holder, it has no other way to release. So the holds are left to run out. */
export function ambiguous(lockName: string, holds: readonly Hold[], cause: string): AmbiguousOwnerError {
  for (const hold of holds) hold.letGo();
  return new AmbiguousOwnerError(
    `${cause}, and unlock() cannot tell whose call this is. Nothing was released, and the hold will run out. ` +
      'Keep the hold that lock() returns and call hold.unlock(), or use withLock().',
    { lockName },
  );
}
