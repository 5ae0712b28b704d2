import type { LockKind } from '../api.js';
import type { Events } from '../events.js';
import type { Target } from '../kinds.js';
import type { CallOptions } from '../leases/call-options.js';
import type { StillBusy } from '../leases/failures.js';
import type { Leases } from '../leases/leases.js';
import type { Lifecycle } from '../leases/lifecycle.js';
import type { Caller } from '../ownership/caller.js';
import type { Ownership } from '../ownership/ownership.js';
import type { Scheduler } from '../runtime/scheduler.js';
import type { Hold } from './hold.js';

/** What a call needs from its client. The store is not among it: the way to Redis leads through `leases`. */
export interface Services {
  readonly leases: Leases;
  readonly ownership: Ownership<Hold>;
  readonly lifecycle: Lifecycle;
  readonly scheduler: Scheduler;
  readonly events: Events;
  /** Raises the process warning about a caller that may be waiting for itself, once for each client. */
  warnOfSelfWait(name: string, problem: string): void;
}

/** One `withLock`, `lock()` or `tryLock()`. */
export interface Call {
  readonly options: CallOptions;
  /** It is a `lock()` or `tryLock()`, whose user unlocks by hand. */
  readonly manual: boolean;
  readonly caller: Caller<Hold>;
}

export type Outcome = Hold | StillBusy;

/** What a lock object stands for: its names, and the way to take them. */
export interface Subject {
  readonly name: string;
  readonly kind: LockKind | 'multi';
  /** Sorted by name. */
  readonly targets: readonly Target[];
  /** Whether the call would wait for `hold`, under which it was started. By default it does, if the kind re-enters. */
  readonly waitsFor?: (hold: Hold) => boolean;
  /** Emits no events. It rejects, and never throws. */
  acquire(services: Services, call: Call): Promise<Outcome>;
}
