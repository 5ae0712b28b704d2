import type { Target } from '../kinds.js';
import type { Reply } from './replies.js';
import type { LeaseRef, LeaseRequest, Release } from './request.js';

/** Called exactly once, with a failure if Redis stays silent, and never before the call that was given it returns. */
export type Done = (reply: Reply) => void;

export const ignore: Done = () => undefined;

/** Where locks live: one deployment, or a quorum of them. */
export interface Store {
  /** Asks for `reserve` more tokens beside its own, for local hand-overs. It queues right behind `follows`. */
  acquire(request: LeaseRequest, reserve: number, done: Done, follows?: LeaseRef): void;
  /** Makes the lease last at least `leaseMs`. With 0 it only asks whether the lease stands. */
  renew(request: LeaseRequest, leaseMs: number, retries: boolean, done: Done): void;
  /** Stores a new holder's info and token for a lease, and sets `reserve` tokens after that one aside. */
  reassign(request: LeaseRequest, info: string, token: number, reserve: number, done: Done): void;
  /** Gives the lease that `from` names to `request`, with that request's length and `token`. */
  move(from: LeaseRef, request: LeaseRequest, token: number, done: Done): void;
  /** Ends a lease or a wait. */
  release(lease: LeaseRef, release: Release, done: Done): void;
  /** Ends a request whose only attempt found the lock busy, and so left nothing there. */
  drop(request: LeaseRef): void;
  /** Replies `ok` with the longest lease that is left, in ms: -1 if it has no end, -2 if nobody holds the lock. */
  status(target: Target, done: Done): void;
  inspect(target: Target, done: Done): void;
  /** May repeat keys. */
  scan(glob: string): AsyncIterable<string[]>;
  /** When the server of `target` last answered anything, unless it has failed since. */
  heardAt(target: Target): number;
  /** Why an answer is overdue. */
  silence(target: Target): Error;
  close(): void;
}
