import type { Target } from '../kinds.js';
import type { Claim } from './claim.js';
import type { Reply } from './replies.js';

/** Called exactly once if Redis or its client ever answers, and never before the call that was given it returns. */
export type Done = (reply: Reply) => void;

export interface Release {
  /** How long the lock stays taken. */
  readonly keepMs: number;
  /** It is sent again after a passing failure until this time. */
  readonly retryUntil: number;
  /** Somebody else's hold is being removed. */
  readonly forced?: true;
}

/** Where locks live: one deployment, or a quorum of them. */
export interface Store {
  /** Asks for `reserve` more tokens beside its own, for callers to whom the lock may be passed locally. */
  acquire(claim: Claim, reserve: number, done: Done): void;
  /** Makes the lease last at least `leaseMs`. With 0 it only asks whether the hold stands. */
  renew(claim: Claim, leaseMs: number, retryUntil: number, done: Done): void;
  /** Stores the claim's present info, and `token`. */
  stamp(claim: Claim, token: number, reserve: number, done: Done): void;
  /** Gives the hold that `from` names to `claim`, with that claim's lease and `token`. */
  move(from: Pick<Claim, 'id' | 'votes'>, claim: Claim, token: number, retryUntil: number, done: Done): void;
  /** Ends a hold or a wait. */
  release(claim: Pick<Claim, 'target' | 'id' | 'votes'>, release: Release, done: Done): void;
  inspect(target: Target, retryUntil: number, done: Done): void;
  /** May repeat keys. */
  scan(glob: string): AsyncIterable<string[]>;
  /** When the server of `target` last answered anything, unless it has failed since. */
  heardAt(target: Target): number;
  /** Why an answer is overdue. */
  silence(target: Target): Error;
  close(): void;
}
