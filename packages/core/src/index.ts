/// <reference lib="esnext.disposable" preserve="true" />
export type * from './adapter.js';
export * from './connections/index.js';
export type * from './api.js';
export { createLockClient, createRedlockClient } from './client.js';
export {
  AmbiguousOwnerError,
  LockClosedError,
  LockConfigError,
  LockConflictError,
  LockDeadlockError,
  LockError,
  LockLostError,
  LockNotHeldError,
  LockTimeoutError,
  LockUnavailableError,
} from './errors.js';
export type { Runtime, RuntimeTimer } from './runtime/runtime.js';
