import { Refusal, upgrade } from '../engine/failures.js';
import { awaitRedis } from '../engine/local-wait.js';
import type { Terms } from '../engine/terms.js';
import { sameMode } from '../kinds.js';
import type { SingleHold } from '../locks/single-hold.js';
import type { SingleLock } from '../locks/single-lock.js';
import type { Owner } from './owner.js';
import { Turn } from './turn.js';

/** A call that is inside a `withLock` on the same lock, or has a named owner. */
export interface Admission {
  readonly lock: SingleLock;
  readonly terms: Terms;
  /** It comes from `withLock`. */
  readonly scoped: boolean;
  readonly frames: readonly SingleHold[];
  readonly owner: Owner | undefined;
}

/** Decides whether the call re-enters, with whom it takes turns, and whether Redis has to be asked. */
export async function admit(call: Admission): Promise<SingleHold | Refusal> {
  const { lock, scoped, frames, owner } = call;
  const { kind } = lock.target;
  if (kind.family === undefined) return lock.acquireAnew(call.terms, { owner: owner?.id });

  // The user vouches that a named owner's bare calls are one sequence, so they need no turn.
  const own = scoped ? undefined : ownHolds(call).findLast((hold) => sameMode(hold.target.kind, kind));
  if (own) return reenter(call, own);

  const frame = frames.findLast((hold) => sameMode(hold.target.kind, kind));
  if (frame) return kind.shared ? reenter(call, frame) : reenterInTurn(call, frame);
  if (!scoped || !owner || kind.shared) return enter(call);

  const shared = owner.turnOn(lock.target);
  const turn = await shared.take(lock.engine, lock.name, call.terms, false).finally(() => shared.leave());
  return turn instanceof Refusal ? turn : during(turn, () => enter(call));
}

/** A `withLock` branch is a stranger to the holds of its owner's other branches. */
function ownHolds({ lock, scoped, owner }: Admission): SingleHold[] {
  return owner?.holdsOn(lock.target).filter((hold) => !(scoped && hold.scoped) && hold.isHeld()) ?? [];
}

async function enter(call: Admission): Promise<SingleHold | Refusal> {
  const { lock, terms, scoped, frames, owner } = call;
  const { kind } = lock.target;
  const held = [...frames, ...ownHolds(call)];
  const same = held.findLast((hold) => sameMode(hold.target.kind, kind));
  if (same) return reenter(call, same);

  const other = held.at(-1);
  if (other) {
    other.assertHeld();
    if (!kind.shared) throw upgrade(lock.name);
    return lock.acquireAnew(terms, { owner: other.grant.owner, holds: true }, other);
  }
  // Under one owner, Redis would let a reading branch in beside a writing one.
  const anonymous =
    scoped && kind.family === 'read-write' && (!owner?.portable || owner.isUsingOtherSide(lock.target));
  return lock.acquireAnew(terms, {
    owner: anonymous ? undefined : owner?.id,
    mayHold: owner?.portable && kind.module !== 'simple',
  });
}

async function reenter(call: Admission, parent: SingleHold): Promise<SingleHold | Refusal> {
  const { lock, terms, scoped, owner } = call;
  parent.assertHeld();
  // Another process must be able to count a portable owner's bare hold down, and may have done so with the parent.
  if (owner?.portable && !(scoped && parent.scoped) && parent.grant.owner === owner.id) {
    if (lock.target.kind.module !== 'simple') {
      parent.grant.stamp();
      return lock.acquireAnew(terms, { owner: owner.id, mayHold: true }, parent);
    }
    await awaitRedis(lock.engine, lock.target, terms, parent.verify());
    if (!parent.isHeld()) return lock.acquireAnew(terms, { owner: owner.id });
  }
  return parent.nest(lock.target, terms).begin(terms);
}

async function reenterInTurn(call: Admission, frame: SingleHold): Promise<SingleHold | Refusal> {
  const { lock, terms, scoped, owner } = call;
  if (!scoped && owner?.portable) return reenter(call, frame);
  frame.assertHeld();
  // If this owner's own lock() has the frame's turn, its withLock goes inside that.
  const host = ownHolds(call).find((hold) => hold.turn && hold.frame === frame) ?? frame;
  // Made before the wait, so that the lock outlasts the frame if this branch does.
  const hold = frame.nest(lock.target, terms);
  try {
    const turn = await (host.turn ??= new Turn()).take(lock.engine, lock.name, terms, true);
    if (turn instanceof Refusal) {
      hold.discard();
      return turn;
    }
    return await during(turn, () => hold.begin(terms));
  } catch (error) {
    hold.discard();
    throw error;
  }
}

/** Gives the turn to the hold that `acquire` makes, or back if it makes none. */
async function during(
  turn: Turn,
  acquire: () => Promise<SingleHold | Refusal>,
): Promise<SingleHold | Refusal> {
  let outcome: SingleHold | Refusal | undefined;
  try {
    return (outcome = await acquire());
  } finally {
    if (outcome && !(outcome instanceof Refusal) && outcome.isHeld()) outcome.turn = turn;
    else turn.leave();
  }
}
