import { type Kind, sameMode } from '../kinds.js';
import type { Held } from './held.js';

/** What a caller has of the lock that it asks for. */
export interface Holdings<H> {
  /** Its owner is an `owner` string. */
  readonly portable: boolean;
  /** The hold of the nearest `withLock` that it is inside of, in any mode, and of the nearest in the mode asked for. */
  readonly enclosing: H | undefined;
  readonly enclosingInMode: H | undefined;
  /** Its owner's holds by `lock()` and by `withLock`, oldest first. */
  readonly manual: readonly H[];
  readonly scoped: readonly H[];
}

export type Decision<H> =
  /** Re-enter `parent`: at once, or after the other branches that re-enter `among`. */
  | { readonly action: 'nest'; readonly parent: H }
  | { readonly action: 'nest-in-turn'; readonly parent: H; readonly among: H }
  /** Take the read lock beside the caller's write hold. */
  | { readonly action: 'read-under'; readonly parent: H }
  /** The caller reads, and would wait for itself to write. */
  | { readonly action: 'deadlock'; readonly parent: H }
  | { readonly action: 'acquire' };

/** The rules of re-entry. `manual` is whether the call is a `lock()` and not a `withLock`. */
export function decide<H extends Held>(kind: Kind, manual: boolean, has: Holdings<H>): Decision<H> {
  if (kind.family === undefined) return { action: 'acquire' };
  const inMode = (hold: H): boolean => sameMode(hold.target.kind, kind) && hold.isHeld();
  const inTurn = (parent: H, among = parent): Decision<H> =>
    kind.shared ? { action: 'nest', parent } : { action: 'nest-in-turn', parent, among };

  // The user promises that an owner's lock() calls are one sequence, so they take no turns.
  const owned = manual ? (has.scoped.findLast(inMode) ?? has.manual.findLast(inMode)) : undefined;
  if (owned) return { action: 'nest', parent: owned };

  const enclosing = has.enclosingInMode;
  if (enclosing && manual && has.portable) return { action: 'nest', parent: enclosing };
  // If the owner's own lock() has the turn inside that callback, its withLock goes inside that lock().
  if (enclosing)
    return inTurn(
      enclosing,
      has.manual.find((hold) => hold.parent === enclosing),
    );

  // A withLock branch is a stranger to the holds of its owner's other branches.
  const outer = has.manual.findLast(inMode);
  if (outer) return inTurn(outer);

  const isHeld = (hold: H): boolean => hold.isHeld();
  const other =
    has.manual.findLast(isHeld) ?? (manual ? has.scoped.findLast(isHeld) : undefined) ?? has.enclosing;
  if (!other) return { action: 'acquire' };
  return { action: kind.shared ? 'read-under' : 'deadlock', parent: other };
}
