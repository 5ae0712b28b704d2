import type { Target } from '../kinds.js';
import { namesInTrace } from './async-stack.js';
import type { Held } from './held.js';
import type { Owner } from './owner.js';
import type { Scope } from './scope.js';

/** Who makes a call, as far as that is proven. */
export interface Caller<H extends Held> {
  readonly owner: Owner<H> | undefined;
  /** The hold on this lock of the nearest `withLock` that the call is inside of. */
  enclosing(target: Target): H | undefined;
  /** Whether it was started under a hold on one of its names that still stands, and whose holder was not seen to await it. */
  isInDoubt(isInTheWay?: (hold: H) => boolean): boolean;
  /** Whether such a holder awaits the running code by now. */
  isAwaitedNow(): boolean;
}

export function stranger<H extends Held>(owner?: Owner<H>): Caller<H> {
  return { owner, enclosing: () => undefined, isInDoubt: () => false, isAwaitedNow: () => false };
}

/** Gives the user's code two turns in which to await the call, or to end the callback that made it. */
async function pause(): Promise<void> {
  await Promise.resolve();
}

/** An `owner` string says that the call may re-enter that owner's holds, so no await is looked for. */
export async function namedCaller<H extends Held>(
  client: object,
  scope: Scope<H>,
  owner: Owner<H>,
): Promise<Caller<H>> {
  await pause();
  return {
    ...stranger(owner),
    enclosing: (target) =>
      scope.holding(client, target, (each) => each.holdOn(target)?.ownerId === owner.id)?.holdOn(target),
  };
}

/**
 * Finds out which of the scopes around a call are awaiting it. The trace must lead from the returned promise to the
 * promise that the user has.
 */
export async function awaitedCaller<H extends Held>(
  client: object,
  scope: Scope<H>,
  targets: readonly Target[],
  settle: () => Promise<void>,
): Promise<Caller<H>> {
  await pause();
  const asOwner = scope.asOwnerOf(client);
  const suggested = new Set(targets.flatMap((target) => scope.holding(client, target) ?? []));
  if (asOwner) suggested.add(asOwner);

  // The nearest scope can stand for its owner, which saves a trace through every level of a deep nesting.
  const shows = (each: Scope<H>, trace: ReadonlySet<string | null>): boolean =>
    each.showsIn(trace) || (each === asOwner && scope.owner === asOwner.owner && scope.showsIn(trace));
  const missing = (trace: ReadonlySet<string | null>): Scope<H>[] =>
    [...suggested].filter((each) => each.running && !shows(each, trace));
  const look = (): ReadonlySet<string | null> => {
    scope.tagOutwards();
    return namesInTrace((trace) => missing(trace).length === 0);
  };

  let trace = suggested.size > 0 ? look() : new Set<string>();
  if (missing(trace).length > 0) {
    // Each wrapper that returns the promise needs another microtask to link it up. This waits for them all.
    await settle();
    trace = look();
  }

  const unproven = missing(trace);
  const holdOf = (each: Scope<H>, target: Target): H | undefined =>
    each === asOwner ? each.owner?.manualHolds(target).at(-1) : each.holdOn(target);
  return {
    owner: asOwner && shows(asOwner, trace) ? asOwner.owner : undefined,
    enclosing: (target) => scope.holding(client, target, (each) => each.showsIn(trace))?.holdOn(target),
    isInDoubt: (isInTheWay = (hold) => hold.target.kind.family !== undefined) =>
      unproven.some(
        (each) =>
          each.running &&
          targets.some((target) => {
            const hold = holdOf(each, target);
            return hold?.isHeld() && isInTheWay(hold);
          }),
      ),
    isAwaitedNow: () => {
      const latest = look();
      return unproven.some((each) => shows(each, latest));
    },
  };
}
