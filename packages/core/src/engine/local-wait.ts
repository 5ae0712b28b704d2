import type { Target } from '../kinds.js';
import { type Cancellable, unwatchSignal, watchSignal } from '../runtime/cancellation.js';
import type { Engine } from './engine.js';
import { closed, Refusal, unavailable } from './failures.js';
import type { Terms } from './terms.js';
import type { Timer } from '../runtime/scheduler.js';

export interface LocalWait<T> {
  readonly name: string;
  readonly terms: Terms;
  readonly promise: Promise<T>;
  /** Gets a value that arrives after the caller has left. */
  readonly discard?: (value: T) => void;
  /** It is part of a running callback, which `close()` lets finish. */
  readonly nested?: boolean;
}

/** Holds a wait for something in this process to a call's deadline, its signal and the client's closing. */
export function waitLocally<T>(
  engine: Engine,
  { name, terms, promise, discard, nested }: LocalWait<T>,
): Promise<T | Refusal> {
  return new Promise((resolve, reject) => {
    const { signal, waitMs, startedAt } = terms;
    const limit = new Limit(engine, terms, () => resolve(new Refusal()), reject, nested ? undefined : name);
    engine.scheduler.set(limit, waitMs > 0 ? startedAt + waitMs : Infinity);
    if (signal) watchSignal(signal, limit);
    if (signal?.aborted) limit.cancel(signal.reason);
    promise.then(
      (value) => (limit.end() ? resolve(value) : discard?.(value)),
      (error: unknown) => limit.cancel(error),
    );
  });
}

/** The same for an answer from Redis, whose lateness is an outage and not a busy lock. */
export async function awaitRedis(
  engine: Engine,
  target: Target,
  terms: Terms,
  promise: Promise<void>,
): Promise<void> {
  const { name } = target;
  const bounded = { ...terms, waitMs: terms.waitMs || engine.patienceMs };
  const outcome = await waitLocally(engine, { name, terms: bounded, promise, nested: true });
  if (outcome instanceof Refusal) throw unavailable(name, engine.store.silence(target));
}

class Limit implements Timer, Cancellable {
  position = -1;
  private ended = false;

  constructor(
    private readonly engine: Engine,
    private readonly terms: Terms,
    private readonly onDeadline: () => void,
    private readonly reject: (reason: unknown) => void,
    private readonly closableName: string | undefined,
  ) {}

  /** Returns whether the wait was still on. */
  end(): boolean {
    if (this.ended) return false;
    this.engine.scheduler.clear(this);
    if (this.terms.signal) unwatchSignal(this.terms.signal, this);
    return (this.ended = true);
  }

  fire(): void {
    if (this.end()) this.onDeadline();
  }

  cancel(reason: unknown): void {
    if (this.end()) this.reject(reason);
  }

  interrupt(): void {
    if (this.closableName !== undefined && !this.engine.admits(this.terms))
      this.cancel(closed(this.closableName));
  }
}
