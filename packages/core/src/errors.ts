import type { WaiterInfo } from './api.js';

export interface LockErrorOptions {
  lockName?: string;
  cause?: unknown;
}

/** The base of every error that Redlatch raises. `code` is stable; messages are not. */
export abstract class LockError extends Error {
  abstract readonly code: string;
  /** Undefined where no one lock is concerned. */
  readonly lockName: string | undefined;

  constructor(message: string, { lockName, cause }: LockErrorOptions = {}) {
    super(lockName === undefined ? message : `Lock ${quote(lockName)}: ${message}`, { cause });
    this.name = new.target.name;
    this.lockName = lockName;
  }
}

/** The name stayed busy for the whole wait. */
export class LockTimeoutError extends LockError {
  readonly code = 'LOCK_TIMEOUT';
  /** Who held it when Redis was last asked, if known. */
  readonly holder: WaiterInfo | undefined;

  constructor(message: string, options: LockErrorOptions & { holder?: WaiterInfo } = {}) {
    super(message, options);
    this.holder = options.holder;
  }
}

/** Redis did not answer, had no quorum, or refused the command. */
export class LockUnavailableError extends LockError {
  readonly code = 'LOCK_UNAVAILABLE';
}

/** The hold ended before it was unlocked, so work done under it may have overlapped with another holder's. */
export class LockLostError extends LockError {
  readonly code = 'LOCK_LOST';
}

export class LockNotHeldError extends LockError {
  readonly code = 'LOCK_NOT_HELD';
}

/** `lock.unlock()` cannot tell whether its caller is the holder. */
export class AmbiguousOwnerError extends LockError {
  readonly code = 'LOCK_AMBIGUOUS_OWNER';
}

/** The caller would wait for itself. */
export class LockDeadlockError extends LockError {
  readonly code = 'LOCK_DEADLOCK';
}

/** The name is in use by another kind of lock, or by data. */
export class LockConflictError extends LockError {
  readonly code = 'LOCK_CONFLICT';
}

export class LockConfigError extends LockError {
  readonly code = 'LOCK_CONFIG';
}

export class LockClosedError extends LockError {
  readonly code = 'LOCK_CLOSED';
}

/** Quotes users' text for a message, so that no control character reaches a log or a terminal. */
export function quote(text: string): string {
  return JSON.stringify(text).replace(
    /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

export function warn(code: string, message: string): void {
  process.emitWarning(message, { type: 'RedlatchWarning', code });
}
