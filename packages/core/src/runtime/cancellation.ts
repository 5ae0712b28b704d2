export interface Cancellable {
  cancel(reason: unknown): void;
}

/** One listener serves all who wait on a signal: Node warns above ten, and removes each in linear time. */
const watched = new WeakMap<AbortSignal, Set<Cancellable>>();

function onAbort(this: AbortSignal): void {
  for (const waiter of watched.get(this) ?? []) waiter.cancel(this.reason);
}

export function watchSignal(signal: AbortSignal, waiter: Cancellable): void {
  const waiters = watched.get(signal) ?? new Set();
  if (waiters.add(waiter).size > 1) return;
  watched.set(signal, waiters);
  signal.addEventListener('abort', onAbort);
}

export function unwatchSignal(signal: AbortSignal, waiter: Cancellable): void {
  const waiters = watched.get(signal);
  if (waiters?.delete(waiter) && waiters.size === 0) signal.removeEventListener('abort', onAbort);
}

/** A controller that also aborts when `outer` does, until it is unlinked. It throws if `outer` has aborted already. */
export class LinkedController extends AbortController implements Cancellable {
  constructor(private readonly outer: AbortSignal | undefined) {
    super();
    outer?.throwIfAborted();
    if (outer) watchSignal(outer, this);
  }

  cancel(reason: unknown): void {
    this.abort(reason);
  }

  unlink(): void {
    if (this.outer) unwatchSignal(this.outer, this);
  }
}
