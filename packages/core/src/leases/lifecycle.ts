import { type Cancellable, unwatchSignal, watchSignal } from '../runtime/cancellation.js';
import type { Scheduler } from '../runtime/scheduler.js';
import { WaitGroup } from '../runtime/wait-group.js';
import type { Reply } from '../store/replies.js';
import type { Done } from '../store/store.js';
import type { CallOptions } from './call-options.js';
import { closed, StillBusy } from './failures.js';

/** What a client shuts down, in this order. */
export interface Closable {
  /** Ends the waits that are no longer admitted. */
  interruptWaiters(): void;
  endLeases(): void;
  disconnect(): void;
}

export interface LocalWait<T> {
  readonly options: CallOptions;
  readonly promise: Promise<T>;
  /** Gets a value that arrives after the caller has left. */
  readonly discard?: (value: T) => void;
  /** The lock's name, if closing is to end the wait. */
  readonly closable?: string;
}

/** Whether a client is open, and the work that `close()` has to wait for or end. */
export class Lifecycle {
  /** `withLock` callbacks that are running. */
  readonly callbacks = new WaitGroup();
  /** Releases and queries that await their reply. */
  readonly requests = new WaitGroup();
  /** While it is draining, running callbacks may still take locks. */
  #state: 'open' | 'draining' | 'closed' = 'open';
  readonly #interrupts = new Set<() => void>();
  #closed: Promise<void> | undefined;
  #drained: Promise<void> | undefined;
  #stopDraining: (() => void) | undefined;

  constructor(private readonly scheduler: Scheduler) {}

  get isClosed(): boolean {
    return this.#state === 'closed';
  }

  /** Whether a call may start, or go on waiting. */
  admits({ isInCallback }: CallOptions): boolean {
    return this.#state === 'open' || (this.#state === 'draining' && isInCallback?.() === true);
  }

  /** Sends one operation that waits for no holder. It never rejects. */
  request(send: (done: Done) => void): Promise<Reply> {
    return new Promise((resolve) => {
      // Between two retries there may be no connection to keep the process alive.
      this.scheduler.keepAlive(1);
      this.requests.begin();
      send((reply) => {
        this.scheduler.keepAlive(-1);
        resolve(reply);
        this.requests.end();
      });
    });
  }

  /** Waits for something in this process, within a call's deadline and signal. */
  wait<T>({ options, promise, discard, closable }: LocalWait<T>): Promise<T | StillBusy> {
    return new Promise((resolve, reject) => {
      const { signal, waitMs, startedAt } = options;
      const leftMs = waitMs > 0 ? startedAt + waitMs - this.scheduler.clock.now() : Infinity;
      const deadline = this.scheduler.after(leftMs, () => end() && resolve(new StillBusy()));
      const waiter: Cancellable = { cancel: (reason) => end() && reject(reason) };
      const interrupt = (): void => {
        if (closable !== undefined && !this.admits(options)) waiter.cancel(closed(closable));
      };
      const end = (): boolean => {
        this.scheduler.clear(deadline);
        if (signal) unwatchSignal(signal, waiter);
        return this.#interrupts.delete(interrupt);
      };
      this.#interrupts.add(interrupt);
      if (signal) watchSignal(signal, waiter);
      if (signal?.aborted) waiter.cancel(signal.reason);
      promise.then(
        (value) => (end() ? resolve(value) : discard?.(value)),
        (error: unknown) => waiter.cancel(error),
      );
    });
  }

  /** Running callbacks get `waitMs` to finish. */
  close(parts: Closable, waitMs?: number): Promise<void> {
    this.#closed ??= this.#shutDown(parts);
    if (waitMs !== undefined && !this.isClosed) {
      const deadline = this.scheduler.after(waitMs, () => this.#stopDraining?.());
      void this.#drained?.then(() => this.scheduler.clear(deadline));
    }
    return this.#closed;
  }

  async #shutDown(parts: Closable): Promise<void> {
    const enter = (state: 'draining' | 'closed'): void => {
      this.#state = state;
      for (const interrupt of this.#interrupts) interrupt();
      parts.interruptWaiters();
    };
    this.scheduler.keepAlive(1);
    enter('draining');
    await (this.#drained = new Promise<void>((resolve) => {
      this.#stopDraining = resolve;
      void this.callbacks.idle().then(resolve);
    }));
    enter('closed');
    parts.endLeases();
    await this.requests.idle();
    parts.disconnect();
    this.scheduler.keepAlive(-1);
    this.scheduler.rest();
  }
}
