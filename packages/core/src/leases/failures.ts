import type { WaiterInfo } from '../api.js';
import {
  LockClosedError,
  LockConflictError,
  LockDeadlockError,
  LockError,
  LockLostError,
  LockUnavailableError,
  quote,
} from '../errors.js';
import type { Reply } from '../store/replies.js';

/** What a wait comes to when the name stays busy. Not an error, because `tryLock` has no use for one. */
export class StillBusy {
  constructor(
    readonly holder: () => WaiterInfo | undefined = () => undefined,
    readonly advice = 'Wait longer, or try again later.',
  ) {}

  withAdvice(advice: string): StillBusy {
    return new StillBusy(this.holder, advice);
  }
}

export function closed(lockName?: string): LockClosedError {
  return new LockClosedError('the lock client is closed. Create a new one.', { lockName });
}

export function unavailable(lockName: string | undefined, cause: Error, refused = false): LockError {
  if (cause instanceof LockError) return cause;
  const advice = refused
    ? 'Check its connection, credentials, ACL and memory'
    : 'Check that Redis is up and reachable';
  const problem = refused ? 'the Redis client is closed or the server refused' : 'Redis is unavailable';
  return new LockUnavailableError(`${problem} (${quote(cause.message).slice(1, -1)}). ${advice}.`, {
    lockName,
    cause,
  });
}

export function lost(lockName: string, reason: string, cause?: unknown): LockLostError {
  return new LockLostError(`lost, because ${reason}. Stop the work: someone else may hold it now.`, {
    lockName,
    cause,
  });
}

export function vanished(lockName: string): LockLostError {
  return lost(lockName, 'Redis no longer has it (forced, deleted, evicted or expired)');
}

export function upgrade(lockName: string): LockDeadlockError {
  return new LockDeadlockError(
    'this owner holds the read lock, so the write lock would wait for ever. Release the read lock first, or take the write lock first and downgrade it.',
    { lockName },
  );
}

/** The error for a reply that is not the one hoped for. */
export function toLockError(lockName: string, reply: Reply): LockError {
  switch (reply.type) {
    case 'failed':
      return unavailable(lockName, reply.error, reply.permanent);
    case 'conflict': {
      const user = reply.user === 'data' ? 'other data' : `another kind of lock (${quote(reply.user)})`;
      return new LockConflictError(`the name is in use by ${user}. Choose another name or prefix.`, {
        lockName,
      });
    }
    case 'deadlock':
      return upgrade(lockName);
    default:
      return vanished(lockName);
  }
}
